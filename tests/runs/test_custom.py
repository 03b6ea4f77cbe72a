"""Users' analyses are stored, resumed, limited and reported like ours."""

import re
import sys
from collections import deque
from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd
import plotly.express as px
import pytest
import torch

import interp
from interp.fingerprint import fingerprint
from tests import tiny
from tests.runs.small import small_run

pytestmark = pytest.mark.slow

FILE = """
import interp

def norms(model, traces):
    for trace in traces:
        states = model.read(trace, "blocks.0.hook_resid_post", interp.at(part="before_value"))
        for step, norm in zip(trace.steps, states.norm(dim=-1)):
            yield {"problem_id": trace.problem.id, "step": step.number, "norm": norm * SCALE}

SCALE = 1
"""


def lengths(model, traces):
    for trace in traces:
        yield {"problem_id": trace.problem.id, "tokens": len(trace.ids)}


def test_a_function_is_stored_limited_and_resumed(tmp_path, unsummarized):
    seen = []

    def counted(model, traces):
        seen.extend(trace.problem.id for trace in traces)
        return lengths(model, traces)

    for limit in (1, 1, 3):
        small_run(tmp_path, n=4, batch_size=2, analyses=[counted], limits={"counted": limit})
    stored = pd.read_parquet(tmp_path / "counted.parquet")
    assert (
        stored["problem_id"].tolist()
        == seen
        == [f"variables/steps3/look_back3/{n}" for n in range(3)]
    )


def test_figures_sentences_and_derived_tables_outlive_the_code(tmp_path, cli):
    mine = interp.Analysis(
        "lengths",
        lengths,
        summarize=lambda run: {"longest": run.table("lengths").nlargest(1, "tokens")},
        sentences=lambda run: [f"<b>At most</b> {run.table('longest')['tokens'][0]} tokens."],
        figures={"token_counts": lambda run: px.bar(run.table("lengths"), "problem_id", "tokens")},
    )
    small_run(tmp_path / "run", analyses=[mine])
    status, printed, _ = cli("report", tmp_path / "run", "--out", tmp_path / "again.html")
    page, run = (tmp_path / "again.html").read_text(encoding="utf-8"), interp.Run(tmp_path / "run")
    assert status == 0 and "<b>At most</b>" in printed
    assert "token_counts" in page and "&lt;b&gt;At most" in page
    assert run.figure_data("token_counts")["y"].tolist() == run.table("lengths")["tokens"].tolist()


def test_a_changed_file_is_measured_again_and_its_old_rows_are_kept(
    tmp_path, unsummarized, computed
):
    file, out = tmp_path / "mine.py", tmp_path / "run"

    def norms(text):
        file.write_text(text)
        computed.clear()
        return small_run(out, analyses=f"{file}:norms").table("norms")["norm"]

    first = norms(FILE)
    norms(f"# A comment changes nothing.\n{FILE}")
    assert computed == []
    with pytest.warns(interp.InterpWarning, match="norms has changed"):
        doubled = norms(FILE.replace("SCALE = 1", "SCALE = 2"))
    assert {work for work, _ in computed} == {"norms"}
    assert doubled.tolist() == pytest.approx((2 * first).tolist())
    (kept,) = out.glob("superseded/norms-*.parquet")
    assert pd.read_parquet(kept)["norm"].equals(first)


def test_an_exception_names_the_analysis_and_the_problem_and_keeps_the_rest(
    tmp_path, unsummarized, computed
):
    def fragile(model, traces):
        for trace in traces:
            if trace.problem.id.endswith("/3") and not (tmp_path / "mended").exists():
                raise ValueError("no good")
            yield {"problem_id": trace.problem.id, "one": 1}

    options = {"n": 4, "batch_size": 2, "analyses": ["direct", fragile]}
    message = r"fragile failed on problem \S+/3 \(.*test_custom.py, line \d+\): Val"
    with pytest.raises(interp.InterpError, match=message):
        small_run(tmp_path / "run", **options)
    (tmp_path / "mended").touch()
    computed.clear()
    assert len(small_run(tmp_path / "run", **options).table("fragile")) == 4
    assert computed == [
        ("fragile", "variables/steps3/look_back3/2"),
        ("fragile", "variables/steps3/look_back3/3"),
    ]


def test_rows_may_differ_in_columns_and_types_and_leave_out_their_problem(tmp_path, unsummarized):
    class LooseRows:
        def __call__(self, model, traces):
            for trace in traces:
                first = trace.problem.id.endswith("/0")
                yield {"x": 1, "y": None} if first else {"x": 0.5, "y": "a", "z": np.arange(2)}

    small_run(tmp_path, n=3, batch_size=1, analyses=[LooseRows()])
    stored = pd.read_parquet(tmp_path / "loose_rows.parquet")
    assert stored["problem_id"].str[-1].tolist() == ["0", "1", "2"]
    assert stored["x"].tolist() == [1, 0.5, 0.5] and stored["z"][2].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        (lambda model, traces: [], "lambda has no name"),
        (interp.Analysis("steps", lengths), "named steps"),
        (interp.Analysis("mine", lengths, needs="lense"), "needs 'lense'"),
        (interp.Analysis("mine", lengths, figures={"edit_matrix": print}), "edit_matrix already"),
        (interp.Analysis("graph_scores", lengths), "named graph_scores"),
        (partial, "Give an instance"),
        (5, "is no analysis"),
        ("nowhere.py:mine", "Cannot import nowhere.py"),
    ],
)
def test_what_is_no_analysis_is_refused_before_anything_is_stored(analysis, message, tmp_path):
    with pytest.raises(interp.InterpError, match=message):
        small_run(tmp_path / "run", analyses=[analysis])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (None, "returned None"),
        ([3], "must be a dictionary"),
        ([{"problem_id": "other"}], "problem_id 'other'"),
        ([{"x": object()}], "'x' of mine cannot be stored"),
    ],
)
def test_what_is_no_row_is_named(rows, message, tmp_path):
    with pytest.raises(interp.InterpError, match=message):
        small_run(tmp_path, analyses=[interp.Analysis("mine", lambda model, traces: rows)])


