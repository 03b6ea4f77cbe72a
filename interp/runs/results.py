"""Stored results as Python objects: one run, or several side by side."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from rich.console import Console

from interp.analyses.framework.columns import step_columns
from interp.analyses.framework.compared_curves import ComparedCurves, compare_curves
from interp.analyses.framework.comparison import paired_differences, run_measures
from interp.analyses.framework.curves import CurveSpec, check_known, curve, listed
from interp.analyses.framework.regression import Regression, regress
from interp.analyses.summary import analyze
from interp.charts.frames import stack
from interp.charts.plotted import Plotted
from interp.errors import InterpError
from interp.families.registry import FamilyLike
from interp.model.model import Model
from interp.model.trace import Trace
from interp.output import check_replaceable, sealed, write_atomically
from interp.report import figures
from interp.report.comparison import comparison_conclusion, render_comparison
from interp.report.export import export_figures
from interp.report.page import render_report
from interp.report.terminal import print_conclusion, print_summary, run_title
from interp.runs.damage import check_whole
from interp.runs.folder import RunFolder
from interp.runs.models import short_names
from interp.runs.same_text import POINTER
from interp.runs.score import scored_tables
from interp.runs.traces import stored_traces
from interp.stats.tables import Row, Tables


class _Drawable:
    """What one run and a comparison have in common."""

    @property
    def _source(self) -> Tables | Mapping[str, Tables]:
        raise NotImplementedError

    def _conclusion(self) -> tuple[str, list[Row]]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        """The conclusion. The classes keep a notebook from reading a `$` in it as a formula."""
        title, rows = self._conclusion()
        lines = "".join(
            f"<p><i>{escape(row['question'])}</i> <b>{escape(row.get('answer') or '')}</b><br>"
            f"{escape(row['text'])}</p>"
            for row in rows
        )
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{lines}</div>'

    @property
    def figures(self) -> list[str]:
        """The names of the figures that there is something to show in."""
        return figures.figure_names(self._source)

    def figure(self, name: str) -> go.Figure:
        return figures.figure(self._source, name)

    def figure_data(self, name: str) -> pd.DataFrame:
        """The numbers behind a figure."""
        return figures.figure_numbers(self._source, name)

    def export_figures(self, folder: str | Path, formats: Sequence[str] = ("png",)) -> list[Path]:
        """Save every figure as `png`, `svg` or `pdf`, always with its numbers as `csv`."""
        return export_figures(self._source, Path(folder), formats)


class Run(_Drawable):
    """A run folder, finished or not, or a file that `score` wrote."""

    def __init__(self, path: str | Path):
        if not isinstance(path, str | PathLike):
            raise InterpError(f"A Run takes the path of a run's folder, not {path!r:.60}.")
        self.path = Path(path)
        if self.path.is_file():
            self._stored = scored_tables(self.path)
        else:
            check_whole(folder := RunFolder(self.path))
            self._stored = folder.tables
        if "problems" not in self._stored:
            raise InterpError(f"{self.path} has no finished part yet.")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _conclusion(self) -> tuple[str, list[Row]]:
        summary = self._current[1]
        return f"{run_title(summary)}, {summary['problems']:,} problems", summary["conclusion"]

    @property
    def info(self) -> dict[str, Any]:
        """The contents of `run.json`."""
        return dict(self._stored.info)

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return self._analyzed[1]

    @property
    def tables(self) -> list[str]:
        """The names that `table` accepts."""
        return self._analyzed[0].names

    def table(self, name: str) -> pd.DataFrame:
        tables = self._stored if name in self._stored else self._analyzed[0]
        if name not in tables:
            raise InterpError(
                f"{self.path} has no table {name!r}. It has: {', '.join(self.tables)}."
            )
        return tables.read(name)

    def steps(self) -> pd.DataFrame:
        """A row per step: its truth, outcomes and signals, and the columns of its problem."""
        return step_columns(self._source, signals=True)

    def curve(
        self,
        measure: str,
        /,
        by: str | Sequence[str] = (),
        match: str | Sequence[str] = (),
        transform: Callable[[pd.Series], pd.Series] | None = None,
        **filters: Any,
    ) -> Plotted:
        """The mean of "table.column" at each layer, with 95% intervals by problem.

        `by` splits it by columns of the table, of its step or of its problem. Rows that measure
        different things, such as several targets, are always kept apart. `match` gives every group
        the same mix of those columns' values. Other keywords keep the rows that have a value, one
        of several, or one for which a function is true.

            run.curve("lens.logprob", by="correct", target="written")
            run.curve("lens.rank", transform=lambda rank: rank == 0, layer=range(20, 32))
        """
        return curve(self._source, CurveSpec(measure, by, match, filters, transform, strict=True))

    def regress(
        self, outcome: str, signals: str | Sequence[str], given: str | Sequence[str] = ()
    ) -> Regression:
        """One column of `steps()` on several others, with errors clustered by problem."""
        return regress(self.steps(), outcome, signals, given)

    def traces(self, model: Model, family: FamilyLike | None = None) -> list[Trace]:
        """The responses that have no error, with their stored prompts and tokens.

        `model` must have the run's tokenizer. A run holds no code, so give a `family` of your own.
        """
        return stored_traces(self._stored, model, family)

    def report(self, out: str | Path | None = None) -> Path:
        """Write the HTML report: by default in the run's folder, or beside a scored file."""
        default = (
            self.path.with_suffix(".html") if self.path.is_file() else self.path / "report.html"
        )
        return _write_page(Path(out or default), render_report(*self._current))

    @property
    def _source(self) -> Tables:
        return self._current[0]

    @cached_property
    def _current(self) -> tuple[Tables, dict[str, Any]]:
        """What is shown. The first release's estimates lack much of it, and are made again."""
        if "conclusion" in self.summary:
            return self._analyzed
        derived, summary = analyze(self._stored)
        return self._stored.including(derived), summary | {"estimated_again": True}

    @cached_property
    def _analyzed(self) -> tuple[Tables, dict[str, Any]]:
        # An unfinished run has no summary, and one that cannot be read can be made again.
        with suppress(OSError, ValueError):
            return self._stored, json.loads((self.path / "summary.json").read_bytes())
        finished = self.path.is_file() or (self.path / "summary.json").exists()
        derived, summary = analyze(self._stored, finished=finished)
        return self._stored.including(derived), summary


