"""Figures as files for papers, each with its numbers as CSV."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import plotly.graph_objects as go

from interp.charts.chart import Runs
from interp.errors import InterpError, import_extra
from interp.report.figures import available, without_cases
from interp.stats.tables import Tables

FORMATS = ("pdf", "svg", "png", "csv")
WIDTH = 1000
PNG_SCALE = 2


def export_figures(source: Tables | Runs, folder: Path, formats: Sequence[str]) -> list[Path]:
    """Write `NAME.csv` for each figure that the source has, and `NAME.FORMAT` for each format."""
    if unknown := [name for name in formats if name not in FORMATS]:
        raise InterpError(f"There is no format {unknown[0]!r}. Choose from {', '.join(FORMATS)}.")
    pictures = [name for name in dict.fromkeys(formats) if name != "csv"]
    sheets: list[Path] = []
    images: dict[Path, go.Figure] = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for chart, numbers in available(source):
            sheets.append(folder / f"{chart.name}.csv")
            without_cases(numbers).map(_as_text).to_csv(sheets[-1], index=False)
            if pictures:
                figure = chart.draw(numbers)
                images |= {folder / f"{chart.name}.{name}": figure for name in pictures}
    except OSError as error:
        raise InterpError(f"Cannot write figures to {folder}: {error.strerror}.") from error
    if images:
        _write_images(images)
    return [*sheets, *images]


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _write_images(images: Mapping[Path, go.Figure]) -> None:
    kaleido = import_extra("kaleido", "export")
    errors = import_extra("kaleido.errors", "export")
    jobs = [
        {
            "fig": figure.to_dict(),
            "path": path,
            "opts": {
                "format": path.suffix[1:],
                "width": WIDTH,
                "height": figure.layout.height,
                "scale": PNG_SCALE if path.suffix == ".png" else 1,
            },
        }
        for path, figure in images.items()
    ]
    try:
        # Kaleido would otherwise fetch MathJax from the internet, and no label needs it.
        kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
    except errors.ChromeNotFoundError as error:
        raise InterpError(
            "Exporting images needs Chrome or Chromium. Install one, or run: kaleido_get_chrome"
        ) from error
