import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS

from interp.stats.intervals import (
    LOGPROB,
    NUMBER,
    SHARE,
    SHARE_DIFFERENCE,
    detectable,
    group_intervals,
    mean_interval,
)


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


@pytest.mark.parametrize("values", [[1.0, 3.0] * 4, [True, False] * 4])
def test_four_problems_have_no_interval(values):
    found = mean_interval(rows(values, problem_id=list("aabbccdd")), "value").iloc[0]
    assert found.estimate == np.mean(values)
    assert np.isnan([found.low, found.high]).all()


def test_an_interval_ends_where_its_unit_does():
    found = mean_interval(rows([0, 0, 0, -0.1, -90]), "value", unit=LOGPROB).iloc[0]
    assert found.low < -60 and found.high == 0


def test_clustered_errors_are_those_of_statsmodels():
    rng = np.random.default_rng(0)
    frame = rows(rng.normal(size=60), problem_id=rng.integers(0, 9, 60))
    fit = OLS(frame["value"], np.ones(60)).fit(
        cov_type="cluster", cov_kwds={"groups": frame["problem_id"]}, use_t=True
    )
    found = mean_interval(frame, "value").iloc[0]
    assert [found.low, found.high] == pytest.approx(fit.conf_int().iloc[0].tolist())


def test_a_detectable_difference_is_found_four_times_in_five():
    studies = np.repeat(np.arange(2000), 40)
    noise = np.random.default_rng(0).normal(size=len(studies))
    null = group_intervals(noise, studies, np.arange(len(studies)), NUMBER)
    least = np.mean([detectable(*ends) for ends in zip(null["low"], null["high"], strict=True)])
    assert (null["low"] + least > 0).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("problems", [5, 40])
@pytest.mark.parametrize("unit", [SHARE, NUMBER, SHARE_DIFFERENCE], ids=str)
def test_intervals_cover_the_truth(unit, problems):
    rng, studies = np.random.default_rng(0), 2000
    owner = np.repeat(np.arange(studies * problems), rng.integers(1, 9, studies * problems))
    chance = rng.beta(0.6, 1.4, studies * problems)[owner]
    values, truth = (rng.random(len(owner)) < chance).astype(float), 0.3
    if unit == NUMBER:
        values = chance + rng.normal(0, 0.2, len(owner))
    if unit == SHARE_DIFFERENCE:
        values, truth = values - (rng.random(len(owner)) < 0.2), 0.1
    found = group_intervals(values, owner // problems, owner, unit)
    covered = ((found["low"] <= truth) & (truth <= found["high"])).mean()
    assert 0.93 < covered < 0.975 if problems == 40 else covered > 0.89


@pytest.mark.parametrize("problems", [6, 8, 20])
@pytest.mark.parametrize(("gains", "losses"), [(0.1, 0.1), (0.4, 0.4), (0.4, 0), (0.8, 0.05)])
def test_a_paired_share_on_few_problems_covers_the_truth(problems, gains, losses):
    chances = [losses, 1 - gains - losses, gains]
    values = np.random.default_rng(0).choice([-1.0, 0, 1], 2000 * problems, p=chances)
    cases = np.arange(len(values))
    found = group_intervals(values, cases // problems, cases, SHARE_DIFFERENCE)
    assert (found["low"] > gains - losses).mean() < 0.05
    assert ((found["low"] <= gains - losses) & (gains - losses <= found["high"])).mean() > 0.92


def test_three_gains_in_eight_pairs_have_tangos_interval():
    rows = pd.DataFrame({"problem_id": range(8), "gain": [1.0] * 3 + [0.0] * 5})
    found = mean_interval(rows, "gain", unit=SHARE_DIFFERENCE).iloc[0]
    # With no loss, the upper end is Wilson's for the gains.
    wilson = mean_interval(rows.astype({"gain": bool}), "gain").iloc[0]
    assert found["high"] == pytest.approx(wilson["high"]) and -0.08 < found["low"] < -0.07