class Comparison(_Drawable):
    """Several runs, by name. The first is the reference of the paired differences.

    A list of runs is named by their folders, which are numbered if two are alike. The folders
    above them are never used, since a page gets shared and one of those may be a person's name.
    """

    def __init__(self, runs: Iterable[Run | str | Path] | Mapping[str, Run | str | Path]):
        opened = listed_runs(runs.values() if isinstance(runs, Mapping) else runs)
        if not opened:
            raise InterpError("There is no run to compare.")
        folders = short_names([run.path.resolve().name or "run" for run in opened])
        names = map(str, runs) if isinstance(runs, Mapping) else folders
        self.runs = dict(zip(names, opened, strict=True))

    def __repr__(self) -> str:
        return f"Comparison({list(self.runs.values())!r})"

    def _conclusion(self) -> tuple[str, list[Row]]:
        return ", ".join(self.runs), comparison_conclusion(self._source, self._summaries)

    @cached_property
    def same_text(self) -> "Comparison":
        """The runs in which a sweep read every model on one text, or else these runs themselves."""
        pointers = {name: run.path / POINTER for name, run in self.runs.items()}
        keys = {path.read_text() if path.is_file() else "" for path in pointers.values()}
        if len(keys) > 1 or not (key := keys.pop()).isalnum():
            return self
        return Comparison({name: path.with_name(key) for name, path in pointers.items()})

    def table(self, name: str) -> pd.DataFrame:
        """Every run's rows, with a column `run`. A table by layer is that of the common text."""
        for runs in (self.same_text.runs, self.runs):
            parts = {run: one.table(name) for run, one in runs.items() if name in one.tables}
            if parts and (runs is self.runs or any(map(_is_by_layer, parts.values()))):
                return stack(parts, "run")
        names = sorted(
            {n for one in (self, self.same_text) for r in one.runs.values() for n in r.tables}
        )
        raise InterpError(f"No run has a table {name!r}. They have: {', '.join(names)}.")

    def steps(self) -> pd.DataFrame:
        """Each run's `steps()`, of its own responses, with a column `run`."""
        return stack({name: run.steps() for name, run in self.runs.items()}, "run")

    def curve(
        self,
        measure: str,
        /,
        by: str | Sequence[str] = (),
        match: str | Sequence[str] = (),
        transform: Callable[[pd.Series], pd.Series] | None = None,
        **filters: Any,
    ) -> ComparedCurves:
        """Each run's `curve` on the common text, with their `difference()` and `parts_at`."""
        by, runs = [name for name in listed(by) if name != "run"], self.same_text._source
        for name in (names := listed(filters.pop("run", None)) or list(runs)):
            check_known(name, runs, "run")
        spec = CurveSpec(measure, by, match, filters, transform, strict=True)
        return compare_curves({name: runs[name] for name in names}, spec)

    def measures(self) -> pd.DataFrame:
        """Each run's main measures, overall and by length, with intervals."""
        return run_measures(self._source)

    def differences(self) -> pd.DataFrame:
        """Each run minus the first, on the problems that they share."""
        return paired_differences(self._source)

    def report(self, out: str | Path = "comparison.html") -> Path:
        return _write_page(Path(out), render_comparison(self._source, self._summaries))

    @property
    def _summaries(self) -> dict[str, dict[str, Any]]:
        return {name: run._current[1] for name, run in self.runs.items()}

    @cached_property
    def _source(self) -> dict[str, Tables]:
        sources = {name: run._source.including({}) for name, run in self.runs.items()}
        for name, run in self.same_text.runs.items() if self.same_text is not self else ():
            sources[name].same_text = run._source
        return sources


def _is_by_layer(table: pd.DataFrame) -> bool:
    # `associations` names a layer too, but holds signals against each model's own behavior.
    return any(name.startswith("layer") for name in table) and "outcome" not in table


def print_result(result: Run | Comparison, console: Console) -> None:
    """A run's summary, or a comparison's result and then each run's summary."""
    if isinstance(result, Comparison):
        print_conclusion(comparison_conclusion(result._source, result._summaries), console)
    for run in [result] if isinstance(result, Run) else result.runs.values():
        print_summary(run._current[1], console)


def listed_runs(runs: Iterable[Run | str | Path]) -> list[Run]:
    if isinstance(runs, str) or not isinstance(runs, Iterable):
        raise InterpError(f"Give a list of runs or of their paths, not {runs!r:.60}.")
    return [run if isinstance(run, Run) else Run(run) for run in runs]


def _write_page(path: Path, page: str) -> Path:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InterpError(
            f"A report is one web page: give it a name that ends in .html, not {path}."
        )
    check_replaceable(path)
    write_atomically(path, sealed(page))
    return path
