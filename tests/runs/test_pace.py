"""What a run keeps at a kill and between its shards, and how long it says that it will take."""

import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from interp.model.engine.packed import PackedModel
from interp.runs import estimate, progress, token_log
from interp.runs.executor import Executor
from interp.runs.folder import RunFolder
from interp.runs.launch import check_study
from interp.runs.study import load_study
from tests.runs.small import OPTIONS, assert_same_tables, small_run

STUDY = {"n": 2, "steps": 3, "analyses": "necessity", "prefills": "edit", "samples": 1}


@pytest.mark.slow
def test_a_kill_loses_no_chosen_token(tmp_path, monkeypatch, unsummarized):
    passes, forward, last = [], PackedModel._forward, [None]

    def counted(self, segments):
        if len(passes) == last[0]:
            raise KeyboardInterrupt
        if self.usage["drafted_tokens"] or passes:
            passes.append(sum(map(len, segments)))
        forward(self, segments)

    monkeypatch.setattr(PackedModel, "_forward", counted)
    monkeypatch.setattr(token_log, "INTERVAL", 0.0)
    monkeypatch.setattr("interp.model.engine.drafting._MAX_DRAFT", 3)
    chosen, add = [], token_log.TokenLog._add
    monkeypatch.setattr(token_log.TokenLog, "_add", lambda *a: chosen.append(a[2]) or add(*a))
    small_run(tmp_path / "whole", **STUDY)
    needed, last[0] = len(chosen), len(passes) - 3
    passes.clear()
    chosen.clear()
    with pytest.raises(KeyboardInterrupt):
        small_run(tmp_path / "killed", **STUDY)
    assert 0 < len(chosen) < needed and not RunFolder(tmp_path / "killed").manifests()
    last[0] = None
    small_run(tmp_path / "killed", **STUDY)
    assert len(chosen) == needed
    assert_same_tables(tmp_path / "killed", tmp_path / "whole")
    assert not list(tmp_path.glob("*/.*.texts"))


@pytest.mark.slow
def test_work_in_pieces_gives_the_same_tables(tmp_path, monkeypatch, unsummarized):
    sizes = []

    def counted(model, traces):
        sizes.append(len(traces))
        return [{"problem_id": trace.problem.id, "length": len(trace.text)} for trace in traces]

    study = {"n": 3, "analyses": ["lens", counted]}
    small_run(tmp_path / "whole", **study)
    monkeypatch.setitem(estimate._CALL_WORK, "cpu", 1)
    small_run(tmp_path / "pieces", **study)
    assert sizes == [3, 1, 1, 1]
    assert_same_tables(tmp_path / "pieces", tmp_path / "whole")


@pytest.mark.parametrize(
    ("options", "cache", "size"),
    [
        ({"n": 20}, 10**6, 64),
        ({"n": 70}, 10**6, 35),
        ({"n": 20, "workers": 4}, 10**6, 5),
        ({"n": 20}, 1, 1),
        ({"n": 20, "analyses": "execution"}, 1, 64),
    ],
)
def test_shards_are_equal_and_fit_in_the_cache(options, cache, size):
    study = load_study(None, OPTIONS | {"steps": 3, "analyses": "lens"} | options)
    forecast = estimate.Forecast(*check_study(study)[0], {"pass_size": {"pool_tokens": cache}})
    assert forecast.batch_size() == size


def test_the_time_left_is_that_of_all_stages_at_the_measured_rate(monkeypatch):
    now = SimpleNamespace(seconds=1, tokens=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: now.seconds))
    console = Console(file=io.StringIO(), width=100)
    study = progress.StudyProgress({"batch": 1000, "barring": 1000, "pointing": 2000}, console)

    def last_line(name, seconds, tokens):
        def do(shards):
            now.seconds, now.tokens = now.seconds + seconds, now.tokens + tokens
            return shards

        executor = Executor({}, do, lambda: ("edit", now.tokens))
        study.do(name, [SimpleNamespace(name="a")], {"a": 1000}, executor)
        return console.file.getvalue().splitlines()[-1].strip()

    assert last_line("responses", 20, 1200) == (
        "responses (edit): 25% of the study, 60 tokens/s, 0:01:00 left"
    )
    assert last_line("barring", 80, 8800).endswith("100 tokens/s, at least 0:01:40 left")
