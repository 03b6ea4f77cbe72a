"""Which internal signals go with necessity and with under-execution."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.report.figures.chart import Chart, RunChart
from interp.report.figures.frames import stack, words
from interp.report.theme import Axis, dots
from interp.stats.tables import Tables


def not_estimable(tables: Tables) -> list[dict[Any, Any]]:
    """The signals that have no estimate for an outcome, grouped by the reason."""
    if "associations" not in tables:
        return []
    rows = tables.read("associations", ["outcome", "reason", "signal"]).dropna()
    signals = rows.groupby(["outcome", "reason"], sort=False)["signal"].unique()
    return signals.reset_index().to_dict("records")


def _numbers(tables: Tables) -> pd.DataFrame:
    rows = tables.read("associations")
    rows = rows.assign(signal=words(rows["signal"]), outcome=words(rows["outcome"]))
    keys = ["outcome", "level", "signal", "layer", "head", "n", "q"]
    raw = rows[[*keys, "estimate", "low", "high"]]
    beyond = rows[[*keys, "adjusted", "adjusted_low", "adjusted_high"]].set_axis(
        raw.columns, axis=1
    )
    parts = {"raw": raw.drop(columns="q"), "beyond the baseline": beyond}
    return stack({k: part.dropna(subset=["estimate"]) for k, part in parts.items()}, "association")


def _draw(numbers: pd.DataFrame) -> go.Figure:
    axis = Axis("Rank correlation", reference=0)
    return dots(numbers, "signal", "Signal", axis, "association", "outcome", controls=("raw",))


FIGURES: list[RunChart] = [
    Chart(
        "associations",
        "associations",
        "Signals against outcomes",
        "Late steps are both more needed and more attended, so a raw association can be position "
        "alone. Read the one beyond a baseline of position, length, look-back and span size.",
        ("associations",),
        _numbers,
        _draw,
    )
]
