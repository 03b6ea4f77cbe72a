"""The four kinds of plot: lines, bars, dots and heatmaps.

Each takes a tidy frame with `estimate` and, where known, `low`, `high`, `n` and a `note`. `color`
names the column that separates series, and `panel` the one that separates side-by-side plots; both
keep the frame's order. A mark's `customdata` is the index of its row, which is how a click in the
report finds the problems behind it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from interp.charts.theme import COLORS, INK, LAYOUT, MUTED, SYMBOLS, Axis, Spec, color_axis, label
from interp.stats.intervals import MIN_PROBLEMS
from interp.stats.wording import TOO_FEW

#: In a frame's `attrs`: all the runs of a comparison, so that each has one color in every figure.
RUNS = "runs"
_NAMED_HEADS = 4


def lines(
    frame: pd.DataFrame,
    x: str,
    x_title: str,
    y: Axis | Mapping[str, Axis],
    color: str | None = None,
    panel: str | None = None,
    controls: tuple[str, ...] = (),
) -> go.Figure:
    """Lines with intervals. `y` may give each panel its own axis; `controls` are grey."""
    # With few positions, bands would overlap into mud, so the series step aside for whiskers.
    few = frame[x].nunique() <= 10

    def traces(rows: pd.DataFrame, shade: str, index: int) -> Iterator[Spec]:
        rows = rows.sort_values(x)
        # Controls share one grey, so their dashes tell them apart.
        dash = ("dashdot", "dot", "dash")[index % 3] if shade == MUTED else "solid"
        known = rows.dropna(subset=["low", "high"]) if "low" in rows else rows[:0]
        if len(known) > 1 and not few and known["estimate"].any():
            # Over a flat zero, a band would be a slab that says only how few cases there are.
            varies = known["estimate"].abs().rolling(3, center=True, min_periods=1).max() > 0
            low, high = (known[end].where(varies, 0) for end in ("low", "high"))
            yield {
                "type": "scatter",
                "x": _list(known[x]) + _list(known[x])[::-1],
                "y": _list(high) + _list(low)[::-1],
                "mode": "none",
                "fill": "toself",
                "fillcolor": f"rgba{(*hex_to_rgb(shade), 0.16)}",
                "hoverinfo": "skip",
                "showlegend": False,
            }
        yield {
            "type": "scatter",
            "x": _list(rows[x]),
            "y": _list(rows["estimate"]),
            "mode": "lines+markers",
            "line": {"color": shade, "width": 2, "dash": dash},
            "marker": {"size": 7 if len(rows) < 20 else 4, "symbol": SYMBOLS[index % len(SYMBOLS)]},
            "error_y": _whiskers(rows, shade) if few or len(known) == 1 else None,
            **_marks(rows, index, {x: x_title}, y, panel),
        }

    options: Spec = {"scattermode": "group", "scattergap": 0.8} if few else {}
    return _plot(frame, traces, _positions(frame[x], x_title), y, color, panel, controls, **options)


def bars(
    frame: pd.DataFrame,
    x: str,
    x_title: str,
    y: Axis | Mapping[str, Axis],
    color: str | None = None,
    panel: str | None = None,
    controls: tuple[str, ...] = (),
) -> go.Figure:
    """Grouped bars with interval whiskers, over the categories in `x`."""

    def traces(rows: pd.DataFrame, shade: str, index: int) -> Iterator[Spec]:
        yield {
            "type": "bar",
            "x": [label(value) for value in rows[x]],
            "y": _list(rows["estimate"]),
            "marker": {"color": shade, "opacity": 0.85, "line": {"color": shade, "width": 1.5}},
            "error_y": _whiskers(rows, INK),
            **_marks(rows, index, {x: x_title}, y, panel),
        }

    axis = {"title": {"text": x_title}, "type": "category"}
    return _plot(frame, traces, axis, y, color, panel, controls, bargap=0.55, bargroupgap=0.08)


def dots(
    frame: pd.DataFrame,
    y: str,
    y_title: str,
    x: Axis | Mapping[str, Axis],
    color: str | None = None,
    panel: str | None = None,
    controls: tuple[str, ...] = (),
) -> go.Figure:
    """A row for each category in `y`, with an interval and a dot, open where `hollow` is true."""

    def traces(rows: pd.DataFrame, shade: str, index: int) -> Iterator[Spec]:
        symbol = SYMBOLS[index % len(SYMBOLS)]
        symbols = [symbol + "-open" * hollow for hollow in rows.get("hollow", [])] or symbol
        yield {
            "type": "scatter",
            "orientation": "h",
            "x": _list(rows["estimate"]),
            "y": [label(value) for value in rows[y]],
            "mode": "markers",
            "cliponaxis": False,
            "marker": {"color": shade, "size": 8, "symbol": symbols},
            "error_x": _whiskers(rows, shade),
            **_marks(rows, index, {y: y_title}, x, panel),
        }

    names = [label(value) for value in frame[y].unique()]
    axis = {
        "title": {"text": y_title},
        "type": "category",
        "categoryarray": names,
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
    }
    series = frame.groupby(y)[color].nunique().max() if color else 1
    height = 30 + len(names) * (16 + 6 * series)
    options = {"scattermode": "group" if series > 1 else "overlay", "scattergap": 0.45}
    return _plot(frame, traces, axis, x, color, panel, controls, "x", height, **options)


def heatmaps(
    frame: pd.DataFrame,
    x: str,
    x_title: str,
    y: str,
    y_title: str,
    z: Axis,
    panel: str | None = None,
) -> go.Figure:
    """Heatmaps on one scale, which diverges from `z.reference` if set. Intervals show on hover."""

    def traces(rows: pd.DataFrame, shade: str, index: int) -> Iterator[Spec]:
        rows = rows.assign(hover=_hover(rows, {x: x_title, y: y_title}, z), row=rows.index)
        grid = rows.pivot(index=y, columns=x, values=["estimate", "hover", "row"])
        cells = grid.astype(object).where(grid.notna(), None)
        yield {
            "type": "heatmap",
            "x": _ticks(cells["estimate"].columns),
            "y": _ticks(cells.index),
            "z": cells["estimate"].to_numpy().tolist(),
            "hovertext": cells["hover"].to_numpy().tolist(),
            "hoverongaps": False,
            "coloraxis": "coloraxis",
            "customdata": cells["row"].to_numpy().tolist(),
        }

    across, scale = _positions(frame[x], x_title), color_axis(z)
    figure = _plot(frame, traces, across, Axis(y_title), None, panel, (), "y", 340, coloraxis=scale)
    for place, (_, rows) in enumerate(_groups(frame, panel) if {x, y} == {"layer", "head"} else ()):
        excess = (rows["estimate"] - rows["estimate"].median()).astype(float)
        top = rows.loc[excess[excess > excess.max() / 4].nlargest(_NAMED_HEADS).index]
        for turn, row in enumerate(top.sort_values(y).to_dict("records")):
            # The names fan out toward the middle, since top heads are often neighbours.
            arrow = {"ax": 34 if row[x] < frame[x].median() else -34, "ay": 22 - 15 * turn}
            where = {"x": row[x], "y": row[y], "xref": f"x{place + 1}", "yref": f"y{place + 1}"}
            name = f"{row['layer']}.{row['head']}"
            figure.add_annotation(text=name, bgcolor="white", arrowcolor=MUTED, **where, **arrow)
    ticks = _positions(frame[y], y_title)
    return figure.update_yaxes(showgrid=False, tickvals=ticks.get("tickvals"))


def _plot(
    frame: pd.DataFrame,
    traces: Callable[[pd.DataFrame, str, int], Iterator[Spec]],
    positions: Spec,
    values: Axis | Mapping[str, Axis],
    color: str | None,
    panel: str | None,
    controls: tuple[str, ...],
    along: str = "y",
    height: int = 280,
    **options: Any,
) -> go.Figure:
    """Lay out the panels and series. Values run `along` one axis, and positions along the other."""
    series = _list(frame[color].drop_duplicates()) if color else [None]
    runs, colored = frame.attrs.get(RUNS, []), [name for name in series if name not in controls]
    # A run's name may have a remark after it, in brackets.
    named = {name: name if name in runs else str(name).rpartition(" (")[0] for name in series}
    turns = {name: runs.index(run) for name, run in named.items() if run in runs}
    shades = {name: COLORS[turns.get(name, n) % len(COLORS)] for n, name in enumerate(colored)}
    panels = list(_groups(frame, panel))
    per_row = 4 if len(panels) > 6 else 3 if len(panels) != 4 else 4 if along == "x" else 2
    columns = max(1, min(len(panels), per_row))
    rows = max(1, math.ceil(len(panels) / columns))
    shared = isinstance(values, Axis)
    layout: Spec = {
        "template": {"layout": LAYOUT},
        # This lets a page recolor the figure, and stack its panels.
        "meta": {"themed": True},
        "height": rows * (height + 50) + 30,
        "margin": {"l": 10, "r": 20, "b": 10, "t": 14 + 30 * bool(color) + 22 * bool(panel)},
        "showlegend": bool(color),
        "grid": {"rows": rows, "columns": columns, "pattern": "independent"},
        "annotations": [],
        "shapes": [],
    }
    layout["grid"] |= {
        "xgap": 0.1 if shared else 0.06 * columns if along == "x" else 0.08 * columns,
        "ygap": 90 / (height + 70),
    }
    data, listed = [], set()
    for place, (title, part) in enumerate(panels):
        suffix = str(place + 1) if place else ""
        axis = values if isinstance(values, Axis) else values[title]
        axes = {"x": dict(positions), "y": dict(positions), along: _values(axis)}
        if place and shared:
            axes[along]["matches"] = along
        if place % columns and (shared or along == "x"):
            axes["y"] |= {"title": None, "showticklabels": False}
        layout |= {f"xaxis{suffix}": axes["x"], f"yaxis{suffix}": axes["y"]}
        if panel:
            layout["annotations"].append(_heading(title, suffix))
        if axis.reference is not None:
            layout["shapes"].append(_rule(axis.reference, along, suffix))
        for name, group in _groups(part, color):
            for trace in traces(
                group, shades.get(name, MUTED), turns.get(name, series.index(name))
            ):
                if "customdata" in trace:
                    trace |= {"hoverinfo": "text+name" if color else "text"}
                    trace |= {"showlegend": bool(color) and name not in listed}
                    listed.add(name)
                text = _legend(color, name)
                trace |= {"name": text, "legendgroup": text}
                data.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
    return go.Figure(data, layout | options)


def _groups(frame: pd.DataFrame, column: str | None) -> Iterator[tuple[Any, pd.DataFrame]]:
    if column is None:
        yield None, frame
    else:
        for value in _list(frame[column].drop_duplicates()):
            yield value, frame[frame[column].isna() if value is None else frame[column] == value]


def _legend(column: str | None, value: object) -> str:
    if column is None:
        return ""
    return label(value if isinstance(value, str) else f"{column.replace('_', '-')} {value}")


def _positions(values: pd.Series, title: str) -> Spec:
    """An axis that never shows a step 1.5."""
    if not pd.api.types.is_numeric_dtype(values):
        return {"title": {"text": title}, "type": "category"}
    distinct = sorted(values.dropna().unique().tolist())
    few = len(distinct) <= 12 and pd.api.types.is_integer_dtype(values)
    return {"title": {"text": title}, "tickvals": distinct if few else None}


def _values(axis: Axis) -> Spec:
    spec: Spec = {"title": {"text": axis.title}, "showgrid": True, "showline": False}
    spec["rangemode"] = "tozero" if axis.from_zero else "normal"
    spec["range"] = [-0.03, 1.03] if axis.rate and axis.reference != 0 else None
    return spec | {"tickformat": ".0%" if axis.rate else None}


def _heading(title: object, suffix: str) -> Spec:
    place = {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "x": 0, "y": 1}
    anchors = {"xanchor": "left", "yanchor": "bottom", "showarrow": False}
    return {"text": f"<b>{label(title)}</b>", **place, **anchors}


def _rule(value: float, along: str, suffix: str) -> Spec:
    other = "x" if along == "y" else "y"
    return {
        "type": "line",
        "line": {"color": MUTED, "width": 1, "dash": "dash"},
        **{f"{along}ref": f"{along}{suffix}", f"{along}0": value, f"{along}1": value},
        **{f"{other}ref": f"{other}{suffix} domain", f"{other}0": 0, f"{other}1": 1},
    }


def _whiskers(rows: pd.DataFrame, shade: str) -> Spec | None:
    if "low" not in rows:
        return None
    above, below = rows["high"] - rows["estimate"], rows["estimate"] - rows["low"]
    style = {"color": shade, "thickness": 1.2, "width": 0}
    return {"array": _list(above), "arrayminus": _list(below), **style}


def _marks(
    rows: pd.DataFrame,
    index: int,
    keys: Mapping[str, str],
    values: Axis | Mapping[str, Axis],
    panel: str | None,
) -> Spec:
    axis = values if isinstance(values, Axis) else values[rows[panel].iloc[0]]
    hover = _hover(rows, keys, axis)
    return {"offsetgroup": str(index), "hovertext": hover, "customdata": rows.index.tolist()}


def _hover(rows: pd.DataFrame, keys: Mapping[str, str], axis: Axis) -> list[str]:
    """A mark's place, by the titles of the columns `keys`, and its value as the axis has it."""

    def amount(value: float) -> str:
        return _short(100 * value) + "%" if axis.rate else _short(value)

    def text(row: Mapping[Any, Any]) -> str:
        place = (f"{title.partition(' (')[0]}: {_short(row[key])}" for key, title in keys.items())
        value = f"<b>{amount(row['estimate'])}</b>" if pd.notna(row["estimate"]) else "missing"
        if pd.notna(row.get("low")) and pd.notna(row.get("high")):
            value += f" ({amount(row['low'])} to {amount(row['high'])})"
        elif pd.notna(row.get("problems")) and row["problems"] < MIN_PROBLEMS:
            value += f" ({TOO_FEW})"
        if pd.notna(row.get("n")):
            value += f", n = {row['n']:,.0f}"
        notes = [label(row["note"])] if pd.notna(row.get("note")) and row["note"] else []
        return "<br>".join([", ".join(place), f"{axis.title}: {value}", *notes])

    return [text(row) for row in rows.to_dict("records")]


def _short(value: object) -> str:
    """A number has three digits, and what rounding left of a 0 is 0."""
    if not isinstance(value, float):
        return label(value)
    return format(round(value, 4), "z.3g" if abs(value) < 100 else "z,.0f")


def _ticks(index: pd.Index) -> list[Any]:
    return [label(value) if isinstance(value, str) else value for value in index.tolist()]


def _list(values: pd.Series) -> list[Any]:
    return [None if pd.isna(value) else value for value in values.tolist()]
