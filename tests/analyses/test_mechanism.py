"""Each method finds the signal that was planted for it, and nothing in noise."""

import numpy as np
import pandas as pd
import pytest

from interp.analyses.signals.warning.summary import BASELINES, read_boundaries
from tests.analyses.planted import SIGNAL_LAYER, claims_of, derived, only, planted, results_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("planted"),
    pytest.mark.usefixtures("few_trees"),
]


def has(row, value, name=None):
    """Whether an interval holds the value."""
    low, high = (getattr(row, f"{name}_{end}" if name else end) for end in ("low", "high"))
    return low <= value <= high


def computed(name, tables, index=0):
    return list(results_of(tables, [name]).values())[index]


@pytest.mark.parametrize(
    ("role", "target", "metric"),
    [
        ("value", "written_value", "accuracy"),
        ("value", "wrong", "auroc"),
        ("boundary", "steps_remaining", "r2"),
        ("answer", "step_1_value", "accuracy"),
    ],
)
def test_a_probe_reads_its_target_in_the_planted_layer_only(role, target, metric):
    where = {"role": role, "target": target, "metric": metric}
    scores = derived()["probe_scores"]
    best = only(scores, **where, probe="trained", chosen=True)
    assert best.layer == SIGNAL_LAYER
    assert best.estimate > 0.9
    controls = [
        only(scores, **where, probe="trained", layer=-1),
        only(scores, **where, probe="random"),
        only(scores, **where, probe="shuffled", layer=SIGNAL_LAYER),
        only(derived(0)["probe_scores"], **where, probe="trained", chosen=True),
    ]
    # Every layer knows the position, which says something of errors and of the steps left.
    ceiling = {"wrong": 0.8, "steps_remaining": 0.5}.get(target, 0.35)
    assert max(row.estimate for row in controls) < ceiling


def test_shuffled_labels_stay_at_chance_when_one_direction_dominates():
    scores = derived()["probe_scores"].query("probe == 'shuffled' and target == 'wrong'")
    assert len(scores) > 1
    for row in scores.itertuples():
        assert row.estimate == pytest.approx(0.5, abs=0.08)
        assert has(row, 0.5)


def test_a_probe_that_reads_the_written_value_is_not_credited_with_the_true_one():
    where = {"role": "value", "target": "true_value", "probe": "trained", "chosen": True}
    scores = derived()["probe_scores"]
    assert only(scores, **where, metric="accuracy").estimate > 0.5
    assert only(scores, **where, metric="accuracy_when_wrong").estimate < 0.15
    assert only(scores, target="step_3_value", probe="trained", chosen=True).gain_low < 0.05


def test_a_null_concludes_something_only_where_the_probe_reads_the_written_value():
    where = {"role": "value", "target": "true_value", "probe": "trained", "chosen": True}
    for signal in (0, 1):
        row = only(derived(signal)["probe_scores"], **where, metric="accuracy_when_wrong")
        assert row.gain_low < 0.05
        assert (row.control > 0.9, row.conclusive) == (signal, signal)
        scores = derived(signal)["probe_scores"].replace({"role": {"value": "before_value"}})
        claim = claims_of({"probe_scores": scores})["probe_true_value_accuracy_when_wrong"]
        assert claim.verdict != "yes"
        assert ("says nothing of the model" not in str(claim)) == signal


def test_the_embedding_loses_a_tie_and_then_stands_as_the_control():
    def alike(rows):
        planted_layer = rows[rows["layer"] == SIGNAL_LAYER]
        return pd.concat([planted_layer.assign(layer=-1), planted_layer], ignore_index=True)

    results = results_of(planted(problems=48, changed={"activations": alike}), ["probes"])
    assert set(results["probe_scores"].query("chosen and probe == 'trained'")["layer"]) == {2}
    claim = claims_of(results)["probe_wrong_auroc"]
    assert claim.estimate.estimate > 0.9
    assert (claim.against, claim.verdict == "yes") == ("the embedding", False)


def test_a_tie_on_dev_goes_to_the_layer_with_the_smaller_error():
    def with_noisier_copies(rows):
        clean, rng = rows[rows["layer"] == SIGNAL_LAYER], np.random.default_rng(0)
        noisy = [(v + rng.normal(0, 0.7, v.shape)).astype(np.float16) for v in clean["vector"]]
        return pd.concat([clean, *(clean.assign(layer=n, vector=noisy) for n in (0, 3))])

    scores = computed("probes", planted(problems=48, changed={"activations": with_noisier_copies}))
    rows = scores.query("target == 'written_value' and role == 'value' and probe == 'trained'")
    assert rows["dev_score"].nunique() == 1 and len(rows) == 3
    assert only(rows, chosen=True).layer == SIGNAL_LAYER


def test_entropy_detects_errors_when_it_is_made_to():
    wrong = planted().read("steps", ["problem_id", "step", "correct"]).dropna()

    def telling(rows):
        rows = rows.merge(wrong, how="left")
        return rows.assign(value_entropy=1 - rows.pop("correct").astype(float))

    where = {"role": "value", "target": "wrong", "probe": "entropy"}
    scores = computed("probes", planted(changed={"confidence": telling}))
    assert only(scores, **where, metric="auroc").estimate == 1
    assert has(only(derived()["probe_scores"], **where, metric="auroc"), 0.5)


def test_the_warning_starts_when_the_planted_signal_does():
    scores = derived()["warning_scores"]
    row = only(scores, headline=True)
    assert row.horizon == "2 ahead"
    assert row.estimate > 0.95
    assert row.gain_low > 0.1
    assert row.baseline == max(
        only(scores, horizon="2 ahead", signal=name).estimate for name in BASELINES
    )
    # Both later activations and the last boundary's stop_logprob would give the stop away.
    assert has(only(scores, horizon="4 ahead", signal="activations"), 0.5)
    assert has(only(scores, horizon="1 ahead", signal="confidence"), 0.5)


