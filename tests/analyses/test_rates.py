import pandas as pd
import pytest

from interp.analyses.behavior.necessity.verdict import verdict_name
from interp.analyses.summary import derive
from interp.stats.rates import Rates
from interp.stats.tables import Tables
from tests.stats.simulated import derived_tables, simulated_run

pytestmark = pytest.mark.slow


def rates_of(frames, *names):
    return Rates(derived_tables({name: frames[name] for name in ("problems", *names)}, {}))


@pytest.fixture(scope="module")
def run():
    frames, info = simulated_run(30, 3, 2, samples=2, failed=1, cut_off=3, formation_layer=1)
    info["study"]["analyses"] = ["necessity", "lens", "attention"]
    return frames, Rates(derived_tables(frames, info))


def test_headline_rates_are_greedys_and_sampled_ones_stand_beside_them(run):
    frames, rates = run
    scored = frames["problems"].dropna(subset="correct")
    greedy, sampled = scored.query("sample == 0"), scored.query("sample > 0")
    assert rates.get("accuracy").n == 29
    assert rates.get("accuracy").estimate == pytest.approx(greedy["correct"].mean())
    beside = rates.get("accuracy", "decoding", "sampled")
    assert (beside.estimate, beside.n) == (pytest.approx(sampled["correct"].mean()), 58)
    for by in ("num_steps", "look_back", "operation", "range", "number_type"):
        expected = {str(level): mean for level, mean in greedy.groupby(by).correct.mean().items()}
        found = {level: rate.estimate for level, rate in rates.levels("accuracy", by).items()}
        assert found == pytest.approx(expected)


def test_samples_of_one_problem_are_not_independent():
    frames, _ = simulated_run(10, 1, 1, samples=5)
    problems = frames["problems"]
    problems["correct"] = problems.groupby("source_id")["correct"].transform("first")
    greedy, sampled = rates_of(frames).levels("accuracy", "decoding").values()
    assert (sampled.low, sampled.high) == pytest.approx((greedy.low, greedy.high))


def test_our_token_budget_is_never_the_models_under_execution():
    rates = rates_of(simulated_run(12, 1, 1, cut_off=4, under_rate=0)[0])
    assert (rates.get("cut_off").estimate, rates.get("cut_off").n) == (pytest.approx(1 / 3), 12)
    for measure in ("under", "paper_under", "first_error_ended_early"):
        assert (rates.get(measure).estimate, rates.get(measure).n) == (0, 8)


def test_a_response_cut_off_after_its_last_step_is_still_exact():
    frames, _ = simulated_run(10, 1, 1, under_rate=0)
    frames["problems"].loc[:1, "finish_reason"] = "length"
    rates = rates_of(frames)
    assert rates.get("cut_off").estimate == pytest.approx(0.2)
    assert (rates.get("exact").estimate, rates.get("exact").n) == (1, 10)


def test_rates_come_with_and_without_non_finite_rows():
    frames, _ = simulated_run(10, 1, 1, under_rate=0, error_rate=0)
    assert rates_of(frames).get("accuracy", subset="finite") is None
    frames["problems"].loc[:1, ["finite", "correct"]] = False
    rates = rates_of(frames)
    assert rates.get("accuracy").estimate == 0.8
    assert rates.get("accuracy", subset="finite").estimate == 1


def test_step_measures_equal_the_tables_own_means(run):
    frames, rates = run
    steps, prefills = frames["steps"], frames["interventions"]
    greedy = steps[~steps["problem_id"].str.contains("#")]
    harmless = prefills.query("kind == 'edit' and not predicted_change")
    expected = {
        ("necessity",): steps["necessary"].mean(),
        ("edit_score", "live", "False"): steps.query("not live")["edit_score"].mean(),
        ("step_error", "step", "3"): 1 - greedy.query("step == 3")["correct"].mean(),
        ("edit_changed_unpredicted",): harmless["changed"].mean(),
        ("order_sensitivity",): prefills.query("kind == 'shuffle'")["changed"].mean(),
        ("truncate_changed", "step", "0"): (
            prefills.query("kind == 'truncate' and step == 0")["changed"].mean()
        ),
        ("necessity", "position", "earlier"): 0,
        ("value_layer_top1",): 1,
        ("answer_layer_top10",): 0,
        ("decoy_formed_top1",): 0,
        ("answer_known_early",): 0,
    }
    assert {key: rates.get(*key).estimate for key in expected} == pytest.approx(expected)
    assert rates.get("attention_drop").estimate == pytest.approx(0.4, abs=0.06)
    assert rates.get("attention_drop_shuffled").estimate == pytest.approx(0.1, abs=0.08)


