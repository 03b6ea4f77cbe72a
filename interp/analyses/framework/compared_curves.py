"""Several runs' curves together: their paired difference, and the layer at which they part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework.curves import (
    PLACE,
    CurveSpec,
    NothingToShow,
    curve_rows,
    estimate_curve,
    overlaid,
    plotted_curve,
    value_axis,
)
from interp.charts.chart import Runs
from interp.charts.plotted import Plotted
from interp.charts.theme import MUTED, Axis, label
from interp.errors import InterpError, notify
from interp.stats.intervals import Unit, floats

# Differences below this share of the values' size are rounding.
_ROUNDING = 1e-4
_DIFFERENCE = Unit("difference")


@dataclass(frozen=True, eq=False, repr=False)
class ComparedCurves(Plotted):
    """A curve for each `run`."""

    #: For each run that pairs with the first: the first layer at which it differs, or None.
    parts_at: Mapping[str, int | None]
    _difference: Plotted | None

    def difference(self) -> Plotted:
        """Each run minus the first, step by step on the same text, with intervals by problem."""
        if self._difference is None:
            raise InterpError(
                "A paired difference needs models of one depth that read the same text. "
                "interp.sweep gives them one."
            )
        return self._difference

    def figure(self) -> go.Figure:
        figure = super().figure()
        for layer in set(self.parts_at.values()) - {None} if "depth" not in self.data else ():
            line = {"color": MUTED, "width": 1, "dash": "dot"}
            figure.add_vline(layer, line=line, annotation_text=f"part at {layer}")
        return figure


def compare_curves(runs: Runs, spec: CurveSpec) -> ComparedCurves:
    measured, lacking = {}, {}
    for name, tables in runs.items():
        try:
            measured[name] = curve_rows(tables, spec)
        except NothingToShow as error:
            lacking[name] = error
    if not measured:
        raise next(iter(lacking.values()))
    for name, reason in lacking.items():
        notify(f"{name} is left out of the curve. {reason}")
    # A run with one lens still names it, if another has two.
    splits = list(dict.fromkeys(name for _, names in measured.values() for name in names))
    rows = {
        name: one.reindex(columns=one.columns.union(splits, sort=False))
        for name, (one, _) in measured.items()
    }
    numbers = overlaid(
        runs, {name: estimate_curve(one, splits, spec) for name, one in rows.items()}
    )

    texts = {
        name: runs[name].read("problems", ["problem_id", "question", "response"]) for name in rows
    }
    first, *others = rows
    differences, parts_at = {}, {}
    for name in others:
        shared = texts[first].merge(texts[name])["problem_id"]
        if runs[name].model.get("layers") != runs[first].model.get("layers"):
            continue
        if len(pairs := _paired(rows[name], rows[first], shared, [*splits, *spec.match])):
            differences[name] = estimate_curve(pairs, splits, replace(spec, unit=_DIFFERENCE))
            sizes = pairs[["estimate", "_first"]].abs().groupby(pairs["layer"]).mean()
            apart = sizes.index[sizes["estimate"] > _ROUNDING * sizes["_first"]]
            parts_at[name] = int(apart.min()) if len(apart) else None
    is_one_text = all(len(texts[first].merge(one)) == len(one) for one in texts.values())
    note = "on one text" if is_one_text else "each on its own responses"
    shown, difference = plotted_curve(numbers, spec, value_axis(rows[first], spec), note), None
    if differences:
        axis = Axis(f"Difference from {label(first)}", reference=0)
        difference = plotted_curve(overlaid(runs, differences), spec, axis, f"minus {first}")
        difference = replace(difference, draw=partial(_draw_with_first, difference.draw, first))
    return ComparedCurves(shown.data, shown.title, shown.draw, parts_at, difference)


def _draw_with_first(
    draw: Callable[[pd.DataFrame], go.Figure], first: str, differences: pd.DataFrame
) -> go.Figure:
    """The first run lies at 0, so that every run keeps the color of its curve."""
    zeros = differences[differences["run"] == differences["run"].iloc[0]]
    zeros = zeros.assign(run=first, estimate=0.0, low=float("nan"), high=float("nan"))
    return draw(pd.concat([zeros, differences], ignore_index=True))


def _paired(
    rows: pd.DataFrame, reference: pd.DataFrame, problems: pd.Series, columns: list[str]
) -> pd.DataFrame:
    """The difference at each place that both measured in these problems, and the `_first` value."""
    keys = [name for name in dict.fromkeys(["source_id", *PLACE, *columns]) if name in rows]
    ours, theirs = (
        one.assign(estimate=floats(one["estimate"]))[one["problem_id"].isin(problems)]
        .groupby(keys, dropna=False, as_index=False)["estimate"]
        .mean()
        for one in (rows, reference)
    )
    pairs = ours.merge(theirs.rename(columns={"estimate": "_first"}), on=keys)
    return pairs.assign(estimate=pairs["estimate"] - pairs["_first"])
