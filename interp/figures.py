"""Every figure as a function from a `Run`, or a `Comparison`, to a Plotly figure."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from interp.charts.chart import Chart
from interp.errors import InterpError
from interp.report.figures import COMPARISONS, FIGURES
from interp.runs.results import Comparison, Run

_CHARTS: dict[str, Chart[Any]] = {**FIGURES, **COMPARISONS}
__all__ = list(_CHARTS)


def __getattr__(name: str) -> Callable[[Run | Comparison], go.Figure]:
    if name not in _CHARTS:
        raise AttributeError(f"module 'interp.figures' has no attribute {name!r}")

    def figure(run: Run | Comparison | str | Path) -> go.Figure:
        if isinstance(run, str | PathLike):
            run = Run(run)
        if not isinstance(run, Run | Comparison):
            raise InterpError(f"{name} takes a Run, its path or a Comparison, not {run!r:.60}.")
        return run.figure(name)

    caption = _CHARTS[name].caption.replace("[", "").replace("]", "")
    figure.__name__, figure.__doc__ = name, f"{_CHARTS[name].title}. {caption}"
    return figure


def __dir__() -> list[str]:
    return __all__
