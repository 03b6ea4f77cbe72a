import numpy as np
import pandas as pd
import pytest
from scipy import stats

from interp.stats.intervals import NUMBER, SHARE, SHARE_DIFFERENCE, group_intervals, mean_interval


def rows(values, **columns):
    return pd.DataFrame({"problem_id": range(len(values)), "value": values} | columns)


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_rate_of_independent_rows_has_wilsons_interval(hits):
    found = mean_interval(rows([True] * hits + [False] * (20 - hits)), "value").iloc[0]
    wilson = stats.binomtest(hits, 20).proportion_ci(method="wilson")
    assert [found.estimate, found.low, found.high] == pytest.approx([hits / 20, *wilson])


def test_a_mean_of_independent_rows_has_students_interval():
    values = [1.0, 4.0, 2.5, 8.0, 3.0]
    found = mean_interval(rows(values), "value").iloc[0]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert [found.low, found.high] == pytest.approx(list(expected))


def test_repeating_a_problems_rows_does_not_narrow_the_interval():
    once = rows([True, False, True, True, False, True])
    many = mean_interval(pd.concat([once] * 10), "value").iloc[0]
    single = mean_interval(once, "value").iloc[0]
    assert (many.n, many.problems) == (60, 6)
    assert [many.low, many.high] == pytest.approx([single.low, single.high])


def test_missing_values_and_groups_are_left_out():
    frame = rows(pd.array([True, None, False, None, True]), group=["b", "b", "a", "c", None])
    found = mean_interval(frame, "value", ["group"])
    assert found[["group", "estimate", "n"]].to_numpy().tolist() == [["a", 0, 1], ["b", 1, 1]]
    assert mean_interval(frame.iloc[:0], "value", ["group"]).empty
    assert mean_interval(frame.assign(value=None), "value").empty


def test_a_mean_of_one_problem_has_no_interval():
    found = mean_interval(rows([1.0, 3.0], problem_id=["p", "p"]), "value").iloc[0]
    assert found.estimate == 2
    assert np.isnan([found.low, found.high]).all()


@pytest.mark.parametrize("unit", [SHARE, NUMBER, SHARE_DIFFERENCE], ids=str)
def test_intervals_cover_the_truth_with_40_problems(unit):
    rng, studies = np.random.default_rng(0), 2000
    problems = np.repeat(np.arange(studies * 40), rng.integers(1, 9, studies * 40))
    chance = rng.beta(0.6, 1.4, studies * 40)[problems]
    values, truth = (rng.random(len(problems)) < chance).astype(float), 0.3
    if unit == NUMBER:
        values = chance + rng.normal(0, 0.2, len(problems))
    if unit == SHARE_DIFFERENCE:
        values, truth = values - (rng.random(len(problems)) < 0.2), 0.1
    found = group_intervals(values, problems // 40, problems, unit)
    assert 0.93 < ((found["low"] <= truth) & (truth <= found["high"])).mean() < 0.975
