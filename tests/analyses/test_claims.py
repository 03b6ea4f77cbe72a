"""The one rule that judges a claim, and the one way from a claim to words."""

import math

import numpy as np
import pandas as pd
import pytest

from interp.analyses.behavior import necessity
from interp.analyses.circuits import guidance
from interp.analyses.circuits.cycle import trials
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.conclusion import conclude
from interp.stats.intervals import AUROC, NATS, SHARE, Estimate, Unit, mean_interval
from interp.stats.rates import rate_table
from interp.stats.resamples import Resamples
from interp.stats.tables import Tables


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


def test_a_share_of_problems_is_never_printed_in_another_unit():
    depth = Unit("relative depth", 0, 1)
    same = Claim("x", "it is deeper", Estimate(0, 0, 0, 20), unit=depth, control=0)
    assert math.isnan(same.detectable) and "missed" not in str(same)


def test_a_test_that_could_show_nothing_is_no_null():
    lucky = Claim("x", "it predicts", Estimate(1, math.nan, math.nan, 47), unit=AUROC, control=0.5)
    assert lucky.answer == "Too few problems to say"
    assert str(lucky).startswith("The sample is too small to tell whether it predicts")


def test_the_ends_of_an_interval_never_read_alike():
    assert "CI 0.998 to 1.000" in str(Claim("x", "it is", Estimate(0.999, 0.998, 1, 20)))
    assert "no interval" in str(Claim("x", "it is", Estimate(1, 1, 1, 20)))


def test_a_description_has_no_verdict_and_a_missing_one_says_why():
    mean = Claim("x", "the fall", Estimate(-0.001, math.nan, math.nan, 1), unit=NATS, cases="tries")
    assert (mean.verdict, str(mean)) == (None, "The fall: 0.00 nats (no interval; n = 1 try).")
    missing = Claim("x", "it helps", reason="no step was read")
    assert str(missing) == "It could not be tested whether it helps: no step was read."


def held_out(count):
    ids = [f"p{index}" for index in range(count)]
    return pd.DataFrame({"problem_id": ids, "source_id": ids, "split": "test", "num_steps": 4})


def guided(**correct):
    """The run in which these answers were right, by condition."""
    rows = held_out(len(correct["guided"]))
    runs = pd.concat(
        rows[["problem_id"]].assign(condition=c, correct=r) for c, r in correct.items()
    )
    others = dict.fromkeys(["under", "over", "cut_off", *guidance.ERRORS], False)
    tables = Tables(
        {"problems": rows, "repair_runs": runs.assign(exact=True, setting="", **others)}, {}
    )
    return tables.including(guidance.ANALYSIS.summarize(tables))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unguided", "random", "after", "answer"),
    [
        (1, 1, 9, "More right answers"),
        (1, 8, 9, "More right answers, but not clearly more than random heads give"),
        (9, 9, 1, "Nothing: it does harm"),
        (9, 9, 8, "Nothing, and it may do harm"),
        (5, 5, 6, "Not shown"),
    ],
)
def test_guidance_is_held_against_both_controls_and_a_harm_is_said(unguided, random, after, answer):
    right = np.arange(10)
    tables = guided(unguided=right < unguided, random=right < random, guided=right < after)
    rows = conclude(tables, list(guidance.claims(tables)))
    (row,) = (row for row in rows if row["topic"] == "guidance")
    assert row["answer"] == answer
    assert f"broke {max(0, unguided - after)} of {unguided} right answers" in row["text"]


def shuffled_claims(rng, count):
    """The tests of use and of heads, where outcomes are shuffled within each problem."""
    rows = held_out(count)
    steps = rows[["problem_id"]].merge(pd.DataFrame({"step": range(1, 5)}), "cross")
    steps = steps.assign(start=steps["step"], chance=rng.beta(1, 1, count).repeat(4))

    def outcomes():
        return rng.random(len(steps)) < steps["chance"]

    edits = steps.assign(
        kind="edit", changed=outcomes(), predicted_change=rng.random(len(steps)) < 0.5
    )
    barred = pd.concat(
        steps.assign(operand=1, test="removed", head_set=name, heads=1, fetched=outcomes())
        for name in ("top", "random")
    )
    heads = pd.DataFrame(
        {"problem_id": "d", "stage": "fetch", "layer": 0, "head": [0, 1], "effect": 5}
    )
    rows.loc[count] = ["d", "d", "dev", 4]
    frames = {"problems": rows, "steps": steps, "interventions": edits}
    tables = Tables(frames | {"barred_fetches": barred, "stage_effects": heads}, {})
    rates = rate_table(tables, necessity.RATES[1:2], rows[["problem_id"]].set_index("problem_id"))
    tables = tables.including({"rates": rates, "fetch_curve": trials.CURVES["fetch"].table(tables)})
    return next(necessity.claims(tables)), *trials.stage_claims(tables, ["fetch"])


@pytest.mark.slow
def test_concluded_tests_seldom_say_yes_on_shuffled_tables():
    rng = np.random.default_rng(0)
    claims = [claim for _ in range(10) for claim in shuffled_claims(rng, 12)]
    assert {claim.topic for claim in claims if claim.difference} == {"use", "inside"}
    assert [claim.verdict for claim in claims].count("yes") <= 0.05 * len(claims)


@pytest.mark.slow
@pytest.mark.parametrize("problems", [8, 30])
def test_on_shuffled_outcomes_at_most_one_test_in_twenty_says_yes(problems):
    rng, verdicts = np.random.default_rng(0), {"shares": [], "auroc": []}
    ids = np.repeat(np.arange(problems), 6)
    for _ in range(300):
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
    assert all(said.count("yes") <= 15 for said in verdicts.values())
