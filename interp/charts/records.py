"""Rows of tables as plain values, which a page's scripts can read."""

from typing import Any

import pandas as pd

from interp.stats.tables import Row


def records(rows: pd.DataFrame) -> list[Row]:
    """Plain rows, without their missing values."""
    columns = [plain(rows[name]) for name in rows]
    return [
        {name: value for name, value in zip(rows.columns, values, strict=True) if value is not None}
        for values in zip(*columns, strict=True)
    ]


def plain(values: pd.Series) -> list[Any]:
    """Values that JSON can hold, with floats at the precision that the page shows."""
    if pd.api.types.is_float_dtype(values):
        values = values.astype(float).round(4).where(values.abs() < float("inf"))
    items = values.astype(object).where(values.notna(), None).tolist()
    if values.dtype == object:
        return [item.tolist() if hasattr(item, "tolist") else item for item in items]
    return items


def clipped(text: str, limit: int) -> str:
    return text[:limit] + "…" * (len(text) > limit)