def test_an_analysis_that_cannot_apply_is_named_as_it_was_asked_for(tmp_path):
    question = interp.Problem("1 + 1?", answer=2)
    stated = interp.Problem("a = 3. What is a?", [interp.Step("a", 3)])
    with pytest.raises(
        interp.InterpError, match=r"repair needs .* `steps` in .*any text.*attribution"
    ):
        interp.run(problems=[question], analyses="repair", out=tmp_path)
    with pytest.raises(interp.InterpError, match=r"analysis patching needs .* `execute`"):
        interp.run(problems=[stated], analyses="lens,patching", out=tmp_path)


def test_a_torch_hook_left_on_the_model_never_resumes_onto_old_rows(tmp_path, unsummarized):
    model = tiny.tiny_model()
    options = {"model": model, "tokenizer": tiny.tiny_tokenizer(), "steps": 2, "look_back": 1}
    options |= {"max_tokens": 4, "analyses": [], "examples": 0, "out": tmp_path}
    interp.run(n=1, **options)
    hook = model.model.layers[0].mlp.register_forward_hook(lambda *call: 2 * call[-1])
    with hook, pytest.raises(interp.InterpError, match="torch hooks differed"):
        interp.run(n=2, **options)
    assert len(interp.run(n=2, **options).table("problems")) == 2


def test_a_loaded_model_runs_as_it_is(tmp_path, unsummarized):
    options = {"model": interp.load("faithful"), "family": "variables", "steps": 3, "n": 1}
    assert interp.run(out=tmp_path, analyses=[], **options).table("problems")["correct"].all()
    with pytest.raises(interp.InterpError, match="`dtype` cannot apply"):
        interp.run(out=tmp_path, dtype="float16", **options)


def test_a_fingerprint_follows_every_value_that_a_function_can_see():
    class Scaled:
        def __init__(self, scale):
            self.scale = scale

        def __call__(self):
            return self.scale

    def closing(value):
        return lambda: value

    def helping(value):
        helper = closing(value)
        return lambda: helper()

    values = [1, 2, [1], [2], {"a": 1}, {"a": 2}, torch.ones(2), torch.zeros(2), np.ones(3), "1"]
    one, other = [1], [2]
    values += [(1, 12), (11, 2), [[1], 2], [[1, 2]], [one, other, one], [one, other, other]]
    values += [max, min, torch.mean, torch.sum, np.abs, np.exp, np.mean, np.median]
    values += [torch.float16, torch.float32, re.compile("a"), re.compile("b"), deque("a"), deque()]
    values += [itemgetter(0), itemgetter(1), *(pd.DataFrame({name: [1]}) for name in "ab")]
    values += [type("Private", (), {"_layer": layer}) for layer in (1, 2)]
    for make in (Scaled, closing, helping, partial(partial, print), lambda v: lambda x=v: x):
        prints = [fingerprint(make(value)) for value in values]
        assert len(set(prints)) == len(values)
        assert prints == [fingerprint(make(value)) for value in values]


def test_a_fingerprint_follows_the_users_other_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "my_settings.py").write_text("LAYER = 1")

    def importing():
        from my_settings import LAYER

        return LAYER

    before = fingerprint(importing)
    file.write_text("LAYER = 2")
    assert fingerprint(importing) != before

    import my_settings

    before = fingerprint(lambda: my_settings.LAYER)
    my_settings.LAYER = 3
    assert fingerprint(lambda: my_settings.LAYER) != before
    del sys.modules["my_settings"]


def test_a_column_of_two_kinds_can_be_mended_in_the_same_folder(tmp_path, unsummarized):
    def run(kind):
        def mixed(model, traces):
            return [{"value": kind(1 if trace.problem.id[-1] == "0" else "a")} for trace in traces]

        return small_run(tmp_path, batch_size=1, analyses=[mixed])

    with pytest.raises(interp.InterpError, match="values of different kinds"):
        run(lambda value: value)
    with pytest.warns(interp.InterpWarning, match="mixed has changed"):
        assert run(str).table("mixed")["value"].tolist() == ["1", "a"]


def test_old_derived_tables_go_and_the_users_own_files_stay(tmp_path, unreported):
    def run(name):
        mine = interp.Analysis("mine", summarize=lambda run: {name: pd.DataFrame({"x": [1]})})
        return small_run(tmp_path, n=1, analyses=[mine])

    run("first").table("rates").to_parquet(tmp_path / "my_rates.parquet")
    (tmp_path / "copy.parquet").write_bytes((tmp_path / "first.parquet").read_bytes())
    assert {"my_rates", "copy", "first", "second"} - set(run("second").tables) == {"first"}
