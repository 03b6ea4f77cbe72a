"""From stored tables to derived tables, a summary and a report. No model is needed."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import plotly.graph_objects as go
import pyarrow as pa
import pyarrow.parquet as pq

from interp.analyses.framework import catalog
from interp.analyses.framework.analysis import Analysis, check_name
from interp.analyses.framework.custom import blamed_on
from interp.analyses.summary import analyze
from interp.charts.chart import RunChart, figure_chart
from interp.errors import InterpError
from interp.output import check_replaceable, write_atomically
from interp.report.page import render_report
from interp.runs.folder import UNFINISHED, RunFolder, json_bytes, parquet_bytes
from interp.stats.tables import Tables

# Users' figures are kept as Plotly's JSON, so that a report can show them without the user's code.
_FIGURES = "figures.json"
# A derived table has its own name under this key of its metadata.
_DERIVED = b"interp.derived"


def write_results(folder: RunFolder, custom: Sequence[Analysis] = ()) -> None:
    """Replace everything that is derived. `custom` are the users' analyses of the study."""
    check_results_replaceable(folder)
    # An old derived table must not pass for a result of today's rows.
    stale = [path.name for path in folder.path.glob("*.parquet") if _is_derived(path)]
    folder.change("results", [*UNFINISHED, *((name, None) for name in (_FIGURES, *stale))])
    derived, summary = analyze(folder.tables, custom)
    for name, frame in derived.items():
        table = pa.Table.from_pandas(frame, preserve_index=False)
        table = table.replace_schema_metadata({**table.schema.metadata, _DERIVED: name})
        check_replaceable(path := folder.path / f"{name}.parquet", _is_derived)
        write_atomically(path, parquet_bytes(table))
    if figures := list(_drawn(folder.tables, custom)):
        write_atomically(folder.path / _FIGURES, json.dumps(figures))
    write_atomically(folder.path / "report.html", render_report(with_figures(folder), summary))
    # The summary is the sign of a finished run, so it comes last.
    write_atomically(folder.path / "summary.json", json_bytes(summary | {"usage": folder.usage}))


def check_results_replaceable(folder: RunFolder) -> None:
    """Refuse a run whose page or figures the user has replaced with a file of their own."""
    check_replaceable(folder.path / "report.html")
    check_replaceable(folder.path / _FIGURES, lambda path: path.read_bytes()[:9] == b'[{"name":')


def with_figures(folder: RunFolder) -> Tables:
    """The run's tables, with the figures that users' analyses left in it."""
    path = folder.path / _FIGURES
    try:
        charts = list(map(_chart, json.loads(path.read_bytes()) if path.exists() else ()))
    except (ValueError, KeyError, TypeError) as error:
        raise InterpError(f"{path} is damaged. Run the study's command again.") from error
    return Tables(folder.path, folder.info, charts)


def _is_derived(path: Path) -> bool:
    """Whether we wrote this file. Users keep tables of their own beside ours."""
    try:
        metadata = pq.read_schema(path).metadata or {}
    except (pa.ArrowException, OSError):
        # Only its name is left to tell a damaged table by.
        return path.is_file() and path.stem in catalog.JOINED
    return metadata.get(_DERIVED) == path.stem.encode()


def _drawn(tables: Tables, custom: Sequence[Analysis]) -> Iterator[dict[str, object]]:
    for analysis in custom:
        # An analysis whose measure gave no row has nothing to draw.
        for name, make in analysis.figures.items():
            if callable(analysis.measure) and analysis.name not in tables:
                continue
            with blamed_on(analysis, f"figure {name}"):
                figure = make(tables)
                if not isinstance(figure, go.Figure):
                    raise TypeError(f"it returned {type(figure).__name__}, not a Plotly figure")
            section = analysis.name
            yield {"name": name, "section": section, "figure": json.loads(figure.to_json())}


def _chart(stored: dict[str, object]) -> RunChart:
    name, section, figure = str(stored["name"]), str(stored["section"]), go.Figure(stored["figure"])
    for word in (name, section):
        check_name(word)
    return figure_chart(name, section, lambda tables: figure)
