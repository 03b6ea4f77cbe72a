import numpy as np
import pandas as pd
import pytest

from interp.analyses.framework import catalog
from interp.analyses.framework.associations import associate as associate_all
from interp.analyses.framework.outcomes import STOPPING
from interp.errors import InterpError
from interp.stats.associations import Signal
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run, simulated_tables

pytestmark = pytest.mark.slow


def associate(tables):
    return associate_all(tables, catalog.analyses())


def associations(frames, info, *signals):
    """With only these signal tables, which is quicker."""
    kept = {name: frames[name] for name in ("problems", "steps", *signals)}
    return associate(Tables(kept, info)).set_index(["signal", "outcome"])


def test_a_planted_effect_is_found_in_its_layer():
    frames, info = simulated_run(60, 6, 1, attention_effect=2, effect_layer=4)
    table = associations(frames, info, "answer_attention")
    best = table.loc["answer_attention_best", "delete_score"]
    assert (best["layer"], best["split"], best["problems"]) == (4, "test", 30)
    assert best["adjusted_low"] > 0.5
    assert best["q"] < 0.001
    assert table.loc[("answer_attention_late", "delete_score"), "q"] < 0.001
    assert table.loc[("answer_attention_early", "delete_score"), "q"] > 0.05


def test_a_planted_head_is_found():
    frames, info = simulated_run(40, 3, 3)
    heads = frames["head_attention"]
    score = heads.merge(frames["steps"], on=["problem_id", "step"])["edit_score"]
    heads["instruction"] += 0.2 * score * ((heads["layer"] == 2) & (heads["head"] == 1)).astype(int)
    table = associations(frames, info, "head_attention")
    best = table.loc["instruction_attention_best", "edit_score"]
    assert (best["layer"], best["head"]) == (2, 1)
    assert best["adjusted_low"] > 0.5


def test_an_effect_that_is_only_position_is_dismissed():
    frames, info = simulated_run(160, 2, 1, position_effect=3)
    row = associations(frames, info, "answer_attention").loc["answer_attention_late"]
    assert row.loc["delete_score", "low"] > 0.4
    assert row.loc["delete_score", "adjusted_low"] < 0 < row.loc["delete_score", "adjusted_high"]
    assert (row["q"].dropna() > 0.05).all()


def test_a_planted_sign_of_stopping_is_found_at_its_boundary():
    frames, info = simulated_run(80, 3, 1, stop_effect=2, under_rate=0.5)
    table = associations(frames, info, "boundary_attention").loc["next_instruction_late"]
    assert table.loc["stops_here", "adjusted_high"] < -0.2
    # It appears only at the stop. A mean over the trace would pass it off as a warning.
    assert table.loc["under_execution", "p"] > 0.05


def test_with_no_effect_false_positives_are_as_rare_as_stated():
    options = {"problem_noise": 1, "graph_effect": 0, "necessity": 0.4}
    signals = ["answer_attention", "boundary_attention"]
    runs = [associations(*simulated_run(40, 3, 1, seed, **options), *signals) for seed in range(6)]
    tested = pd.concat(runs).dropna(subset="p")
    assert len(tested) > 150
    assert 0 < (tested["p"] < 0.05).mean() < 0.075
    assert sum((run["q"] < 0.05).any() for run in runs) <= 1


def test_the_best_of_many_noise_layers_is_not_an_effect():
    frames, info = simulated_run(40, 1, 1)
    steps = frames["answer_attention"].drop(columns="layer")
    layers = steps.merge(pd.DataFrame({"layer": range(100)}), how="cross")
    rng, best = np.random.default_rng(0), []
    for _ in range(8):
        frames["answer_attention"] = layers.assign(mass=rng.random(len(layers)))
        best.append(associations(frames, info, "answer_attention").loc["answer_attention_best"])
    p = pd.concat(best)["p"].dropna()
    assert len(p) >= 16
    assert (p < 0.05).sum() <= 2


def test_signals_that_see_the_whole_trace_are_not_held_against_stopping():
    table = associate(simulated_tables(4, 1, 1))
    signals = table.loc[table["outcome"].isin(STOPPING.labels), "signal"]
    assert len(signals) > 0
    assert not signals.str.match("answer_|received_").any()


def test_only_the_models_own_last_boundary_is_a_stop():
    tables = simulated_tables(12, 1, 1, under_rate=0.5, cut_off=2)
    found = {outcome.name: outcome.rows for outcome in STOPPING.outcomes(tables)}
    problems = tables.read("problems")
    early = problems[problems["under_cause"] == "stopped_early"]
    stops = found["stops_here"].query("value == 1")
    assert sorted(zip(stops.problem_id, stops.step, strict=True)) == sorted(
        zip(early.problem_id, early.steps_executed, strict=True)
    )
    assert found["stops_here"]["value"].isna().sum() == 2
    assert found["under_execution"]["value"].isna().tolist() == [True] * 2 + [False] * 10


def test_an_outcome_with_no_variance_is_not_estimable():
    frames, info = simulated_run(20, 2, 1, under_rate=0, failed=1, cut_off=2)
    row = associations(frames, info, "lens").loc["value_margin_late", "under_execution"]
    assert row["reason"] == "the outcome does not vary"
    assert row[["estimate", "adjusted", "p", "q"]].isna().all()
    assert (row["n"], row["excluded"]) == (17, 2)


def test_the_order_of_rows_does_not_matter():
    frames, info = simulated_run(20, 2, 1)
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in frames.items()}
    ours, theirs = (associations(run, info, "lens")["p"].tolist() for run in (frames, shuffled))
    assert ours == pytest.approx(theirs, nan_ok=True)


@pytest.mark.parametrize("fields", [{"against": "accuracy"}, {"source": "norm"}])
def test_a_signal_that_could_not_be_tested_is_refused_when_declared(fields):
    assert Signal("norm", "norms.norm", "stopping").against == ("stopping",)
    with pytest.raises(InterpError, match="The signal norm"):
        Signal(**{"name": "norm", "source": "norms.norm"} | fields)
