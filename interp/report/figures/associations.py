"""Which internal signals go with necessity and with under-execution."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.charts.chart import Chart, RunChart
from interp.charts.frames import stack, words
from interp.charts.theme import Axis, dots
from interp.stats.tables import Tables

NECESSITY = {
    "necessary": "Deleted",
    "delete_score": "Deleted, graded",
    "edit_changed": "Edited",
    "edit_score": "Edited, graded",
}
STOPPING = {"under_execution": "The response under-executes", "stops_here": "It stops at this step"}


def not_estimable(tables: Tables) -> list[dict[Any, Any]]:
    """The signals that have no estimate for an outcome, grouped by the reason."""
    if "associations" not in tables:
        return []
    rows = tables.read("associations", ["outcome", "reason", "signal"]).dropna()
    rows = rows.replace({"outcome": NECESSITY | STOPPING})
    signals = rows.groupby(["outcome", "reason"], sort=False)["signal"].unique()
    return signals.reset_index().to_dict("records")


def _numbers(tables: Tables, outcomes: Mapping[str, str]) -> pd.DataFrame:
    rows = tables.read("associations", outcome=outcomes)
    rows = rows.assign(
        signal=words(rows["signal"]),
        outcome=rows["outcome"].map(outcomes),
        note=[_note(row) for row in rows.to_dict("records")],
    ).sort_values(
        "outcome", key=lambda names: names.map(list(outcomes.values()).index), kind="stable"
    )
    keys = ["outcome", "signal", "layer", "head", "n", "q", "note"]
    raw = rows[[*keys, "estimate", "low", "high"]]
    beyond = rows[[*keys, "adjusted", "adjusted_low", "adjusted_high"]].set_axis(
        raw.columns, axis=1
    )
    parts = {"raw": raw.assign(q=float("nan")), "beyond the baseline": beyond}
    return stack({k: part.dropna(subset=["estimate"]) for k, part in parts.items()}, "association")


def _note(row: Mapping[Any, Any]) -> str:
    forms = {"layer": "layer {}", "head": "head {}", "q": "beyond the baseline, q = {:.2g}"}
    return ", ".join(form.format(row[key]) for key, form in forms.items() if pd.notna(row[key]))


def _draw(numbers: pd.DataFrame) -> go.Figure:
    axis = Axis("Rank correlation", reference=0)
    numbers = numbers.assign(hollow=~(numbers["q"] < 0.05))
    return dots(numbers, "signal", "Signal", axis, "association", "outcome", controls=("raw",))


FIGURES: list[RunChart] = [
    Chart(
        "necessity_associations",
        "associations",
        "Which signals go with necessity",
        "Late steps are both more needed and more attended, so read the squares, which go beyond "
        "position, length, look-back and span size, and are filled if they survive correction for "
        "the number tried (q < 0.05). Early, middle and late are thirds of the layers; best is one "
        "layer or head, chosen on other problems.",
        ("associations",),
        lambda tables: _numbers(tables, NECESSITY),
        _draw,
    ),
    Chart(
        "stopping_associations",
        "associations",
        "Which signals go with under-execution",
        "Long procedures are both harder and more diffuse, which the baseline removes. Among this "
        "many intervals a few miss zero by chance, so trust only filled squares (q < 0.05).",
        ("associations",),
        lambda tables: _numbers(tables, STOPPING),
        _draw,
    ),
]
