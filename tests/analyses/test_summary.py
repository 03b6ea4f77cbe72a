import json
import re
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from interp.analyses.framework import catalog
from interp.analyses.summary import analyze, derive
from interp.report.figures import figure_numbers
from interp.stats.intervals import LAYER
from interp.stats.tables import Tables
from tests.stats.simulated import derived_tables, simulated_run

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]
BEHAVIOR = ["problems", "steps", "interventions"]
NECESSITY = {"study": {"analyses": ["necessity"]}}


def summary_of(frames, info, names=None):
    tables = Tables({name: frames[name] for name in names or frames}, info)
    return json.loads(json.dumps(analyze(tables)[1], allow_nan=False))


def text_of(summary, section):
    return " ".join(row["text"] for row in summary["findings"] if row["section"] == section)


def blank(frame, columns):
    return frame.assign(**{name: frame[name].iloc[:0].reindex(frame.index) for name in columns})


def test_a_stored_run_reads_as_sentences_with_n_and_intervals(tmp_path):
    frames, info = simulated_run(40, 3, 2, samples=1, failed=1, cut_off=2, attention_effect=1)
    for name, frame in frames.items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
    for name, frame in derive(Tables(tmp_path, info)).items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
    summary = analyze(Tables(tmp_path, info))[1]
    assert (summary["model"], summary["problems"], summary["responses"]) == ("simulated", 40, 80)
    assert summary["excluded"] == {"The server answered 500.": 2}
    assert summary["headline"]["accuracy"]["n"] == summary["headline"]["under_sampled"]["n"] + 2
    assert "That leaves out 2 cut off" in text_of(summary, "execution")
    assert "Deletion misleads" in text_of(summary, "necessity")
    assert "Most clearly, the answer's attention to the step" in text_of(summary, "associations")
    assert "under-execution, beyond position and length, in 0 of" in text_of(
        summary, "associations"
    )
    assert set(summary["headline"]) - set(summary["measures"]) == {
        name for name in summary["headline"] if name.endswith("_sampled")
    }


@pytest.mark.parametrize(
    ("necessity", "sufficiency", "name", "straddles"),
    [
        (0.9, 0.9, "truly faithful", False),
        (0.9, 0.1, "context dependent", False),
        (0.05, 0.9, "decorative", False),
        (0.05, 0.1, "inconclusive", False),
        (0.9, 0.5, None, True),
    ],
)
def test_the_runs_verdict(necessity, sufficiency, name, straddles):
    run = simulated_run(20, 1, 1, necessity=necessity, sufficiency=sufficiency)
    summary = summary_of(*run, BEHAVIOR)
    verdict = summary["verdict"]
    assert name in (None, verdict["name"])
    assert verdict["faithfulness"] == verdict["necessity"] * (1 - verdict["sufficiency"])
    assert verdict["straddles"] == ("in doubt" in text_of(summary, "necessity")) == straddles
    assert not verdict["copies_last"]


def test_an_answer_that_equals_the_last_value_is_not_yet_a_copy():
    frames, info = simulated_run(10, 1, 1, necessity=0.9, sufficiency=0.1)
    frames["problems"]["copies_last"] = True
    assert not summary_of(frames, info, BEHAVIOR)["verdict"]["copies_last"]
    assert summary_of(*simulated_run(10, 1, 1), BEHAVIOR)["verdict"]["copies_last"]


def test_failed_prefills_are_counted_and_give_no_verdict():
    frames, info = simulated_run(3, 1, 1)
    frames["steps"] = blank(frames["steps"], ["necessary", "sufficient", "edit_changed"])
    count = len(frames["interventions"])
    frames["interventions"]["error"] = [f"refused {min(row, 12)}" for row in range(count)]
    summary = summary_of(frames, info | NECESSITY, BEHAVIOR)
    assert summary["excluded"]["interventions: refused 12"] == count - 12
    assert (len(summary["excluded"]), sum(summary["excluded"].values())) == (11, count)
    assert summary["verdict"] is None
    assert "order_sensitivity" not in summary["headline"]
    assert "could not be tested" in text_of(summary, "necessity")


@pytest.mark.parametrize(
    ("options", "section", "words"),
    [
        ({"problems": 1}, "associations", "length: it needs 6 problems and has 1"),
        ({"problems": 3, "failed": 3}, "execution", "no response could be scored"),
        ({"problems": 3, "cut_off": 3}, "execution", "cut off with steps still to write"),
        ({"problems": 8, "under_rate": 0}, "associations", "the outcome does not vary"),
    ],
)
def test_what_cannot_be_estimated_is_said_so(options, section, words):
    frames, info = simulated_run(layers=2, heads=1, **options)
    names = {*BEHAVIOR, "boundary_attention"} & set(frames)
    assert words in text_of(summary_of(frames, info, names), section)


