"""A run that is asked for more computes only that, and ends with the tables of a fresh one."""

import json

import pandas as pd
import pytest

import interp
from interp.families.arithmetic.suites import PAPER_DATASETS
from interp.runs import reporting
from interp.runs.folder import RunFolder
from tests.model.server.mock_server import MockServer, completion
from tests.runs.small import assert_same_tables, small_run, snapshot

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"analyses": "shortcuts"}, {"analyses": "necessity,shortcuts,attention"}),
        ({"n": 2, "batch_size": 3}, {"n": 5, "batch_size": 3}),
        # The new cell comes first, which changes every problem's split and place.
        ({"steps": 4, "prefills": "delete"}, {"steps": [3, 4], "prefills": "delete"}),
        (
            {"prefills": "edit", "limits": {"prefills": 1}},
            {"prefills": "edit", "limits": {"prefills": 2}},
        ),
        # The limit now covers another second problem, and the old one's rows must go.
        (
            {"steps": 4, "prefills": "delete", "limits": {"prefills": 2}},
            {"steps": [3, 4], "prefills": "delete", "limits": {"prefills": 2}},
        ),
        ({}, {"look_back": [1, 3]}),
        ({"n": 3, "batch_size": 3}, {"n": 3, "batch_size": 2, "analyses": "direct"}),
    ],
)
def test_growing(before, after, tmp_path, unsummarized, computed):
    small_run(tmp_path / "grown", **before)
    first = set(computed)
    computed.clear()
    small_run(tmp_path / "grown", **after)
    added = list(computed)
    computed.clear()
    small_run(tmp_path / "fresh", **after)
    assert added and sorted(added) == sorted(set(computed) - first)
    assert_same_tables(tmp_path / "grown", tmp_path / "fresh")
    assert RunFolder(tmp_path / "grown").info == RunFolder(tmp_path / "fresh").info


def test_follow_ups_are_done_again_when_the_dev_problems_change_their_choice(
    tmp_path, unsummarized, computed
):
    options = {"steps": 4, "analyses": "knockout,tuned_lens", "limits": {"lens": 0}}
    small_run(tmp_path / "grown", n=2, **options)
    computed.clear()
    small_run(tmp_path / "grown", n=6, **options)
    assert ("tuned_lens", "variables/steps4/look_back3/1") in computed
    assert ("edges", "variables/steps4/look_back3/1") not in computed
    small_run(tmp_path / "fresh", n=6, **options)
    assert_same_tables(tmp_path / "grown", tmp_path / "fresh")


def test_derived_results_are_refreshed(tmp_path, unreported):
    small_run(tmp_path, n=2)
    run = small_run(tmp_path, n=3)
    assert run.summary["problems"] == run.summary["headline"]["accuracy"]["n"] == 3
    assert run.table("rates").query("measure == 'accuracy'")["n"].max() == 3


def test_given_problems_grow_too(tmp_path, unsummarized, computed):
    problems = interp.problems("variables", steps=3, n=3, examples=0)
    for count in (2, 3):
        interp.run(model="faithful", problems=problems[:count], analyses=[], out=tmp_path)
    assert computed == [("responses", problem.id) for problem in problems]
    with pytest.raises(interp.InterpError, match="lacks variables/steps3/look_back3/0"):
        interp.run(model="faithful", problems=problems[1:], analyses=[], out=tmp_path)


def test_anything_else_is_refused_by_name(tmp_path, unsummarized):
    options = {"steps": [3, 4], "analyses": "direct", "limits": {"direct": 2}}
    small_run(tmp_path, **options)
    before = snapshot(tmp_path)
    for change, message in [
        ({"n": 1}, "n = 2, not 1. A run can grow, but not shrink"),
        ({"steps": [3, 5]}, r"steps = \[3, 4\], not \[3, 5\]"),
        ({"analyses": "lens"}, "analyses = "),
        ({"limits": {"direct": 1}}, "limits = "),
        ({"n": 3, "tolerance": 1}, "tolerance = 0.001, not 1"),
        ({"settings": {"values": "words"}}, "settings = "),
    ]:
        with pytest.raises(interp.InterpError, match=message):
            small_run(tmp_path, **options | change)
    assert snapshot(tmp_path) == before


def test_a_changed_finish_reason_is_noticed(tmp_path, tiny_folder, unsummarized):
    data = tmp_path / "given.jsonl"
    options = {"model": tiny_folder, "data": data, "given_responses": True, "analyses": []}
    row = {"question": "1 + 1?", "answer": "2", "response": "It is 2"}
    data.write_text(json.dumps(row | {"finish_reason": "stop"}))
    interp.run(out=tmp_path / "run", **options)
    data.write_text(json.dumps(row | {"finish_reason": "length"}))
    with pytest.raises(interp.InterpError, match="finish reason"):
        interp.run(out=tmp_path / "run", **options)


