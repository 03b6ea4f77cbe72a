"""Users' figures and panels, kept in a run so that a report shows them without the users' code."""

import json
from pathlib import Path

import plotly.graph_objects as go

from interp.analyses.framework.analysis import check_name
from interp.charts.chart import RunChart, figure_chart
from interp.errors import InterpError
from interp.stats.tables import Row, Tables

#: A list. Each entry has a `name`, its analysis as `section`, and a `figure` or a `panel`.
STORED = "figures.json"


def stored_views(tables: Tables) -> tuple[list[RunChart], list[Row]]:
    """The figures, and the panels, each with its `rows` for the explorer's problems."""
    if not isinstance(tables.source, Path) or not (path := tables.source / STORED).exists():
        return [], []
    try:
        entries = json.loads(path.read_bytes())
        panels = [entry["panel"] for entry in entries if "panel" in entry]
        charts = [_chart(entry) for entry in entries if "panel" not in entry]
        return charts, [panel | {"rows": dict(panel["rows"])} for panel in panels]
    except (ValueError, KeyError, TypeError) as error:
        raise InterpError(f"{path} is damaged. Run the study's command again.") from error


def _chart(entry: Row) -> RunChart:
    figure = go.Figure(entry["figure"])
    for word in (entry["name"], entry["section"]):
        check_name(word)
    return figure_chart(entry["name"], entry["section"], lambda tables: figure)
