"""The layer at which each written value, and the answer, forms in a lens."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.stats.layers import ANSWER, by_layer
from interp.stats.responses import responses
from interp.stats.tables import Tables

_KEYS = ["problem_id", "step", "lens", "target"]


def formation_table(tables: Tables) -> pd.DataFrame:
    """One row per step (null for the answer), lens and target."""
    values = by_layer(tables, "lens", "rank", _KEYS)
    answers = by_layer(tables, "answer_lens", "rank", _KEYS, step=[None])
    parts = [_formation(ranks) for ranks in (values, answers) if not ranks.empty]
    if not parts:
        return pd.DataFrame()
    rows = pd.concat(parts, ignore_index=True)
    rows["step"] = rows["step"].astype("Int64").mask(rows["step"] == ANSWER)
    return rows.join(responses(tables)[[]], on="problem_id", how="inner").reset_index(drop=True)


def _formation(ranks: pd.DataFrame) -> pd.DataFrame:
    layers, rank = ranks.columns.to_numpy(float), ranks.to_numpy()
    found = {
        "layer_top1": _first(layers, _stays_under(rank, 1)),
        "layer_top10": _first(layers, _stays_under(rank, 10)),
        "first_top10": _first(layers, rank < 10),
    }
    return pd.DataFrame(found, index=ranks.index).astype("Int64").reset_index()


def _stays_under(rank: Float[np.ndarray, "row layer"], k: int) -> Bool[np.ndarray, "row layer"]:
    # A lens may skip layers. Those neither break a streak nor start one.
    leaves_later = np.logical_or.accumulate((rank >= k)[:, ::-1], axis=1)[:, ::-1]
    return (rank < k) & ~leaves_later


def _first(
    layers: Float[np.ndarray, " layer"], holds: Bool[np.ndarray, "row layer"]
) -> Float[np.ndarray, " row"]:
    return np.where(holds.any(axis=1), layers[holds.argmax(axis=1)], np.nan)
