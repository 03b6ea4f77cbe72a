"""Where each value, stage and answer forms in a lens, and the rates and signals that follow."""

from functools import partial

import numpy as np
import pandas as pd

from interp.charts.sampling import read_sampled
from interp.stats.associations import Signal
from interp.stats.intervals import LAYER, SHARE, Estimate, Unit, floats, mean_interval, same_values
from interp.stats.layers import ANSWER, by_layer
from interp.stats.rates import Measure, observes
from interp.stats.responses import STEP, placed_steps, responses, with_response
from interp.stats.tables import Tables

SUBJECTS = {"value": "a step's value", "answer": "the answer", "decoy": "a step's decoy"}
_LAYERS = {
    "layer_top1": ("Formation layer", "from which {} stays the top choice"),
    "layer_top10": ("Top-10 formation layer", "from which {} stays in the top 10"),
    "first_top10": ("First top-10 layer", "at which {} is in the top 10"),
}
_FORMED = {1: "the top choice", 10: "in the top 10"}


def formation_table(tables: Tables) -> pd.DataFrame:
    """One row per step (null for the answer), lens and target."""
    keys = [*STEP, "lens", "target"]
    values = by_layer(tables, "lens", "rank", keys)
    ranks = pd.concat([values, by_layer(tables, "answer_lens", "rank", keys, step=[None])])
    if ranks.empty:
        return ranks
    reached = {f"layer_top{k}": _stays_from(ranks < k, ranks >= k) for k in _FORMED}
    rows = pd.DataFrame(reached | {"first_top10": _first(ranks < 10)}).reset_index()
    rows["step"] = rows["step"].astype("Int64").mask(rows["step"] == ANSWER)
    return rows[rows["problem_id"].isin(responses(tables).index)].reset_index(drop=True)


def _first(holds: pd.DataFrame) -> pd.Series:
    """Each row's first layer at which something holds, if there is one."""
    return holds.sort_index(axis=1).idxmax(axis=1).astype("Int64").where(holds.any(axis=1))


def _stays_from(holds: pd.DataFrame, fails: pd.DataFrame) -> pd.Series:
    """The first layer from which it never fails. One that a lens skips neither holds nor fails."""
    return _first(holds & ~fails.sort_index(axis=1, ascending=False).cummax(axis=1))


def arrival(tables: Tables, stage: str) -> Estimate | None:
    """The first layer from which most of a stage's written tokens lead their rivals.

    Its interval is where the ends of that share's interval pass a half, and half a layer more.
    """
    if "stage_lens" not in tables:
        return None
    rows = read_sampled(tables, "stage_lens", ["layer", "leads"], stage=[stage], target=["written"])
    shares = mean_interval(with_response(rows, tables), "leads", ["layer"], "source_id")
    shares = shares.set_index("layer")
    most = shares[["estimate", "high", "low"]].T > 0.5
    if shares.empty or not most.iloc[0, -1]:
        return None
    last = shares.iloc[-1]
    layer, low, high = _stays_from(most, ~most).fillna(shares.index[-1])
    margin = 0.5 if pd.notna(last["low"]) else np.nan
    low, high = np.clip([low - margin, high + margin], -1, shares.index[-1])
    return Estimate(float(layer), low, high, int(last["n"]), int(last["problems"]))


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
    formation_depth=Measure(
        "Where values form",
        Unit("relative depth", 0, 1),
        "The share of the blocks that a written value passes before it stays the top choice.",
        "values that form",
        compared=True,
    ),
)
def _formation_rates(tables: Tables) -> pd.DataFrame:
    """Mean layers leave out what never forms, so shares go with them."""
    rows = tables.read("formation") if "formation" in tables else formation_table(tables)
    if rows.empty:
        return rows
    rows = rows.query("lens == 'logit' and target != 'expected'")
    written, answer = rows["target"] == "written", rows["step"].isna()
    formed = {f"formed_top{k}": rows[f"layer_top{k}"].notna().astype("boolean") for k in _FORMED}
    numbers = rows[list(_LAYERS)].assign(**formed)
    groups = {"value": written & ~answer, "answer": written & answer, "decoy": ~written & ~answer}
    measures = rows[STEP].join([numbers[is_in].add_prefix(f"{n}_") for n, is_in in groups.items()])
    depth = tables.model.get("layers") or np.nan
    measures["formation_depth"] = (floats(measures["value_layer_top1"]) + 1) / depth
    if "steps" not in tables:
        return measures
    return measures.merge(placed_steps(tables).astype({"step": "Int64"}), how="left", on=STEP)


@observes(
    answer_known_early=Measure(
        "Answer known early",
        SHARE,
        "Asked for after an earlier step, the final answer is already more likely than not.",
        "earlier steps with another value than the answer",
    )
)
def _known_early(tables: Tables) -> pd.DataFrame:
    rows = answer_chances(tables).query("position == 'earlier'").dropna(subset="written")
    return rows.assign(answer_known_early=rows["written"] > 0.5)


def answer_chances(tables: Tables) -> pd.DataFrame:
    """After each step, the probability of the answer that was `written`, and of a `decoy`.

    Earlier steps with the answer's value are left out, as copying is not knowing ahead.
    """
    logprobs = by_layer(tables, "answer_lens", "logprob", [*STEP, "target"], lens=["logit"])
    if logprobs.empty or "steps" not in tables:
        return pd.DataFrame(columns=[*STEP, "position", "written", "decoy"])
    chances = np.exp(logprobs.iloc[:, -1]).unstack().reindex(columns=["written", "decoy"])
    rows = placed_steps(tables, "written")
    answer = rows["problem_id"].map(responses(tables, "first_answer")["first_answer"])
    copies = same_values(rows.pop("written"), answer) & (rows["position"] != "last")
    return rows[~copies].merge(chances.reset_index())


def _formation_layer(tables: Tables) -> pd.DataFrame:
    if "formation" not in tables:
        return pd.DataFrame()
    rows = tables.read("formation", lens=["logit"], target=["written"]).dropna(subset="step")
    layers = rows.astype({"step": int}).set_index(STEP)[["layer_top1"]]
    # Only ranks are used, and a value that never forms ranks after all that do.
    return layers.astype(float).fillna(np.inf)


def _margin(name: str, tables: Tables) -> pd.DataFrame:
    written = by_layer(tables, name, "logprob", lens=["logit"], target=["written"])
    decoy = by_layer(tables, name, "logprob", lens=["logit"], target=["decoy"])
    return pd.DataFrame() if written.empty or decoy.empty else written - decoy


RATES = (_formation_rates, _known_early)
_BOTH = ("necessity", "stopping")
_value, _answer = partial(_margin, "lens"), partial(_margin, "answer_lens")
SIGNALS = (
    Signal("value_margin", _value, _BOTH, "the value's lead over a decoy in the lens"),
    Signal("value_formation", _formation_layer, _BOTH, "the value's formation layer"),
    # Its target is the final answer, which gives away where the model stopped.
    Signal("answer_margin", _answer, words="the answer's lead over a decoy after the step"),
)