def test_the_gain_over_answering_directly_is_paired():
    frames, _ = simulated_run(20, 1, 1)
    frames["direct"]["correct"] = frames["problems"]["correct"]
    frames["direct"].loc[0, "error"] = "timed out"
    gain = rates_of(frames, "direct").get("gain")
    assert (gain.estimate, gain.n) == (0, 19)
    # With no pair that differs, Tango's interval reaches z² / (n + z²) to each side.
    assert (-gain.low, gain.high) == pytest.approx((1.96**2 / (19 + 1.96**2),) * 2, abs=1e-4)


def test_a_step_is_important_if_resampling_matters_before_it_and_not_after():
    frames, _ = simulated_run(4, 1, 1, lengths=(4,), under_rate=0)
    frames["interventions"]["changed"] = frames["interventions"]["step"] <= 2
    found = rates_of(frames, "steps", "interventions").levels("resample_importance", "step")
    assert {step: rate.estimate for step, rate in found.items()} == {"1": 0, "2": 1, "3": 0}


@pytest.mark.parametrize(
    ("necessity", "sufficiency", "name"),
    [
        (0.31, 0.51, "truly faithful"),
        (0.31, 0.5, "context dependent"),
        (0.3, 0.51, "decorative"),
        (0.3, 0.5, "inconclusive"),
        (0.9, float("nan"), None),
    ],
)
def test_a_rate_is_high_only_above_its_threshold(necessity, sufficiency, name):
    assert verdict_name(necessity, sufficiency) == name


def test_a_problems_verdict_counts_only_its_tested_steps():
    frames, info = simulated_run(2, 1, 1, lengths=(3,), under_rate=0)
    frames["steps"]["necessary"] = pd.array([True, None, False, None, None, None])
    frames["steps"]["sufficient"] = pd.array([False, False, False, None, None, None])
    info["study"]["prefills"] = ["delete", "only"]
    table = derive(Tables(frames, info))["verdicts"].dropna(subset="verdict")
    assert table[["necessity", "sufficiency", "verdict"]].to_numpy().tolist() == [
        [0.5, 0, "context dependent"]
    ]


def test_copying_counts_neither_as_knowing_ahead_nor_as_following_an_edit():
    frames, _ = simulated_run(6, 2, 1, lengths=(4,), under_rate=0)
    steps, prefills = frames["steps"], frames["interventions"]
    frames["problems"]["first_answer"] = "7"
    steps["written"] = steps["step"].map({1: "7.0", 2: "8", 3: "9", 4: "7"})
    frames["answer_lens"]["rank"] = frames["answer_lens"]["step"].isin([2, 3]).astype(int)
    prefills["follows_executor"] = prefills["step"].isin([4])
    rates = rates_of(frames, "steps", "interventions", "answer_lens")
    assert (rates.get("answer_known_early").estimate, rates.get("answer_known_early").n) == (0, 12)
    assert rates.get("edit_follows_executor").estimate == 0


def test_used_operands_leave_out_those_whose_source_is_unclear():
    frames, _ = simulated_run(1, 1, 1, lengths=(4,), under_rate=0)
    frames["steps"] = frames["steps"].assign(
        operands=[[], [1], [1, 2], [2, 3]],
        used=[[], None, [1], [3]],
        used_unclear=[[], None, [], [1, 2]],
    )
    used = rates_of(frames, "steps").get("operands_used")
    assert (used.estimate, used.n) == (pytest.approx(2 / 3), 3)


def test_a_wrong_operand_is_split_only_in_runs_that_recorded_how():
    frames, _ = simulated_run(4, 1, 1)
    frames["problems"]["first_error"] = "wrong_operand"
    assert rates_of(frames).get("first_operand_error_wrong_name") is None
    kinds = ["wrong_name", "wrong_value", "wrong_value", None]
    frames["problems"] = frames["problems"].assign(first_operand_error=kinds)
    rates = rates_of(frames)
    assert [rates.get(f"first_operand_error_{kind}").estimate for kind in kinds[:2]] == [0.25, 0.5]


def test_giving_the_original_answer_is_no_copy_even_if_the_prefill_ends_on_it():
    frames, _ = simulated_run(2, 1, 1)
    prefills = frames["interventions"]
    prefills["changed"] = prefills["step"].isin([1]).astype("boolean")
    prefills["copied"] = ~prefills["changed"]
    copied = rates_of(frames, "steps", "interventions").get("prefill_copied")
    assert (copied.estimate, copied.n) == (0, 2)


def test_the_first_errors_step_is_one_that_the_procedures_have():
    frames, _ = simulated_run(10, 1, 1, lengths=(3, 8), look_backs=(1,))
    frames["problems"]["first_error_step"] = [1, 1, *[3, 8] * 4]
    found = rates_of(frames).levels("first_error_step", "num_steps")
    assert {length: rate.high for length, rate in found.items()} == {"3": 3, "8": 8}
