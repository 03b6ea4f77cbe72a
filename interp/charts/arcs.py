"""Two graphs over the same steps, drawn back to back so that any difference breaks the symmetry."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.charts.theme import COLORS, INK, LAYOUT, MUTED, Spec, label

BLUE, RED = COLORS[:2]
#: By kind of edge: its side (-1 is the left), its words in the legend, and its line.
EDGES: dict[str, tuple[int, str, Spec]] = {
    "true": (-1, "should read", {"color": MUTED, "width": 1.5}),
    "missed": (-1, "failed to read", {"color": RED, "width": 2.5, "dash": "5px,4px"}),
    "attributed": (1, "attribution", {"color": "rgba(0, 158, 115, 0.3)", "width": 9}),
    "possible": (1, "may have read", {"color": MUTED, "width": 1.5, "dash": "2px,3px"}),
    "used": (1, "read", {"color": BLUE, "width": 1.8}),
    "wrong": (1, "read in error", {"color": RED, "width": 3}),
}
#: By kind of node: its side, the colors of its fill, border and text, and its words in the legend.
_NODES = {
    "live": (-1, "#EEF0F3", "#EEF0F3", INK, None),
    "dead": (-1, "white", "#C5CCD3", MUTED, "dead step"),
    "right": (1, "#E6F1F8", "#E6F1F8", "#005A8D", "right value"),
    "written": (1, "#EEF0F3", "#EEF0F3", INK, None),
    "inherited": (1, "#FDEEE2", "#FDEEE2", "#B34A00", "wrong value"),
    "error": (1, "#B34A00", "#B34A00", "white", "new error"),
    "missing": (1, "white", RED, "#B34A00", "not written"),
}
_INNER, _OUTER, _ROW = 0.05, 0.42, 34


def back_to_back(rows: pd.DataFrame, left: str, right: str) -> go.Figure:
    """`rows` are nodes, with a `label`, and edges, with a `source` and a `weight` from 0 to 1.

    Each has a `kind` and a `step`, which is missing for the answer. A node's `note` is a call-out.
    An edge from the source 0 starts at a part of the prompt, which its `label` names.
    """
    nodes, edges = rows[rows["source"].isna()], rows[rows["source"].notna()]
    last = int(rows["step"].max()) + 1
    nodes, edges = (part.fillna({"step": last}) for part in (nodes, edges))
    given = sorted(edges.loc[edges["source"] == 0, "label"].unique())
    places = {name: place + 1 - len(given) for place, name in enumerate(given)}
    edges["source"] = edges["source"].mask(edges["source"] == 0, edges["label"].map(places))
    prompt = [
        {"kind": kind, "step": place, "label": name, "note": None}
        for name, place in places.items()
        for kind in ("live", "written")
    ]
    longest = (edges["step"] - edges["source"]).abs().max()
    data = []
    for kind, (_, name, _) in EDGES.items():
        for place, edge in enumerate(edges[edges["kind"] == kind].to_dict("records")):
            data.append(_arc(edge, longest) | {"name": name, "showlegend": place == 0})
    for kind in nodes["kind"].unique():
        _, fill, border, _, words = _NODES[kind]
        box = {"symbol": "square", "size": 12, "color": fill, "line": {"color": border, "width": 1}}
        data += [{"x": [None], "mode": "markers", "marker": box, "name": words}] * bool(words)
    parts = [part for node in [*prompt, *nodes.to_dict("records")] for part in _node(node)]
    texts = [
        _text(-_INNER, -len(given), f"<b>{left}</b>", INK) | {"xanchor": "right"},
        _text(_INNER, -len(given), f"<b>{right}</b>", INK) | {"xanchor": "left"},
    ]
    texts += [_text(0, step, str(step), MUTED) for step in range(1, last)]
    layout = {
        "template": {"layout": LAYOUT},
        "height": _ROW * (last + 1 + len(given)) + 70,
        "margin": {"l": 10, "r": 10, "t": 44, "b": 10},
        "xaxis": {"visible": False, "range": [-1, 1]},
        "yaxis": {"visible": False, "range": [last + 0.6, -0.5 - len(given)]},
        "legend": {"x": 0.5, "xanchor": "center"},
        "showlegend": True,
        "shapes": [part for part in parts if "text" not in part],
        "annotations": texts + [part for part in parts if "text" in part],
    }
    return go.Figure(data, layout)


def _arc(edge: Mapping[Any, Any], longest: int) -> Spec:
    side, _, line = EDGES[edge["kind"]]
    start, end = edge["source"] + 0.12, edge["step"] - 0.12
    # A model that writes steps out of order can read a later one.
    reach = 0.42 * (abs(edge["step"] - edge["source"]) / max(longest, 4)) ** 0.7
    turn = np.linspace(0, np.pi, 41)
    # A band has a width for its weight, and no arrowhead.
    head = 0 if edge["kind"] == "attributed" else 8 + line["width"]
    return {
        "type": "scatter",
        "x": (side * (_OUTER + 0.003 + reach * np.sin(turn))).round(4).tolist(),
        "y": (start + (end - start) * (1 - np.cos(turn)) / 2).round(4).tolist(),
        "mode": "lines+markers" if head else "lines",
        "line": line | {"width": line["width"] * edge["weight"]},
        "marker": {
            "symbol": "arrow-left" if side > 0 else "arrow-right",
            "size": [0] * (len(turn) - 1) + [head],
            "color": line["color"],
            "opacity": 1,
            "line": {"width": 0},
        },
        "hoverinfo": "skip",
    }


def _node(node: Mapping[Any, Any]) -> Iterator[Spec]:
    side, fill, border, ink, _ = _NODES[node["kind"]]
    step = node["step"]
    line = {"color": border, "width": 1, "dash": "3px,3px" if fill == "white" else "solid"}
    yield _box(side * _INNER, side * _OUTER, step, 0.36, fill) | {"line": line}
    yield _text(side * (_INNER + _OUTER) / 2, step, label(node["label"]), ink)
    if pd.notna(node["note"]):
        yield _box(-1, 1, step, 0.5, "rgba(213, 94, 0, 0.08)") | {"layer": "below"}
        yield _text(0.99, step, f"<b>{label(node['note'])}</b>", RED) | {"xanchor": "right"}


def _box(x0: float, x1: float, y: float, half: float, fill: str) -> Spec:
    corners = {"x0": x0, "x1": x1, "y0": y - half, "y1": y + half}
    return {"type": "rect", **corners, "fillcolor": fill, "line": {"width": 0}}


def _text(x: float, y: float, text: str, color: str) -> Spec:
    return {"x": x, "y": y, "text": text, "showarrow": False, "font": {"color": color, "size": 13}}
