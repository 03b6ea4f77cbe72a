import pytest

from interp.analyses.framework.comparison import paired_differences, run_measures
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run, simulated_tables

pytestmark = pytest.mark.slow


def test_differences_are_paired_by_question_and_depth_is_relative():
    small = simulated_tables(24, 4, 2, formation_layer=3, under_rate=1, attention_drop=0.1)
    frames, info = simulated_run(18, 8, 2, formation_layer=3, under_rate=0, attention_drop=0.6)
    renamed = {name: f.assign(problem_id="other/" + f["problem_id"]) for name, f in frames.items()}
    table = paired_differences({"small": small, "large": Tables(renamed, info)})
    assert set(zip(table["run"], table["reference"], strict=True)) == {("large", "small")}
    table = table.set_index("measure")
    assert {"accuracy", "necessity", "edit_changed_predicted"} <= set(table.index)
    assert table.loc["under", ["estimate", "low", "n"]].tolist() == [-1, -1, 18]
    assert table.loc["formation_depth", "estimate"] == 4 / 8 - 4 / 4
    assert table.loc["attention_drop", "estimate"] == pytest.approx(0.5, abs=0.1)


def test_runs_that_agree_differ_by_zero_within_a_narrow_interval():
    frames, info = simulated_run(30, 1, 1, samples=1)
    scored = Tables({"problems": frames["problems"]}, {})
    table = paired_differences({"a": Tables(frames, info), "b": scored}).set_index("measure")
    assert table.index.tolist() == ["accuracy", "under"]
    estimate, low, high, n = table.loc["accuracy", ["estimate", "low", "high", "n"]]
    assert (estimate, n) == (0, 30)
    # With no pair that disagrees, each end is Wilson's for 0 of 30.
    assert (-low, high) == pytest.approx((0.1135, 0.1135), abs=1e-4)


def test_runs_that_share_no_problem_have_no_differences():
    runs = {"a": simulated_tables(2, 1, 1), "b": simulated_tables(2, 1, 1, seed=1)}
    assert paired_differences(runs).empty
    assert paired_differences({"a": runs["a"]}).empty


def test_each_runs_measures_come_overall_and_by_length():
    frames, info = simulated_run(12, 4, 2, formation_layer=1)
    info["model"]["training_step"] = 200
    table = run_measures({"tuned": Tables(frames, info)})
    assert set(table["training_step"]) == {200}
    accuracy = table[table["measure"] == "accuracy"]
    by_length = frames["problems"].groupby("num_steps")["correct"].mean().tolist()
    assert accuracy["num_steps"].fillna(0).tolist() == [0, 3, 5, 8]
    assert accuracy["estimate"].tolist() == [frames["problems"]["correct"].mean(), *by_length]
    assert set(table.loc[table["measure"] == "formation_depth", "estimate"]) == {0.5}