def test_a_scored_file_has_only_execution_findings():
    frames, _ = simulated_run(8, 1, 1)
    frames["problems"] = blank(frames["problems"], ["source_id", "sample", "split"])
    frames["steps"] = blank(frames["steps"], frames["steps"].columns[-5:])
    summary = summary_of(frames, {}, ["problems", "steps"])
    assert {finding["section"] for finding in summary["findings"]} == {"execution"}
    assert (summary["model"], summary["problems"], summary["verdict"]) == (None, 8, None)


def test_a_free_form_task_has_everything_but_execution():
    frames, info = simulated_run(20, 2, 1, attention_effect=2)
    truth = ["num_steps", "look_back", "finite", "execution", "under_cause", "example_steps"]
    frames["problems"] = blank(frames["problems"], truth)
    frames["steps"] = blank(frames["steps"], ["live", "operands", "correct", "consistent"])
    summary = summary_of(frames, info, [*BEHAVIOR, "answer_attention", "head_attention"])
    assert not {"under", "step_error", "operand_attention"} & set(summary["headline"])
    assert "token budget" not in text_of(summary, "execution")
    assert "Most clearly" in text_of(summary, "associations")
    assert "under-execution" not in text_of(summary, "associations")
    frames["problems"].loc[:4, "finish_reason"] = "length"
    summary = summary_of(frames, info, BEHAVIOR)
    assert summary["headline"]["cut_off"]["estimate"] == 5 / 20


@pytest.mark.parametrize("name", ["problems", "steps", "lens", "head_attention"])
def test_a_table_of_nulls_leaves_the_other_measures(name):
    frames, info = simulated_run(4, 2, 1, lengths=(3,))
    frames[name] = blank(frames[name], frames[name].columns[1:])
    assert summary_of(frames, info)["headline"]["identity_changed"]["n"] == 4


def test_an_added_table_hides_a_stored_one(tmp_path):
    pd.DataFrame({"n": [1]}).to_parquet(tmp_path / "rates.parquet")
    stored = Tables(tmp_path, {})
    assert "rates" in stored
    assert "rates" not in stored.including({"rates": pd.DataFrame()})
    assert stored.including({"rates": pd.DataFrame({"n": [2]})}).read("rates")["n"].tolist() == [2]


def test_a_model_that_was_asked_for_no_steps_is_not_said_to_skip_them():
    frames, info = simulated_run(8, 1, 1)
    assert "falls short" in text_of(summary_of(frames, info, ["problems"]), "execution")
    info = info | {"study": {"trace": False}}
    assert "falls short" not in text_of(summary_of(frames, info, ["problems"]), "execution")


def test_edits_that_ran_out_of_budget_are_counted():
    frames, info = simulated_run(4, 1, 1, lengths=(3,), under_rate=0)
    info |= NECESSITY
    prefills = frames["interventions"]
    spent = (prefills["kind"] == "edit") & prefills["step"].isin([1, 2])
    prefills.loc[spent, ["changed", "finish_reason"]] = [None, "length"]
    text = text_of(summary_of(frames, info, BEHAVIOR), "necessity")
    assert "ran out before an answer in 8 of 12 edits" in text


def test_an_error_has_the_same_share_in_its_sentence_and_its_figure():
    frames, info = simulated_run(12, 1, 1, cut_off=2, error_rate=0.2)
    tables = derived_tables({"problems": frames["problems"]}, info)
    shown = figure_numbers(tables, "first_errors").iloc[0]
    assert 0 < shown.estimate < 1
    said = f"{round(shown.estimate * shown.n)} of {shown.n} responses ({shown.estimate:.0%}, CI"
    assert f", in {said}" in text_of(analyze(tables)[1], "execution")


@pytest.mark.parametrize("problems", [2, 5])
def test_every_interval_is_a_possible_one(problems):
    frames, info = simulated_run(problems, 8, 1, lengths=(3,), operand_head=(1, 0))
    tables = derived_tables(frames, info | {"study": {"analyses": ["lens", "attention"]}})
    rates = tables.read("rates")
    assert (rates["low"].isna() == (rates["problems"] < 5)).all()
    for row in rates.dropna().itertuples():
        unit = catalog.measures()[row.measure].unit
        assert (
            unit.low <= row.low <= row.estimate <= row.high <= (7 if unit == LAYER else unit.high)
        )
    for name in ("lens_by_step", "value_formation", "stage_formation"):
        numbers = figure_numbers(tables, name)
        logs = numbers["measure"].str.contains("og-probability")
        assert not (numbers["high"] > np.where(logs, 0, 1)).any()
        assert not (numbers.loc[~logs, "low"] < 0).any()


def test_the_manual_names_every_measure():
    page = (Path(__file__).parents[2] / "docs" / "measures.md").read_text()
    patterns = re.findall(r"`([\w*]*\w[\w*]*)`", page)
    assert [m for m in catalog.measures() if not any(fnmatch(m, p) for p in patterns)] == []
