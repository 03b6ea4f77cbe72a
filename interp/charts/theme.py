"""One color-blind-safe look for every figure: its colors, axes, labels and title."""

import html
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

Spec = dict[str, Any]

# Okabe and Ito's palette, with the yellow darkened to show on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#3B3B3B", "#8C7A00")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "x", "cross")
INK, MUTED, GRID = "#1F2933", "#7B8794", "#EBEEF1"
SEQUENTIAL = ((0, "#F3F7FA"), (0.35, "#9CC7E4"), (0.7, "#1F7DB8"), (1, "#08304F"))
DIVERGING = ((0, "#8F3B00"), (0.25, "#EDA061"), (0.5, "#F7F7F7"), (0.75, "#6FB0D8"), (1, "#084A78"))
# What a page in the dark scheme puts in place of each color.
DARK = {
    "white": "#1B2129",
    INK: "#E4E9EF",
    "#52606D": "#A9B4C0",
    GRID: "#2B333D",
    "#C5CCD3": "#46515E",
    "#0072B2": "#4FA8E0",
    "#D55E00": "#F0883E",
    "#3B3B3B": "#C9CFD6",
    "#56B4E9": "#B3DFF7",
    "#F3F7FA": "#202A35",
    "#9CC7E4": "#1D5A85",
    "#1F7DB8": "#4FA3DA",
    "#08304F": "#DCEFFB",
    "#F7F7F7": "#2B333D",
    "#8F3B00": "#FFB27A",
    "#EDA061": "#A8571A",
    "#6FB0D8": "#24699A",
    "#084A78": "#A5D5F5",
}

_AXIS = {
    "gridcolor": GRID,
    "linecolor": "#C5CCD3",
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 12, "color": "#52606D"}},
}
LAYOUT: Spec = {
    "font": {"family": "Inter, Helvetica, Arial, sans-serif", "size": 12, "color": INK},
    "colorway": COLORS,
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "hoverlabel": {"bgcolor": "white", "namelength": -1, "font": {"color": INK}},
    "legend": {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
    "xaxis": {**_AXIS, "showgrid": False, "showline": True},
    "yaxis": _AXIS,
}


@dataclass(frozen=True)
class Axis:
    """An axis of values. A `rate` is in percent, and `reference` is marked with a line."""

    title: str
    rate: bool = False
    reference: float | None = None
    from_zero: bool = False


AUROC = Axis("AUROC on test problems", reference=0.5)


def label(value: object) -> str:
    """A value as Plotly text, which would otherwise be read as HTML or TeX."""
    return html.escape(str(value), quote=False).replace("$", "&#36;")


def titled(figure: go.Figure, title: str) -> go.Figure:
    """The figure as it stands alone, outside a report: its title above, and its legend below."""
    layout = figure.layout
    place = {"x": 0, "y": 1, "yanchor": "top", "pad": {"l": 8, "t": 8}}
    return figure.update_layout(
        title={"text": label(title), "font": {"size": 14}, **place},
        legend={"orientation": "h", "x": 0.01, "xanchor": "left", "y": 0, "yanchor": "bottom"}
        | {"xref": "container", "yref": "container"},
        margin={"t": max(40, (layout.margin.t or 30) + 28 * (not layout.showlegend))},
        height=(layout.height or 420) + 30,
    )


def color_axis(z: Axis) -> Spec:
    """A heatmap's colors, and their legend."""
    title = {"text": z.title, "side": "right", "font": {"size": 12}}
    bar = {"title": title, "thickness": 12, "outlinewidth": 0}
    scale: Spec = {"colorscale": SEQUENTIAL, "colorbar": bar}
    if z.reference is not None:
        scale |= {"colorscale": DIVERGING, "cmid": z.reference}
    if z.rate:
        scale |= {"cmin": 0, "cmax": 1, "colorbar": {**bar, "tickformat": ".0%"}}
    return scale
