"""Rates, sentences and signals from the logit lens."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from interp.analyses.framework.old_claims import Claim, brief
from interp.analyses.signals.lens.formation import formation_table
from interp.stats.associations import Signal
from interp.stats.intervals import LAYER, SHARE, Unit, floats, same_values
from interp.stats.layers import by_layer
from interp.stats.rates import Measure, Rates, observes
from interp.stats.responses import STEP, placed_steps, require, responses
from interp.stats.tables import Tables
from interp.stats.wording import quoted

_SUBJECTS = {"value": "a step's value", "answer": "the answer", "decoy": "a step's decoy"}
_LAYERS = {
    "layer_top1": ("Formation layer", "from which {} stays the top choice"),
    "layer_top10": ("Top-10 formation layer", "from which {} stays in the top 10"),
    "first_top10": ("First top-10 layer", "at which {} is in the top 10"),
}
_FORMED = {1: "the top choice", 10: "in the top 10"}


@observes(
    **{
        f"{name}_{column}": Measure(
            f"{title} of {subject}",
            LAYER,
            f"The first layer {when.format(subject)}, in the logit lens.",
            f"{name}s that have such a layer",
        )
        for name, subject in _SUBJECTS.items()
        for column, (title, when) in _LAYERS.items()
    },
    **{
        f"{name}_formed_top{k}": Measure(
            f"{subject.capitalize()} ends {rank}",
            SHARE,
            f"At the last layer, {subject} is {rank}.",
            f"{name}s that the lens read",
        )
        for name, subject in _SUBJECTS.items()
        for k, rank in _FORMED.items()
    },
)
def _formation(tables: Tables) -> pd.DataFrame:
    """Mean layers leave out what never forms, so shares go with them."""
    require(tables, "formation")
    rows = tables.read("formation", lens=["logit"], target=["written", "decoy"])
    written, answer = rows["target"] == "written", rows["step"].isna()
    found = rows[STEP].copy()
    groups = {"value": written & ~answer, "answer": written & answer, "decoy": ~written & ~answer}
    for name, belongs in groups.items():
        for column in ("layer_top1", "layer_top10", "first_top10"):
            found[f"{name}_{column}"] = rows[column].where(belongs)
        for k in (1, 10):
            formed = rows[f"layer_top{k}"].notna().astype("boolean")
            found[f"{name}_formed_top{k}"] = formed.where(belongs)
    if "steps" not in tables:
        return found
    return found.merge(placed_steps(tables).astype({"step": "Int64"}), how="left", on=STEP)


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
def formation_depth(tables: Tables) -> pd.DataFrame:
    layers = tables.model.get("layers")
    rows = tables.read("formation") if "formation" in tables else formation_table(tables)
    if rows.empty or not layers:
        return pd.DataFrame()
    rows = rows[(rows["lens"] == "logit") & (rows["target"] == "written") & rows["step"].notna()]
    return rows.assign(formation_depth=(floats(rows["layer_top1"]) + 1) / layers)


RATES = (_formation, _early_answers)


def lens_sentences(tables: Tables, rates: Rates) -> Iterator[str]:
    layers = tables.model.get("layers")
    scale = f", in a model with layers 0 to {layers - 1}" if layers else ""
    for name, subject in {"value": "a step's value", "answer": "the answer"}.items():
        if not (formed := rates.get(f"{name}_formed_top1")):
            continue
        if not (layer := rates.get(f"{name}_layer_top1")):
            share = quoted(formed, "cases")
            yield f"In the logit lens, {subject} ended as the top choice in {share}."
            continue
        text = (
            f"In the logit lens, {subject} became and stayed the top choice at a mean layer of "
            f"{quoted(layer, f'{name}s', 'z.1f')}{scale}"
        )
        if never := formed.n - layer.n:
            text += f", leaving out {never:,} that never did"
        if name == "value" and (decoy := rates.get("decoy_formed_top10")) and decoy.estimate > 0.5:
            text += (
                "; the top 10 says little here, since a random decoy also ended there in "
                f"{quoted(decoy, 'steps')}"
            )
        if name == "answer" and (early := rates.get("answer_known_early")):
            text += "; after an earlier step with another value, it was already on top in "
            text += quoted(early, "steps")
        yield f"{text}."


def formation_claim(tables: Tables, rates: Rates) -> Iterator[Claim]:
    if (layer := rates.get("value_layer_top1")) and (layers := tables.model.get("layers")):
        yield Claim(
            "inside",
            f"Of layers 0 to {layers - 1}, the lens reads a step's value from layer "
            f"{brief(layer, form='z.1f')} on average.",
        )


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
