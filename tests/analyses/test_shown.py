"""Every analysis that was asked for shows its result or says why not, and loses none of it."""

import re
from functools import cache

import pandas as pd
import pytest

import interp
from interp.analyses.framework.custom import flat
from interp.analyses.registry import NAMES
from interp.analyses.summary import analyze
from interp.stats.tables import Tables
from tests.runs.small import small_run
from tests.stats.simulated import simulated_run


def texts(summary):
    return [finding["text"] for finding in summary["findings"]]


@pytest.mark.slow
def test_each_analysis_gives_a_claim_or_says_where_its_rows_are(tmp_path, unreported):
    def nothing(model, traces):
        return []

    def ones(model, traces):
        return [{"one": 1}]

    silent = interp.Analysis("silent", nothing, sentences=lambda run: str(run.table("silent")))
    analyses = ["graded", "resampling", "shortcuts", silent, ones]
    run = small_run(tmp_path, steps=4, n=3, tested_steps=1, resamples=1, analyses=analyses)
    said = "\n".join(texts(run.summary))
    deleted = run.table("graded")["graded_delete"].mean()
    assert f"without a step: {deleted:z.2f} nats (" in said
    assert "Written again at random" in said, said
    assert "shortcuts" in {finding["section"] for finding in run.summary["findings"]}
    assert "resample_importance" in run.summary["headline"]
    assert "The analysis silent has no result: it found nothing to measure" in said
    assert "The analysis ones has its rows in the table ones." in said
    numbers = run.figure_data("graded_by_position").query("measure.str.startswith('Deletion')")
    assert (numbers["estimate"] * numbers["n"]).sum() / 3 == pytest.approx(deleted)


@pytest.mark.slow
def test_a_tested_step_is_resampled_from_before_it_and_from_after_it(tmp_path, unreported):
    options = {"steps": 4, "n": 6, "tested_steps": 1, "resamples": 2, "temperature": 3}
    run = small_run(tmp_path, analyses="resampling", prefills="resample", **options)
    draws = run.table("interventions").query("kind == 'resample'")
    pairs = draws.groupby("problem_id")["step"].agg(lambda steps: tuple(sorted(set(steps))))
    assert len(pairs) == 6 and set(pairs) <= {(1, 2), (2, 3), (3, 4), (1, 4)}
    shares = draws.groupby(["problem_id", "step"])["changed"].mean().astype(float)
    falls = pd.Series([shares[id, a] - shares[id, b] for id, (a, b) in pairs.items() if b == a + 1])
    importance = run.summary["headline"]["resample_importance"]
    assert (importance["estimate"], importance["n"]) == (pytest.approx(falls.mean()), falls.count())


@cache
def findings_on_responses_alone(*analyses):
    frames, info = simulated_run(4, layers=1, heads=1)
    study = {"study": {"analyses": ["execution", *analyses]}}
    return analyze(Tables({"problems": frames["problems"]}, info | study))[1]["findings"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_an_analysis_that_measured_nothing_says_so(name):
    without = findings_on_responses_alone()
    added = [finding for finding in findings_on_responses_alone(name) if finding not in without]
    assert added and {finding["section"] for finding in added} == {name}
    assert all(re.search("no result: |could not be tested", f["text"]) for f in added)


FRAME = pd.DataFrame({"step": [1, 1, 2], "norm": [2.0, 4.0, 5.0]})


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (FRAME.groupby("step").mean(), {"step": [1, 2], "norm": [3, 5]}),
        (FRAME[["norm"]].agg(["min", "max"]), {"index": ["min", "max"], "norm": [2, 5]}),
        (FRAME.query("norm > 4"), {"step": [2], "norm": [5]}),
        (FRAME.set_index("step", drop=False), FRAME.to_dict("list")),
        (FRAME.groupby("step")[["step"]].count(), {"step_index": [1, 2], "step": [2, 1]}),
        (FRAME.pivot_table("norm", columns="step"), {"index": ["norm"], "1": [3], "2": [5]}),
        (
            FRAME.groupby(pd.cut(FRAME["norm"], [0, 4, 8]), observed=True)[["step"]].max(),
            {"norm": ["(0, 4]", "(4, 8]"], "step": [1, 2]},
        ),
    ],
)
def test_an_index_becomes_columns(frame, expected):
    assert flat(frame).to_dict("list") == expected


@pytest.mark.slow
def test_frames_are_stored_with_their_labels(tmp_path, unreported):
    def grouped(model, traces):
        rows = [(t.problem.id, s.number, 2 * s.number) for t in traces for s in t.steps]
        frame = pd.DataFrame(rows, columns=["problem_id", "step", "double"])
        return frame.groupby(["problem_id", "step"]).max()

    def totals(run):
        table = run.table("mine").groupby("step")[["double"]].sum()
        return {"totals": pd.concat([table, table.sum().to_frame("all").T])}

    run = small_run(tmp_path, analyses=[interp.Analysis("mine", grouped, summarize=totals)])
    assert run.table("mine")["step"].tolist() == [1, 2, 3] * 2
    assert run.table("totals").to_dict("list") == {
        "index": ["1", "2", "3", "all"],
        "double": [4, 8, 12, 24],
    }


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"lens": FRAME}, "'lens' is already a table"),
        ({"verdicts": FRAME}, "'verdicts' is already a table"),
        ({"Big": FRAME}, "'Big' cannot name"),
        ({"twice": pd.concat([FRAME, FRAME], axis=1)}, "two columns are named 'step'"),
        ({"objects": pd.DataFrame({"thing": [object()]})}, "column thing"),
        (FRAME, "must return DataFrames by name"),
    ],
)
def test_a_summary_that_cannot_be_stored_names_its_analysis(tables, message):
    frames, info = simulated_run(2, layers=2)
    mine = interp.Analysis("mine", summarize=lambda run: tables)
    with pytest.raises(interp.InterpError, match=f"summarize of the analysis mine .*{message}"):
        analyze(Tables({"problems": frames["problems"]}, info), [mine])
