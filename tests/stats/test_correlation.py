import numpy as np
import pytest
from scipy import stats

from interp.stats.correlation import rank_correlation, strongest
from interp.stats.intervals import NotEstimable

PROBLEMS = np.repeat(np.arange(40), 5)
POSITION = np.tile(np.arange(5.0), 40)
BASELINE = np.column_stack([POSITION, POSITION**2, POSITION == 4])
NO_BASELINE = np.empty((200, 0))


def clustered(rng, *columns):
    """Unit variance, half of it shared within a problem."""
    shared = rng.normal(size=(40, *columns))[PROBLEMS]
    return (shared + rng.normal(size=(200, *columns))) / np.sqrt(2)


def test_with_no_baseline_it_is_spearmans():
    rng = np.random.default_rng(0)
    x, y = clustered(rng), clustered(rng).round()
    found = rank_correlation(x, y, NO_BASELINE, PROBLEMS, 0)
    assert found.estimate == pytest.approx(stats.spearmanr(x, y).statistic)


def test_with_one_feature_it_is_the_textbook_partial_correlation():
    rng = np.random.default_rng(1)
    x, y = clustered(rng) + POSITION, clustered(rng) + POSITION
    (_, xy, xz), (_, _, yz), _ = stats.spearmanr(np.column_stack([x, y, POSITION])).statistic
    found = rank_correlation(x, y, np.column_stack([POSITION, 2 * POSITION]), PROBLEMS, 0)
    assert found.estimate == pytest.approx((xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2)))


@pytest.mark.slow
def test_intervals_cover_a_known_correlation():
    rng, truth, covered = np.random.default_rng(2), 6 / np.pi * np.arcsin(0.5 / 2), []
    for _ in range(400):
        x = clustered(rng)
        y = 0.5 * x + np.sqrt(0.75) * clustered(rng)
        found = rank_correlation(x, y, BASELINE, PROBLEMS, 0)
        covered.append(found.low <= truth <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("cut", [None, 2.0, 4.5], ids=["graded", "common", "rare"])
@pytest.mark.slow
def test_false_positives_stay_rare_with_clustered_noise_and_shared_position(cut):
    rng, positives = np.random.default_rng(3), []
    for _ in range(400):
        x, y = clustered(rng) + POSITION, clustered(rng) + POSITION
        try:
            found = rank_correlation(x, y if cut is None else y > cut, BASELINE, PROBLEMS, 0)
        except NotEstimable:
            continue
        positives.append(found.p < 0.05)
    assert len(positives) > 300
    assert 0.01 <= np.mean(positives) <= 0.07


def test_many_problems_are_left_out_in_seeded_groups():
    x, noise = np.random.default_rng(4).normal(size=(2, 2500))
    found = [
        rank_correlation(x, noise, np.empty((2500, 0)), np.arange(2500), seed) for seed in (0, 0, 1)
    ]
    assert found[0] == found[1] != found[2]
    assert found[0].high - found[0].low == pytest.approx(2 * 1.96 / 50, rel=0.2)


def test_the_strongest_candidate_is_judged_beyond_the_baseline():
    rng = np.random.default_rng(5)
    weight, candidates = clustered(rng), clustered(rng, 4)
    candidates[:, 0] += 5 * POSITION
    candidates[:, 1] = 7
    candidates[:, 2] -= weight
    assert strongest(candidates, weight + POSITION, BASELINE) == 2


@pytest.mark.parametrize(
    ("outcome", "problems", "reason"),
    [
        (np.zeros(200), PROBLEMS, "the outcome does not vary"),
        (POSITION == 4, PROBLEMS, "the baseline alone determines the outcome"),
        (np.arange(200) == 7, PROBLEMS, "the outcome varies in too few problems"),
        (np.arange(200), PROBLEMS // 10, "it needs 6 problems and has 4"),
    ],
)
def test_what_cannot_be_estimated_says_why(outcome, problems, reason):
    with pytest.raises(NotEstimable, match=reason):
        rank_correlation(clustered(np.random.default_rng(6)), outcome, BASELINE, problems, 0)
