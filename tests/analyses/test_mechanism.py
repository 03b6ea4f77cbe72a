"""Each method finds the signal that was planted for it, and nothing in noise."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.analyses.planted import SIGNAL_LAYER, claims_of, derived, only, planted, results_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("planted"),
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
    ceiling = 0.8 if target == "wrong" else 0.35
    if target == "steps_remaining":
        ceiling = only(scores, **where, probe="position").estimate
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
    changed = {"confidence": telling, "activations": lambda rows: rows[rows["layer"] == -1]}
    scores = computed("probes", planted(changed=changed))
    assert only(scores, **where, metric="auroc").estimate == 1

    # On noise it scores what the noise itself does, in the direction that it learned on dev.
    tested = planted().read("problems", ["problem_id"], split=["test"])
    rows = wrong.merge(tested).merge(planted().read("confidence")).dropna()
    noise = roc_auc_score(rows["correct"].astype(bool), rows["value_entropy"])
    found = only(derived()["probe_scores"], **where, metric="auroc").estimate
    assert abs(found - 0.5) == pytest.approx(abs(noise - 0.5)) and abs(noise - 0.5) < 0.1


@pytest.mark.parametrize(
    "where", [{"stage": "fetch", "signal": "attention"}, {"stage": "stop", "signal": "activations"}]
)
def test_the_monitor_finds_the_planted_signal_and_none_in_the_step_number(where):
    scores = derived()["warning_scores"]
    row = only(scores, **where)
    assert row.estimate > 0.95 and row.gain_low > 0.1
    baselines = scores[(scores["stage"] == row.stage) & (scores["signal"] != row.signal)]
    assert row.baseline == baselines["estimate"].max()
    assert only(derived(0)["warning_scores"], **where).low <= 0.5


def test_the_monitors_auroc_is_scikit_learns_on_the_test_problems():
    tested = planted().read("problems", split=["test"])["problem_id"]
    rows = planted().read("decision_tokens", stage=["fetch"], problem_id=tested)
    expected = roc_auc_score(rows["wrong"].astype(bool), -rows["share"])
    row = only(derived()["warning_scores"], stage="fetch", signal="attention")
    assert row.estimate == pytest.approx(expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_what_confidence_reveals_either_way_is_not_credited_to_attention(sign):
    def telling(rows):
        return rows.assign(confidence=sign * rows["wrong"].astype(float))

    scores = computed("warning", planted(changed={"decision_tokens": telling}))
    row = only(scores, stage="fetch", signal="attention")
    assert (row.baseline_method, row.baseline) == ("confidence", 1)
    assert row.gain_high <= 0
