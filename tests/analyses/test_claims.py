"""The one rule that judges a claim, and the one way from a claim to words."""

import math

import numpy as np
import pandas as pd
import pytest

from interp.analyses.framework.claims import Claim
from interp.stats.intervals import NATS, SHARE, Estimate, mean_interval
from interp.stats.resamples import Resamples


def share(hits, cases):
    rows = pd.DataFrame({"problem_id": range(cases), "hit": np.arange(cases) < hits})
    return Estimate.of(mean_interval(rows, "hit").iloc[0])


def shares(first, second, **fields):
    fields |= {"unit": SHARE, "cases": "edits", "control": share(*second), "against": "others"}
    return Claim("use", "edits matter", share(*first), **fields)


def test_a_difference_of_shares_has_newcombes_published_interval():
    # Newcombe (1998), Statistics in Medicine 17:873, table II, example (a), method 10.
    gain = shares((56, 70), (48, 80)).difference
    assert (gain.low, gain.high) == pytest.approx((0.0524, 0.3339), abs=0.004)


@pytest.mark.parametrize(
    ("first", "second", "least", "verdict", "words"),
    [
        ((20, 20), (0, 20), 0.05, "yes", "Edits matter: 20 of 20 edits (100%, CI 84% to 100%), "),
        ((10, 11), (10, 15), 0.05, "not shown", "against 10 of 15 (67%) for others"),
        ((0, 40), (0, 40), 0.25, "no", "which rules out being 25 points higher"),
        ((0, 6), (0, 6), 0.25, "not shown", "could have been missed"),
        ((3, 3), (0, 3), 0.05, "not shown", "too small to tell"),
        ((2, 20), (18, 20), 0.05, "no", "but the reverse"),
        ((2, 20), (18, 20), -0.05, "yes", "difference -80 points"),
        ((100, 2000), (0, 2000), 0.25, "no", "Edits matter, but by less than 25 points"),
    ],
)
def test_the_verdict_and_its_sentence(first, second, least, verdict, words):
    claim = shares(first, second, least=least)
    assert claim.verdict == claim.row()["verdict"] == verdict and words in str(claim)


def test_a_few_problems_with_no_spread_rule_nothing_out():
    few, many = (Claim("x", "it helps", Estimate(0, 0, 0, n), control=0) for n in (6, 200))
    assert (few.verdict, many.verdict) == ("not shown", "no")


def test_a_description_has_no_verdict_and_a_missing_one_says_why():
    mean = Claim("x", "the fall", Estimate(-0.001, math.nan, math.nan, 1), unit=NATS, cases="tries")
    assert (mean.verdict, str(mean)) == (None, "The fall: 0.00 nats (no interval; n = 1 try).")
    missing = Claim("x", "it helps", reason="no step was read")
    assert str(missing) == "It could not be tested whether it helps: no step was read."


@pytest.mark.slow
@pytest.mark.parametrize("problems", [8, 30])
def test_on_shuffled_outcomes_at_most_one_test_in_twenty_says_yes(problems):
    rng, verdicts = np.random.default_rng(0), {"shares": [], "auroc": []}
    ids = np.repeat(np.arange(problems), 6)
    for _ in range(600):
        # Problems differ in how easily their answers change, which the shuffle keeps.
        changed = rng.random(len(ids)) < rng.beta(1, 1, problems)[ids]
        rows = pd.DataFrame({"problem_id": ids, "changed": changed})
        rows["matters"] = rng.permutation(len(ids)) % 2 == 0
        means = mean_interval(rows, "changed", ["matters"]).to_dict("records")
        harmless, matters = map(Estimate.of, means)
        verdicts["shares"].append(Claim("x", "", matters, unit=SHARE, control=harmless).verdict)
        resamples = Resamples(rows["problem_id"], seed=0)
        auroc = resamples.summary(resamples.auroc(changed, rng.normal(size=len(ids))))
        verdicts["auroc"].append(Claim.of_row("x", "", auroc, control=0.5).verdict)
    assert all(said.count("yes") <= 30 for said in verdicts.values())