def test_other_borrowed_lenses_are_noticed(tmp_path, unsummarized):
    options = {"analyses": "tuned_lens", "limits": {"lens": 0, "tuned_lens": 0}}
    first, second = (small_run(tmp_path / str(seed), seed=seed, **options) for seed in (1, 2))
    small_run(tmp_path / "run", lenses_from=first.path, **options)
    for other in (second.path, None):
        with pytest.raises(interp.InterpError, match="lenses_from"):
            small_run(tmp_path / "run", lenses_from=other, **options)


def test_a_paper_study_that_is_too_large_is_refused_before_its_problems_are_drawn(monkeypatch):
    whole = type(PAPER_DATASETS[0]).problems

    def only_the_first(dataset):
        yield next(iter(whole(dataset)))
        pytest.fail("A second problem was drawn.")

    monkeypatch.setattr(type(PAPER_DATASETS[0]), "problems", only_the_first)
    with pytest.raises(interp.InterpError, match="at most 1,000,000 responses"):
        interp.run(suite="paper", samples=100)


def test_a_larger_budget_makes_again_only_what_was_cut_off(tmp_path, unsummarized, computed):
    options = {"steps": [2, 8], "analyses": "direct,attention", "prefills": "delete"}
    ample = small_run(tmp_path / "fresh", max_tokens=500, **options).table("problems")
    short = int(ample["response_ids"].map(len).min()) + 5
    rows = small_run(tmp_path / "grown", max_tokens=short, **options).table("problems")
    cut_off = set(rows.loc[rows["finish_reason"] == "length", "problem_id"])
    assert len(cut_off) == 2
    computed.clear()
    small_run(tmp_path / "grown", max_tokens=500, **options)
    assert {problem for work, problem in computed if work == "responses"} == cut_off
    assert_same_tables(tmp_path / "grown", tmp_path / "fresh")
    with pytest.raises(interp.InterpError, match="max_tokens = 500, not 499"):
        small_run(tmp_path / "grown", max_tokens=499, **options)
    assert small_run(tmp_path / "grown", **options).table("problems")["correct"].all()
    with pytest.raises(interp.InterpError, match="max_tokens = None, not 500"):
        small_run(tmp_path / "grown", max_tokens=500, **options)


def test_an_analysis_that_fails_at_once_leaves_a_finished_run_as_it_was(tmp_path, unsummarized):
    def broken(model, traces):
        raise ValueError("typo")

    small_run(tmp_path)
    before = {
        path: content for path, content in snapshot(tmp_path).items() if "parts" not in path.parts
    }
    with pytest.raises(interp.InterpError, match="typo"):
        small_run(tmp_path, analyses=[broken])
    assert snapshot(tmp_path).items() >= before.items()


@pytest.mark.parametrize("finished_before", [True, False])
def test_an_analysis_that_failed_midway_can_be_left_out(
    finished_before, tmp_path, unsummarized, computed
):
    def halfway(model, traces):
        yield {"inverse": 1 / (1 - int(traces[0].problem.id[-1]))}

    if finished_before:
        small_run(tmp_path, batch_size=1)
    with pytest.raises(interp.InterpError, match="ZeroDivisionError"):
        small_run(tmp_path, batch_size=1, analyses=[halfway])
    computed.clear()
    with pytest.warns(interp.InterpWarning, match="no longer asks for halfway"):
        run = small_run(tmp_path, batch_size=1)
    assert not computed and "halfway" not in run.tables and "must_keep" not in run.info
    (kept,) = tmp_path.glob("superseded/halfway-*.parquet")
    assert pd.read_parquet(kept)["inverse"].tolist() == [1]


def test_a_grown_run_never_keeps_the_page_of_the_smaller_one(tmp_path, unsummarized, monkeypatch):
    small_run(tmp_path, n=2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(reporting, "render_report", lambda *_: 1 / 0)
        small_run(tmp_path, n=3)
    assert not (tmp_path / "report.html").exists() and not (tmp_path / "summary.json").exists()


def test_a_run_inside_its_data_folder_grows(tmp_path, unsummarized):
    rows = (json.dumps({"question": f"a = {n}\nWhat is a?", "answer": n}) for n in (11, 12, 13))
    (tmp_path / "questions.jsonl").write_text("\n".join(rows))
    options = {"model": "faithful", "data": tmp_path, "analyses": [], "max_tokens": 5}
    for n in (2, 3):
        assert len(interp.run(out=tmp_path / "runs/a", n=n, **options).table("problems")) == n


def test_a_served_run_goes_on_only_with_the_weights_that_began_it(tmp_path, unsummarized):
    server = MockServer("flag")
    task = interp.Task("ones", [{"question": f"{n} / {n}?", "answer": 1} for n in range(1, 5)])
    options = {"task": task, "server": server.url, "model": "m", "analyses": [], "out": tmp_path}
    try:
        server.reply = lambda body: completion("<answer>1</answer>")
        interp.run(n=2, **options)
        assert interp.run(n=3, **options).table("problems")["correct"].sum() == 3
        before = snapshot(tmp_path)
        server.reply = lambda body: completion("<answer>2</answer>")
        for n in (3, 4):
            with pytest.raises(interp.InterpError, match="answers the stored questions"):
                interp.run(n=n, **options)
        assert snapshot(tmp_path) == before
    finally:
        server.stop()
