import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from interp.stats.holdout import assign_folds
from interp.stats.resamples import Resamples, _counts, auroc


@pytest.mark.parametrize("draw", [0, 1, 1000])
def test_a_draw_equals_the_library_statistic_on_repeated_problems(draw):
    rng = np.random.default_rng(0)
    problem = rng.integers(0, 12, 2500)
    first, second = rng.integers(0, 9, (2, 2500)).astype(float)
    second += first
    labels = first > 5
    rows = np.repeat(np.arange(2500), _counts(12, 7)[draw].astype(int)[problem])
    draws = Resamples(pd.Series(problem), 7)
    a, b = first[rows], second[rows]
    assert draws.auroc(labels, second)[draw] == pytest.approx(roc_auc_score(labels[rows], b))
    assert auroc(labels[rows], b) == pytest.approx(roc_auc_score(labels[rows], b))
    assert draws.spearman(first, second)[draw] == pytest.approx(stats.spearmanr(a, b).statistic)
    assert draws.ratio(first, second)[draw] == pytest.approx(a.sum() / b.sum())


def test_what_is_constant_within_a_stratum_scores_a_half():
    position, labels = np.array([1.0, 1, 1, 2, 2, 2]), np.array([0, 0, 1, 0, 1, 1], bool)
    assert auroc(labels, position) > 0.6
    assert auroc(labels, position, position) == 0.5
    assert Resamples(pd.Series(range(6)), 0).auroc(labels, position, position)[0] == 0.5


@pytest.mark.parametrize(("negatives", "bounded"), [(1, False), (4, False), (5, True)])
def test_an_auroc_has_an_interval_only_if_five_problems_have_each_label(negatives, bounded):
    problem = np.repeat(range(12), 3)
    draws = Resamples(pd.Series(problem), 0)
    labels, scores = problem >= negatives, np.random.default_rng(0).normal(size=36)
    row = draws.summary(draws.auroc(labels, scores), draws.auroc(labels, -scores))
    assert row["estimate"] == pytest.approx(roc_auc_score(labels, scores))
    assert np.isfinite([row["low"], row["gain_low"], row["detectable"]]).tolist() == [bounded] * 3


def test_copies_of_a_problems_rows_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=30)
    once, often = (Resamples(pd.Series(np.repeat(range(30), k)), 0) for k in (1, 20))
    wide = once.interval(once.ratio(values))
    assert often.interval(often.ratio(np.repeat(values, 20))) == pytest.approx(wide)
    assert wide["high"] - wide["low"] == pytest.approx(3.92 * values.std() / 30**0.5, rel=0.1)


def test_a_problem_stays_in_one_fold_and_test_rows_are_in_none():
    sources = np.repeat(range(12), 3)
    rows = pd.DataFrame({"source_id": sources, "split": np.where(sources < 9, "dev", "test")})
    folds = assign_folds(rows, 0).reshape(12, 3)
    assert (folds == folds[:, :1]).all()
    assert sorted(folds[:, 0]) == [-1] * 3 + [0] * 3 + [1] * 3 + [2] * 3


@pytest.mark.parametrize("problems", [6, 20])
def test_resampled_intervals_cover_the_truth_in_small_samples(problems):
    rng, draws = np.random.default_rng(0), Resamples(pd.Series(range(problems)), 0)
    found = [draws.interval(draws.ratio(rng.normal(size=problems))) for _ in range(600)]
    assert 0.9 < np.mean([row["low"] <= 0 <= row["high"] for row in found]) < 0.98
