"""From stored tables to derived tables, a summary and a report. No model is needed."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import plotly.graph_objects as go
import pyarrow as pa
import pyarrow.parquet as pq

from interp.analyses.framework import catalog
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.columns import USER_SIGNALS, signal_columns
from interp.analyses.framework.custom import blamed_on
from interp.analyses.framework.selection import measured_nothing
from interp.analyses.summary import analyze
from interp.output import check_replaceable, sealed, write_atomically
from interp.report.explorer import explorer_sample
from interp.report.page import render_report
from interp.report.panels import panel_list
from interp.report.stored import STORED
from interp.runs.folder import UNFINISHED, RunFolder, json_bytes, parquet_bytes
from interp.stats.tables import Row, Tables

# A derived table has its own name under this key of its metadata.
_DERIVED = b"interp.derived"


def write_results(folder: RunFolder, custom: Sequence[Analysis] = ()) -> None:
    """Replace everything that is derived. `custom` are the users' analyses of the study.

    If that fails, a finished run keeps the results that it had.
    """
    check_results_replaceable(folder)
    before = {path.name: path.read_bytes() for path in _results(folder)}
    # An old derived table must not pass for a result of today's rows.
    folder.change("results", dict.fromkeys(before).items())
    try:
        _write_results(folder, custom)
    except BaseException:
        if "summary.json" in before:
            written = dict.fromkeys(path.name for path in _results(folder))
            folder.change("results", (written | before).items())
        raise


def _results(folder: RunFolder) -> list[Path]:
    named = (folder.path / name for name in (*dict(UNFINISHED), STORED))
    return [*filter(Path.exists, named), *filter(_is_derived, folder.path.glob("*.parquet"))]


def _write_results(folder: RunFolder, custom: Sequence[Analysis]) -> None:
    derived, summary = analyze(folder.tables, custom)
    # A run holds no code, so users' signals are kept as numbers.
    tables = folder.tables.including(derived)
    signals = [s for one in custom if not measured_nothing(one, tables) for s in one.signals]
    if len(by_step := signal_columns(tables, signals)):
        derived[USER_SIGNALS] = by_step
    for name, frame in derived.items():
        table = pa.Table.from_pandas(frame, preserve_index=False)
        table = table.replace_schema_metadata({**table.schema.metadata, _DERIVED: name})
        check_replaceable(path := folder.path / f"{name}.parquet", _is_derived)
        write_atomically(path, parquet_bytes(table))
    tables = folder.tables
    shown = [analysis for analysis in custom if not measured_nothing(analysis, tables)]
    if views := [*_figures(tables, shown), *_panels(tables, shown)]:
        write_atomically(folder.path / STORED, json.dumps(views))
    write_atomically(folder.path / "report.html", sealed(render_report(tables, summary)))
    # The summary is the sign of a finished run, so it comes last.
    write_atomically(folder.path / "summary.json", json_bytes(summary | {"usage": folder.usage}))


def check_results_replaceable(folder: RunFolder) -> None:
    """Refuse a run whose page or figures the user has replaced with a file of their own."""
    check_replaceable(folder.path / "report.html")
    check_replaceable(folder.path / STORED, lambda path: path.read_bytes()[:9] == b'[{"name":')


def _is_derived(path: Path) -> bool:
    """Whether we wrote this file. Users keep tables of their own beside ours."""
    try:
        metadata = pq.read_schema(path).metadata or {}
    except (pa.ArrowException, OSError):
        # Only its name is left to tell a damaged table by.
        return path.is_file() and path.stem in catalog.JOINED
    return metadata.get(_DERIVED) == path.stem.encode()


def _figures(tables: Tables, custom: Sequence[Analysis]) -> Iterator[Row]:
    for analysis in custom:
        for name, make in analysis.figures.items():
            with blamed_on(analysis, f"figure {name}"):
                figure = make(tables) if callable(make) else make
                if not isinstance(figure, go.Figure):
                    raise TypeError(f"it returned {type(figure).__name__}, not a Plotly figure")
            yield {"name": name, "section": analysis.name, "figure": json.loads(figure.to_json())}


def _panels(tables: Tables, custom: Sequence[Analysis]) -> Iterator[Row]:
    """Only what the explorer has room for is kept."""
    panels = panel_list(tables, custom)
    problems = explorer_sample(tables, custom).problems if panels else []
    for panel in panels:
        rows = {p["problem_id"]: p["panels"].get(panel["heading"]) for p in problems}
        panel["rows"] = {problem_id: shown for problem_id, shown in rows.items() if shown}
        yield {"name": panel["heading"], "section": panel["analysis"], "panel": panel}
