"""Where each value and the answer form in a lens, and the rates and signals that follow."""

from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.stats.associations import Signal
from interp.stats.intervals import LAYER, SHARE, Unit, floats, same_values
from interp.stats.layers import ANSWER, by_layer
from interp.stats.rates import Measure, observes
from interp.stats.responses import STEP, placed_steps, require, responses
from interp.stats.tables import Tables

_KEYS = [*STEP, "lens", "target"]
SUBJECTS = {"value": "a step's value", "answer": "the answer", "decoy": "a step's decoy"}
_LAYERS = {
    "layer_top1": ("Formation layer", "from which {} stays the top choice"),
    "layer_top10": ("Top-10 formation layer", "from which {} stays in the top 10"),
    "first_top10": ("First top-10 layer", "at which {} is in the top 10"),
}
_FORMED = {1: "the top choice", 10: "in the top 10"}


def formation_table(tables: Tables) -> pd.DataFrame:
    """One row per step (null for the answer), lens and target."""
    values = by_layer(tables, "lens", "rank", _KEYS)
    answers = by_layer(tables, "answer_lens", "rank", _KEYS, step=[None])
    parts = [_formation_layers(ranks) for ranks in (values, answers) if not ranks.empty]
    if not parts:
        return pd.DataFrame()
    rows = pd.concat(parts, ignore_index=True)
    rows["step"] = rows["step"].astype("Int64").mask(rows["step"] == ANSWER)
    return rows.join(responses(tables)[[]], on="problem_id", how="inner").reset_index(drop=True)


def _formation_layers(ranks: pd.DataFrame) -> pd.DataFrame:
    layers, rank = ranks.columns.to_numpy(float), ranks.to_numpy()
    reached = {
        "layer_top1": _first(layers, _stays_under(rank, 1)),
        "layer_top10": _first(layers, _stays_under(rank, 10)),
        "first_top10": _first(layers, rank < 10),
    }
    return pd.DataFrame(reached, index=ranks.index).astype("Int64").reset_index()


def _stays_under(rank: Float[np.ndarray, "row layer"], k: int) -> Bool[np.ndarray, "row layer"]:
    # A lens may skip layers. Those neither break a streak nor start one.
    leaves_later = np.logical_or.accumulate((rank >= k)[:, ::-1], axis=1)[:, ::-1]
    return (rank < k) & ~leaves_later


def _first(
    layers: Float[np.ndarray, " layer"], holds: Bool[np.ndarray, "row layer"]
) -> Float[np.ndarray, " row"]:
    return np.where(holds.any(axis=1), layers[holds.argmax(axis=1)], np.nan)


@observes(
    **{
        f"{name}_{column}": Measure(
            f"{title} of {subject}",
            LAYER,
            f"The first layer {when.format(subject)}, in the logit lens.",
            f"{name}s that have such a layer",
        )
        for name, subject in SUBJECTS.items()
        for column, (title, when) in _LAYERS.items()
    },
    **{
        f"{name}_formed_top{k}": Measure(
            f"{subject.capitalize()} ends {rank}",
            SHARE,
            f"At the last layer, {subject} is {rank}.",
            f"{name}s that the lens read",
        )
        for name, subject in SUBJECTS.items()
        for k, rank in _FORMED.items()
    },
)
def _formation_rates(tables: Tables) -> pd.DataFrame:
    """Mean layers leave out what never forms, so shares go with them."""
    require(tables, "formation")
    rows = tables.read("formation", lens=["logit"], target=["written", "decoy"])
    written, answer = rows["target"] == "written", rows["step"].isna()
    measures = rows[STEP].copy()
    groups = {"value": written & ~answer, "answer": written & answer, "decoy": ~written & ~answer}
    for name, belongs in groups.items():
        for column in ("layer_top1", "layer_top10", "first_top10"):
            measures[f"{name}_{column}"] = rows[column].where(belongs)
        for k in (1, 10):
            formed = rows[f"layer_top{k}"].notna().astype("boolean")
            measures[f"{name}_formed_top{k}"] = formed.where(belongs)
    if "steps" not in tables:
        return measures
    return measures.merge(placed_steps(tables).astype({"step": "Int64"}), how="left", on=STEP)


@observes(
    answer_known_early=Measure(
        "Answer known early",
        SHARE,
        "Asked for after an earlier step, the final answer is already the top choice.",
        "earlier steps with another value than the answer",
    )
)
def _early_answers(tables: Tables) -> pd.DataFrame:
    ranks = by_layer(tables, "answer_lens", "rank", lens=["logit"], target=["written"])
    if ranks.empty:
        return ranks
    known = (ranks.iloc[:, -1].dropna() == 0).astype("boolean").rename("answer_known_early")
    return steps_before_answer(tables).join(known, on=STEP)


def steps_before_answer(tables: Tables) -> pd.DataFrame:
    """Earlier steps, but not those with the answer's value: copying is not knowing ahead."""
    rows = placed_steps(tables, "written")
    answer = rows["problem_id"].map(responses(tables, "first_answer")["first_answer"])
    same = same_values(rows.pop("written"), answer)
    return rows[(rows["position"] != "last") & ~same]


@observes(
    formation_depth=Measure(
        "Where values form",
        Unit("relative depth", 0, 1),
        "The share of the blocks that a written value passes before it stays the top choice.",
        "values that form",
        compared=True,
    )
)
def _formation_depth(tables: Tables) -> pd.DataFrame:
    layers = tables.model.get("layers")
    rows = tables.read("formation") if "formation" in tables else formation_table(tables)
    if rows.empty or not layers:
        return pd.DataFrame()
    rows = rows[(rows["lens"] == "logit") & (rows["target"] == "written") & rows["step"].notna()]
    return rows.assign(formation_depth=(floats(rows["layer_top1"]) + 1) / layers)


def _formation_layer(tables: Tables) -> pd.DataFrame:
    if "formation" not in tables:
        return pd.DataFrame()
    rows = tables.read("formation", lens=["logit"], target=["written"]).dropna(subset="step")
    layers = rows.astype({"step": int}).set_index(["problem_id", "step"])[["layer_top1"]]
    # Only ranks are used, and a value that never forms ranks after all that do.
    return layers.astype(float).fillna(np.inf)


def _over_decoy(tables: Tables, name: str) -> pd.DataFrame:
    written = by_layer(tables, name, "logprob", lens=["logit"], target=["written"])
    decoy = by_layer(tables, name, "logprob", lens=["logit"], target=["decoy"])
    return pd.DataFrame() if written.empty or decoy.empty else written - decoy


RATES = (_formation_rates, _early_answers, _formation_depth)
_BOTH = ("necessity", "stopping")
SIGNALS = (
    Signal(
        "value_margin",
        partial(_over_decoy, name="lens"),
        _BOTH,
        "the value's lead over a decoy in the lens",
    ),
    Signal("value_formation", _formation_layer, _BOTH, "the value's formation layer"),
    # Its target is the final answer, which gives away where the model stopped.
    Signal(
        "answer_margin",
        partial(_over_decoy, name="answer_lens"),
        ("necessity",),
        "the answer's lead over a decoy after the step",
    ),
)
