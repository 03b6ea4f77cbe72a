"""Every figure by name, in the report's order. To add one, put a `Chart` in a section's list.

A source is one run's `Tables`, or several by name, which have figures of their own.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.charts.chart import Chart, RunChart, Runs
from interp.errors import InterpError
from interp.report.figures import (
    associations,
    attention,
    comparison,
    execution,
    lens,
    mechanism,
    necessity,
)
from interp.stats.tables import Tables

FIGURES: dict[str, RunChart] = {
    chart.name: chart
    for chart in (
        *execution.FIGURES,
        *necessity.FIGURES,
        *lens.FIGURES,
        *attention.FIGURES,
        *associations.FIGURES,
        *mechanism.FIGURES,
    )
}
COMPARISONS: dict[str, Chart[Runs]] = {chart.name: chart for chart in comparison.FIGURES}


def available(source: Tables | Runs) -> Iterator[tuple[Chart[Any], pd.DataFrame]]:
    """Each figure that the source has something for, with its numbers."""
    for chart in _charts(source).values():
        if len(numbers := _numbers(chart, source)):
            yield chart, numbers


def figure_names(source: Tables | Runs) -> list[str]:
    return [chart.name for chart, _ in available(source)]


def figure_numbers(source: Tables | Runs, name: str) -> pd.DataFrame:
    """The numbers behind a figure."""
    charts = _charts(source)
    if name not in charts:
        raise InterpError(f"There is no figure {name!r}. The figures are: {', '.join(charts)}.")
    numbers = _numbers(charts[name], source)
    if numbers.empty:
        tables = " and ".join(charts[name].needs)
        raise InterpError(f"There is nothing to show in {name}, which is drawn from {tables}.")
    return numbers


def figure(source: Tables | Runs, name: str) -> go.Figure:
    numbers = figure_numbers(source, name)
    return _charts(source)[name].draw(numbers)


def _charts(source: Tables | Runs) -> Mapping[str, Chart[Any]]:
    if isinstance(source, Tables):
        return FIGURES | {chart.name: chart for chart in source.charts}
    return COMPARISONS


def _numbers(chart: Chart[Any], source: Tables | Runs) -> pd.DataFrame:
    if isinstance(source, Tables):
        return chart.numbers(source) if chart.fits(source) else pd.DataFrame()
    runs = {name: tables for name, tables in source.items() if chart.fits(tables)}
    return chart.numbers(runs) if runs else pd.DataFrame()
