"""Grids over a text's tokens: the logit lens, and one head's attention."""

from collections.abc import Mapping
from itertools import groupby

import pandas as pd
import plotly.graph_objects as go

from interp.charts.frames import LAYERS
from interp.charts.records import clipped
from interp.charts.theme import LAYOUT, MUTED, Axis, Spec, color_axis, label

#: The part of the text, such as "step 2", to which each position belongs.
Parts = Mapping[int, str]

# A longer picture could be neither read nor drawn quickly. `.data` always holds everything.
POSITIONS_SHOWN, KEYS_SHOWN = 300, 60
#: Where not all keys fit, one that never gets this weight is left to the sum of the others.
LEAST_WEIGHT = 0.02
_TOKENS_ACROSS = 24
_WHITE_SPACE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})


def draw_lens(cells: pd.DataFrame, parts: Parts) -> go.Figure:
    """The top token by layer and position. A long text runs down the page, a short one across."""
    positions = cells["position"].unique()
    cells = cells[cells["position"].isin(positions[:POSITIONS_SHOWN])]
    tops = cells["top"].map({top: _visible(top, 6) for top in cells["top"].unique()})
    hovers = cells["top"].map({top: _visible(top) for top in cells["top"].unique()})
    grids = cells.assign(top=tops, hover=hovers).set_index(["layer", "position"])
    is_across = len(positions) <= _TOKENS_ACROSS
    grids = grids.unstack("position" if is_across else "layer")
    heatmap = {
        "z": grids["probability"].to_numpy(),
        "text": grids["top"].to_numpy(),
        "texttemplate": "%{text}",
        "hovertext": grids["hover"].to_numpy(),
        "hovertemplate": "%{x}, %{y}<br><b>%{hovertext}</b> %{z:.1%}<extra></extra>",
    }
    tokens = _token_labels(cells, "position", "token")
    token_axis = (_counted("Token that is read, and its position", len(positions)), tokens)
    layer_axis = (LAYERS, {layer: str(layer) for layer in cells["layer"].unique()})
    x, y = (token_axis, layer_axis) if is_across else (layer_axis, token_axis)
    figure = _grid(heatmap, "Probability of the next token shown", x, y, 36, 16)
    _mark_parts(figure, "x" if is_across else "y", [parts.get(position) for position in tokens])
    return figure.update_yaxes(autorange=True if is_across else "reversed")


def draw_pattern(cells: pd.DataFrame, query_parts: Parts, key_parts: Parts) -> go.Figure:
    """Weights by query and key. Of many keys it shows the most attended, and sums the others."""
    count = cells["query"].nunique()
    cells = cells[cells["query"].isin(cells["query"].unique()[:POSITIONS_SHOWN])]
    weights = cells.pivot(index="query", columns="key", values="weight")
    keys, key_title = _token_labels(cells, "key", "key_token"), "Key"
    if len(keys) > KEYS_SHOWN:
        peaks = weights.max().nlargest(KEYS_SHOWN)
        shown = sorted(peaks.index[peaks >= min(LEAST_WEIGHT, peaks.iloc[9])])
        key_title = f"Key: the {len(shown)} most attended of {len(keys):,}"
        weights = weights[shown].assign(others=weights.drop(columns=shown).sum(axis=1))
        keys = {key: keys[key] for key in shown} | {-1: "all others"}
    queries = _token_labels(cells, "query", "query_token")
    heatmap = {
        "z": weights.to_numpy(),
        "hovertemplate": "%{y} to %{x}<br><b>%{z:.1%}</b><extra></extra>",
    }
    x, y = (key_title, keys), (_counted("Query", count), queries)
    figure = _grid(heatmap, "Attention weight", x, y, 14, 14)
    _mark_parts(figure, "x", [key_parts.get(key) for key in keys])
    _mark_parts(figure, "y", [query_parts.get(query) for query in queries])
    return figure.update_yaxes(autorange="reversed")


def _visible(token: str, limit: int = 14) -> str:
    """A token as Plotly text, with a sign for each character that would show nothing."""
    signs = (c if c.isprintable() else ascii(c)[1:-1] for c in token.translate(_WHITE_SPACE))
    return label(clipped("".join(signs), limit))


def _token_labels(cells: pd.DataFrame, position: str, token: str) -> dict[int, str]:
    """By position, in order. The position in each label tells repeated tokens apart."""
    tokens = cells.groupby(position)[token].first()
    style = f"color:{MUTED};font-size:75%"
    return {p: f'{_visible(text)} <span style="{style}">{p}</span>' for p, text in tokens.items()}


def _counted(title: str, count: int) -> str:
    return title + f" (the first {POSITIONS_SHOWN} of {count:,})" * (count > POSITIONS_SHOWN)


def _grid(
    heatmap: Spec,
    measure: str,
    x: tuple[str, Mapping[int, str]],
    y: tuple[str, Mapping[int, str]],
    cell_width: int,
    cell_height: int,
) -> go.Figure:
    """Each axis is a title and its labels, all of which are shown."""
    style = {"type": "category", "dtick": 1, "showgrid": False, "tickfont": {"size": 11}}
    scale = color_axis(Axis(measure, rate=True))
    scale["colorbar"] |= {"len": 240, "lenmode": "pixels", "y": 1, "yanchor": "top", "xpad": 30}
    layout = {
        "template": {"layout": LAYOUT},
        "width": max(400, 230 + cell_width * len(x[1])),
        "height": max(380, 200 + cell_height * len(y[1])),
        "margin": {"l": 10, "r": 10, "b": 10, "t": 10},
        "xaxis": style | {"title": {"text": x[0]}, "tickangle": 0 if x[0] == LAYERS else -90},
        "yaxis": style | {"title": {"text": y[0]}},
        "coloraxis": scale,
    }
    labels = {"x": list(x[1].values()), "y": list(y[1].values())}
    return go.Figure(go.Heatmap(heatmap | labels, coloraxis="coloraxis", hoverongaps=False), layout)


def _mark_parts(figure: go.Figure, along: str, parts: list[str | None]) -> None:
    """Rule off each run of cells that belong to one part, and name it at the plot's far side."""
    other = "y" if along == "x" else "x"
    on_axes = {f"{along}ref": along, f"{other}ref": "paper"}
    anchor = {"yanchor": "bottom"} if along == "x" else {"xanchor": "left"}
    rules, names, start = [], [], -0.5
    for part, cells in groupby(parts):
        end = start + len(list(cells))
        if start > 0:
            ends = {f"{along}0": start, f"{along}1": start, f"{other}0": 0, f"{other}1": 1}
            rules.append({"type": "line", "line": {"color": MUTED, "width": 1}} | on_axes | ends)
        if part:
            place = {along: (start + end) / 2, other: 1, "showarrow": False, "font": {"size": 10}}
            names.append({"text": part} | place | on_axes | anchor)
        start = end
    layout = figure.layout
    layout.update(shapes=[*layout.shapes, *rules], annotations=[*layout.annotations, *names])
