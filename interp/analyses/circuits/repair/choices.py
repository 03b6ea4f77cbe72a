"""What to steer with, and how hard. These choices see the dev problems only."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analyses.signals.activations import BOUNDARIES
from interp.analyses.signals.warning.boundaries import read_decisions
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable
from interp.stats.responses import require, with_response
from interp.stats.tables import Tables

_KEYS = ["problem_id", "step", "layer"]


def stop_directions(tables: Tables) -> dict[int, Float[np.ndarray, " d_model"]]:
    """By layer: the mean activation where the model stopped early, minus where it went on.

    Boundaries are compared at the same step position, unless no position has both kinds.
    The result is empty if there is nothing to compare.
    """
    try:
        require(tables, "activations")
        decisions = in_split(read_decisions(tables), "dev")[["problem_id", "step", "stopped"]]
    except NotEstimable:
        return {}
    rows = tables.read("activations", _KEYS, **BOUNDARIES).merge(decisions)
    if rows["stopped"].nunique() < 2:
        return {}
    weights = rows[_KEYS].assign(weight=_contrast(rows))
    directions: dict[int, np.ndarray] = {}
    for batch in tables.batches("activations", [*_KEYS, "vector"], **BOUNDARIES):
        for layer, part in batch.merge(weights).groupby("layer"):
            # A value that overflowed float16 becomes the largest that float16 holds.
            total = part["weight"].to_numpy() @ np.nan_to_num(np.stack(list(part["vector"])))
            directions[int(layer)] = directions.get(int(layer), 0) + total
    return {layer: directions[layer].astype(np.float32) for layer in sorted(directions)}


def _contrast(rows: pd.DataFrame) -> pd.Series:
    """Weights that make a sum of vectors the slope on `stopped`, with an intercept per position."""
    stopped = rows["stopped"].astype(float)
    centred = stopped - stopped.groupby([rows["layer"], rows["step"]]).transform("mean")
    if not centred.any():
        centred = stopped - stopped.groupby(rows["layer"]).transform("mean")
    return centred / (centred**2).groupby(rows["layer"]).transform("sum")


def ran_exactly(reruns: pd.DataFrame) -> pd.Series:
    """Whether each response has just the procedure's steps, and was ended by the model."""
    return reruns["execution"].isin(["exact"]) & ~reruns["finish_reason"].isin(["length", "error"])


def tuning_runs(tables: Tables) -> pd.DataFrame:
    """The reruns that tried a repair `setting` on a dev problem, with whether each is `exact`."""
    require(tables, "reruns")
    columns = ["problem_id", "setting", "finish_reason", "execution", "correct"]
    reruns = tables.read("reruns", columns, analysis=["repair"], condition=["tuning"])
    reruns = in_split(with_response(reruns, tables), "dev")
    return reruns.assign(exact=ran_exactly(reruns))


def best_setting(tables: Tables) -> str | None:
    """The repair setting with the most exact executions. Right answers, then names, break ties."""
    try:
        totals = tuning_runs(tables).groupby("setting")[["exact", "correct"]].sum()
    except NotEstimable:
        return None
    ranked = totals.sort_values(["exact", "correct", "setting"], ascending=[False, False, True])
    return next(iter(ranked.index), None)
