"""Grids over a text's tokens: the logit lens, and one head's attention."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import pandas as pd
import plotly.graph_objects as go

from interp.charts.frames import LAYERS
from interp.charts.records import clipped
from interp.charts.theme import LAYOUT, MUTED, SEQUENTIAL, Axis, Spec, color_axis, label

#: The part of the text, such as "step 2", to which each position belongs.
Parts = Mapping[int, str]

# A larger picture could be neither read nor drawn quickly. `.data` always holds everything.
LENS_POSITIONS, PATTERN_QUERIES = 300, 1500
#: Beyond this many tokens, an axis of a pattern has room for the labels of only some.
_LABELLED = 56
#: Of many keys, one that never gets this weight is left to the sum of the others.
LEAST_WEIGHT = 0.05
_TOKENS_ACROSS, _LINE = 32, 14
_WHITE_SPACE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})


class _Side(NamedTuple):
    """An axis of a grid: its title, and by position or layer the labels and the parts."""

    title: str
    labels: Mapping[int, str]
    parts: Parts


def draw_lens(cells: pd.DataFrame, parts: Parts) -> go.Figure:
    """The top token by layer and position. A long text runs down the page, a short one across."""
    cells, title = _first(cells, "position", LENS_POSITIONS, "Token that is read, and its position")
    tokens = _Side(title, _token_labels(cells, "position", "token"), parts)
    layers = _Side(LAYERS, {layer: str(layer) for layer in cells["layer"].unique()}, {})
    x, y = (tokens, layers) if len(tokens.labels) <= _TOKENS_ACROSS else (layers, tokens)
    grids = cells.set_index(["layer", "position"]).unstack("position" if x is tokens else "layer")
    letters = min(max(100 // len(x.labels), 4), 9)
    heatmap = {
        "z": grids["probability"].to_numpy(),
        "text": grids["top"].map(_visible, letters=letters).to_numpy(),
        "texttemplate": "%{text}",
        "textfont": {"size": 10},
        "hovertext": grids["top"].map(_visible).to_numpy(),
        "hovertemplate": "%{x}, %{y}<br><b>%{hovertext}</b> %{z:.1%}<extra></extra>",
    }
    figure = _grid(heatmap, "Probability of the token shown", x, y, 6 * letters + 12, _LINE + 1)
    return figure.update_yaxes(autorange=True if x is tokens else "reversed")


def draw_pattern(cells: pd.DataFrame, query_parts: Parts, key_parts: Parts) -> go.Figure:
    """Weights by query and key. Of many keys it shows the most attended, and sums the others."""
    cells, query_title = _first(cells, "query", PATTERN_QUERIES, "Query")
    weights = cells.pivot(index="query", columns="key", values="weight")
    keys, key_title = _token_labels(cells, "key", "key_token"), "Key"
    if len(keys) > _LABELLED:
        peaks = weights.max().nlargest(max(_LABELLED - 1, len(weights)))
        shown = sorted(peaks.index[peaks >= min(LEAST_WEIGHT, peaks.iloc[9])])
        key_title = f"Key: the {len(shown)} most attended of {len(keys):,}"
        weights = weights[shown].assign(others=weights.drop(columns=shown).sum(axis=1))
        keys = {key: keys[key] for key in shown} | {-1: "all others"}
    x = _Side(key_title, keys, key_parts)
    y = _Side(query_title, _token_labels(cells, "query", "query_token"), query_parts)
    hover = "%{y} to %{x}<br><b>%{z:.1%}</b><extra></extra>"
    sizes = (_LINE * min(1, _LABELLED / len(side.labels)) for side in (x, y))
    heatmap = {"z": weights.to_numpy("float32"), "hovertemplate": hover}
    figure = _grid(heatmap, "Attention weight", x, y, *sizes).update_yaxes(autorange="reversed")
    # Most weights are small, so the colors change fastest there.
    return figure.update_coloraxes(colorscale=[(at**2, color) for at, color in SEQUENTIAL])


def _first(cells: pd.DataFrame, column: str, limit: int, title: str) -> tuple[pd.DataFrame, str]:
    """The cells of the first positions, and an axis title that says if there are more."""
    positions = cells[column].unique()
    note = f" (the first {limit:,} of {len(positions):,})" * (len(positions) > limit)
    return cells[cells[column].isin(positions[:limit])], title + note


def _visible(token: str, letters: int = 14) -> str:
    """A token as Plotly text, with a sign for each character that would show nothing."""
    signs = (c if c.isprintable() else ascii(c)[1:-1] for c in token.translate(_WHITE_SPACE))
    return label(clipped("".join(signs), letters))


def _token_labels(cells: pd.DataFrame, position: str, token: str) -> dict[int, str]:
    """By position, in order. The position in each label tells repeated tokens apart."""
    tokens = cells.groupby(position)[token].first()
    style = f"color:{MUTED};font-size:75%"
    return {p: f'{_visible(text)} <span style="{style}">{p}</span>' for p, text in tokens.items()}


def _grid(
    heatmap: Spec, measure: str, x: _Side, y: _Side, width: float, height: float
) -> go.Figure:
    """Cells are `width` by `height` pixels. Where labels do not all fit, zooming shows the rest."""
    scale = color_axis(Axis(measure, rate=True))
    scale["colorbar"] |= {"len": 220, "lenmode": "pixels", "y": 1, "yanchor": "top"}
    scale["colorbar"]["xpad"] = 36 if y.parts else 4
    top = 80 if x.parts and width <= _LINE else 24
    layout: Spec = {
        "template": {"layout": LAYOUT},
        "width": max(400, 200 + width * len(x.labels)),
        "height": max(360, 130 + top + height * len(y.labels)),
        "margin": {"l": 10, "r": 10, "b": 10, "t": top},
        "coloraxis": scale,
        "shapes": [],
        "annotations": [],
    }
    for along, side, size in (("x", x, width), ("y", y, height)):
        axis = {"title": {"text": side.title}, "type": "category", "tickfont": {"size": 11}}
        layout[f"{along}axis"] = axis | {"showgrid": False, "dtick": 1 if size >= _LINE else None}
        _mark_parts(layout, along, side, size)
    layout["xaxis"]["tickangle"] = 0 if x.title == LAYERS else -90
    labels = {"x": list(x.labels.values()), "y": list(y.labels.values())}
    return go.Figure(go.Heatmap(heatmap | labels, coloraxis="coloraxis", hoverongaps=False), layout)


def _mark_parts(layout: Spec, along: str, side: _Side, cell_size: float) -> None:
    """Rule off each run of cells that belong to one part, and name it at the plot's far side."""
    other = "y" if along == "x" else "x"
    on_axes = {f"{along}ref": along, f"{other}ref": "paper"}
    upright = {"yanchor": "bottom", "textangle": -90 * (cell_size <= _LINE)}
    style = {"showarrow": False, "font": {"size": 10}} | on_axes
    style |= upright if along == "x" else {"xanchor": "left"}
    end, last_named = -0.5, float("-inf")
    for part, cells in groupby(map(side.parts.get, side.labels)):
        start, end = end, end + len(list(cells))
        # The line break between two steps needs no rule of its own.
        if start > 0 and (part or end - start > 1):
            ends = {f"{along}0": start, f"{along}1": start, f"{other}0": 0, f"{other}1": 1}
            layout["shapes"].append(
                {"type": "line", "line": {"color": MUTED, "width": 1}, **on_axes, **ends}
            )
        if part and ((middle := (start + end) / 2) - last_named) * cell_size >= 10:
            layout["annotations"].append({"text": part, along: middle, other: 1, **style})
            last_named = middle
