"""Every figure by name, in the report's order.

A source is one run's `Tables`, or several by name, which have figures of their own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses import registry
from interp.analyses.framework import associations, catalog, comparison
from interp.analyses.framework.analysis import Analysis
from interp.charts.cases import CASES
from interp.charts.chart import FEATURED, Chart, RunChart, Runs, figure_chart
from interp.charts.plots import RUNS
from interp.charts.theme import titled
from interp.errors import InterpError
from interp.report.stored import stored_views
from interp.stats.tables import Tables


def _chart(analysis: Analysis, name: str) -> Chart[Any]:
    """A figure that is a plain function is empty in a run that did not ask for the analysis."""
    declared = analysis.figures[name]
    if isinstance(declared, Chart):
        return replace(declared, section=declared.section or analysis.name)

    def make(tables: Tables) -> go.Figure:
        return declared(tables) if analysis in catalog.asked_for(tables) else go.Figure()

    return figure_chart(name, analysis.name, make)


#: Titles, in the report's order.
SECTIONS = {FEATURED: ""} | {
    name: name.replace("_", " ").capitalize()
    for name in (*comparison.SECTIONS, *registry.NAMES, associations.SECTION)
}
_CHARTS = [
    *comparison.COMPARISONS,
    *(_chart(analysis, name) for analysis in catalog.analyses() for name in analysis.figures),
    *associations.association_charts(),
]
FIGURES: dict[str, RunChart] = {chart.name: chart for chart in _CHARTS if not chart.compares}
COMPARISONS: dict[str, Chart[Runs]] = {chart.name: chart for chart in _CHARTS if chart.compares}


def available(source: Tables | Runs) -> Iterator[tuple[Chart[Any], pd.DataFrame]]:
    """Each figure that the source has something for, with its numbers."""
    for chart in _charts(source).values():
        if len(numbers := _numbers(chart, source)):
            yield chart, numbers


def featured_problem(tables: Tables) -> str | None:
    """The problem of the figure that a report opens with."""
    drawn = (_numbers(chart, tables) for chart in FIGURES.values() if chart.section == FEATURED)
    return next((numbers["problem_id"][0] for numbers in drawn if len(numbers)), None)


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
    return numbers.drop(columns=CASES, errors="ignore")


def figure(source: Tables | Runs, name: str) -> go.Figure:
    numbers = figure_numbers(source, name)
    chart = _charts(source)[name]
    return with_title(chart, chart.draw(numbers))


def with_title(chart: Chart[Any], drawn: go.Figure) -> go.Figure:
    """With the title that a report sets above it, unless a user's figure has one already."""
    return drawn if drawn.layout.title.text else titled(drawn, chart.title)


def _charts(source: Tables | Runs) -> Mapping[str, Chart[Any]]:
    if isinstance(source, Tables):
        return FIGURES | {chart.name: chart for chart in stored_views(source)[0]}
    return COMPARISONS


def _numbers(chart: Chart[Any], source: Tables | Runs) -> pd.DataFrame:
    """With rows numbered from 0, which is how marks are told apart."""
    if isinstance(source, Tables):
        fitting: Any = source if chart.fits(source) else None
    else:
        fitting = {name: tables for name, tables in source.items() if chart.fits(tables)}
    numbers = chart.numbers(fitting).reset_index(drop=True) if fitting else pd.DataFrame()
    numbers.attrs[RUNS] = [] if isinstance(source, Tables) else list(source)
    return numbers
