"""Tables with a row per layer, turned a piece at a time into frames with a column per layer."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from interp.stats.tables import Tables

# Stands for the null `step` of the real answer position, so that steps can index a frame.
ANSWER = -1


def by_layer(
    tables: Tables,
    name: str,
    value: str,
    rows: Sequence[str] = ("problem_id", "step"),
    columns: Sequence[str] = ("layer",),
    how: Literal["mean", "sum"] = "mean",
    **where: Collection[Any],
) -> pd.DataFrame:
    """`value` indexed by `rows`, with a column per layer. Empty if nothing was measured.

    Only the result is ever held, so a table may be much larger than memory.
    """
    if name not in tables:
        return pd.DataFrame()
    sums, counts = [], []
    for chunk in tables.chunks(name, [*rows, *columns, value], **where):
        if "step" in rows:
            chunk["step"] = chunk["step"].astype("Int64").fillna(ANSWER)
        if (chunk := chunk.dropna()).empty:
            continue
        whole = {key: int for key in (*rows, *columns) if chunk[key].dtype == "Int64"}
        groups = chunk.astype(whole | {value: np.float32}).groupby([*rows, *columns])[value]
        sums.append(groups.sum().unstack(list(columns)))
        counts.append(groups.size().astype(np.float32).unstack(list(columns)))
    if not sums:
        return pd.DataFrame()
    total = _add(sums, rows)
    return (total if how == "sum" else total / _add(counts, rows)).sort_index(axis=1)


def bands(layers: Iterable[int]) -> dict[str, list[int]]:
    """The first third of the blocks, the last third, and those between. Empty bands are absent."""
    blocks = sorted({layer for layer in layers if layer >= 0})
    third = max(1, len(blocks) // 3)
    parts = {"early": blocks[:-1][:third], "middle": blocks[third:-third], "late": blocks[-third:]}
    return {name: part for name, part in parts.items() if part}


def band_means(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Each row's mean over the columns of each band."""
    layers = frame.columns.get_level_values("layer")
    return {
        name: frame.loc[:, layers.isin(band)].mean(axis=1) for name, band in bands(layers).items()
    }


def _add(parts: list[pd.DataFrame], rows: Sequence[str]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=list(rows)).sum(min_count=1)
