"""Stored results as Python objects: one run, or several side by side."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from rich.console import Console

from interp.analyses.framework.comparison import paired_differences, run_measures
from interp.analyses.summary import analyze
from interp.errors import InterpError
from interp.output import check_replaceable, sealed, write_atomically
from interp.report import figures
from interp.report.comparison import comparison_conclusion, render_comparison
from interp.report.export import export_figures
from interp.report.page import render_report
from interp.report.terminal import print_conclusion, print_summary
from interp.runs.damage import check_whole
from interp.runs.folder import RunFolder
from interp.runs.models import short_names
from interp.runs.score import scored_tables
from interp.stats.tables import Tables


class _Drawable:
    """What one run and a comparison have in common."""

    @property
    def _source(self) -> Tables | Mapping[str, Tables]:
        raise NotImplementedError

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

    @property
    def _source(self) -> dict[str, Tables]:
        return {name: run._source for name, run in self.runs.items()}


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