def test_no_warning_comes_from_activations_that_only_know_the_position():
    scores = derived(0)["warning_scores"]
    assert has(only(scores, horizon="2 ahead", signal="activations"), 0.5)
    assert (scores.loc[scores["chosen"], "gain_low"] < 0).all()


def test_leaving_out_the_last_step_does_not_let_position_pass_for_a_warning():
    problems = planted(0, under_rate=0).read("problems").set_index("problem_id")
    quits = pd.Series(np.random.default_rng(0).random(len(problems)) < 0.5, problems.index)

    def stopped(rows):
        stops = rows["problem_id"].map(quits)
        rows = rows.assign(look_back=1, under_cause=np.where(stops, "stopped_early", None))
        return rows.assign(execution=np.where(stops, "under", "exact"))

    def short(rows):
        return rows[rows["step"] != rows["problem_id"].map(problems["num_steps"].where(quits, 0))]

    tables = planted(0, under_rate=0, changed={"problems": stopped, "steps": short})
    row = only(computed("warning", tables), horizon="2 ahead", signal="position")
    assert row.estimate == 0.5
    assert row.last_step_only == row.positives > 20


def test_what_outputs_alone_reveal_is_not_credited_to_the_models_internals():
    ahead = read_boundaries(planted())[["problem_id", "step", "ahead"]]

    def wavering(rows):
        rows = rows.merge(ahead, how="left")
        return rows.assign(value_entropy=rows["value_entropy"] + (rows.pop("ahead") <= 2))

    row = only(computed("warning", planted(0, changed={"confidence": wavering})), headline=True)
    assert row.baseline_method in ("confidence", "no_internals")
    assert row.low > 0.5 and row.gain_low <= 0


def test_attention_to_the_next_instruction_warns_when_it_is_made_to():
    ahead = read_boundaries(planted())[["problem_id", "step", "ahead"]]

    def fading(rows):
        rows = rows.merge(ahead)
        fades = np.where(rows.pop("ahead") <= 2, 1e-3, 1)
        return rows.assign(next_instruction=rows["next_instruction"] * fades)

    tables = planted(0, without=["activations"], changed={"boundary_attention": fading})
    row = only(computed("warning", tables), headline=True)
    assert "attention" in (row.signal, *row.method.split(" + "))
    assert row.estimate > 0.95


def test_test_problems_have_no_say_in_any_choice():
    test = planted().read("problems", ["problem_id"], split=["test"])["problem_id"]

    def scrambled(column):
        def change(rows):
            return rows.assign(
                **{
                    column: rows[column].mask(
                        rows["problem_id"].isin(test), rows[column].map(np.flip)
                    )
                }
            )

        return change

    before = derived()["warning_scores"]
    after = computed("warning", planted(changed={"activations": scrambled("vector")}))
    choices = ["method", "dev_score", "headline"]
    assert before[choices].equals(after[choices])
    assert only(after, headline=True).estimate < 0.8


def test_hazard_counts_stops_among_the_runs_that_got_there_and_leaves_out_cut_offs():
    def examples(problems):
        return problems.assign(example_steps=[[3]] * len(problems))

    tables = planted(problems=24, cut_off=4, failed=2, changed={"problems": examples})
    runs = tables.read("problems").iloc[4:-2]
    hazard = computed("warning", tables, 1)
    for one_left, at_risk in runs[runs["steps_executed"] >= 3].groupby(runs["num_steps"] == 4):
        row = only(hazard, step=3, one_left=bool(one_left))
        assert (row.example_length, row.n) == (True, len(at_risk))
        assert row.estimate == pytest.approx((at_risk["steps_executed"] == 3).mean())
    assert not only(hazard, step=2).example_length


def test_leaving_out_the_last_step_is_not_put_down_to_the_examples():
    def short(steps):
        return steps[steps["step"] < steps.groupby("problem_id")["step"].transform("max")]

    def stopped(problems):
        examples = [[3, 6]] * len(problems)
        return problems.assign(
            execution="under", under_cause="stopped_early", example_steps=examples
        )

    tables = planted(problems=24, under_rate=0, changed={"steps": short, "problems": stopped})
    pooled = computed("warning", tables, 1).query("step.isna()")
    assert len(pooled) == 4
    assert (pooled["estimate"] == pooled["one_left"].astype(float)).all()


def test_steering_repairs_more_than_a_random_direction_only_when_it_works():
    effects = derived()["repair_effects"]
    row = only(effects, headline=True)
    assert has(row, 0.7)
    assert row.gain_low > 0
    assert row.baseline == only(effects, measure="repaired", condition="random").estimate
    assert only(effects, measure="under", condition="steer").change_high < 0
    assert only(effects, measure="repaired", condition="forbid").estimate == 1
    assert only(effects, measure="broke_execution", condition="steer").estimate == 0
    assert has(only(derived(0)["repair_effects"], headline=True), 0, "gain")
    assert only(derived()["repair_tuning"], chosen=True).setting == "strength 2"


def test_a_rerun_that_is_cut_off_is_no_repair_and_no_under_execution():
    def cut(reruns):
        cause = reruns["under_cause"].replace("stopped_early", "cut_off")
        return reruns.assign(finish_reason="length", under_cause=cause)

    effects = computed("repair", planted(changed={"reruns": cut}))
    expected = {"repaired": 0, "under": 0, "cut_off": 1, "broke_execution": 1}
    for measure, rate in expected.items():
        assert only(effects, measure=measure, condition="steer").estimate == rate
