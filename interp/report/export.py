"""Figures as files for papers, each with its numbers as CSV."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import plotly.graph_objects as go

from interp.charts.cases import CASES
from interp.charts.chart import Runs
from interp.charts.paper import for_paper, usual_width
from interp.charts.plotted import Plotted
from interp.errors import InterpError, import_extra
from interp.output import check_replaceable, write_atomically, writing
from interp.report.figures import available, with_title
from interp.stats.tables import Tables

FORMATS = ("pdf", "svg", "png", "csv")
#: A PNG of a run's figure is for a screen or a slide, and has this many inches.
SCREEN_WIDTH = 8
# A drawing has 96 pixels to the inch, and Chrome sets a PDF's page by that.
_DOTS_PER_INCH = {".png": 250, ".svg": 96, ".pdf": 96}

# A line for each file that was saved in the folder: its SHA-256 and its name.
_LEDGER = ".interp-figures"
# How each kind of image starts when Kaleido draws it at one of our widths.
_IMAGE_STARTS = {
    ".png": re.escape(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (2000).to_bytes(4)) + rb"(?!.{,99}tEXt)",
    ".svg": rb'<svg class="main-svg"[^>]* width="(1000"|316\.|662\.)',
    ".pdf": rb"%PDF.{,99}/Title \(Kaleido",
}

#: By path, a figure and its width in inches.
Images = Mapping[Path, tuple[go.Figure, float]]


def save(figure: Plotted | go.Figure, path: str | Path, width: float | None = None) -> Path:
    """Write a figure, or a result's, as `.pdf`, `.svg` or `.png`, `width` inches wide.

    By default that is a paper's column, 3.3 inches, or 6.9 for a figure too large for one. Its text
    keeps its size, and panels go one under another where they must.
    """
    drawn = figure.figure() if isinstance(figure, Plotted) else figure
    if not isinstance(drawn, go.Figure):
        raise InterpError(
            f"Save a Plotly figure, or a result that has `.figure()`, not {figure!r:.60}."
        )
    if not isinstance(path, str | PathLike) or Path(path).suffix not in _DOTS_PER_INCH:
        raise InterpError(f"A figure's name ends in .pdf, .svg or .png, unlike {path!r:.60}.")
    if width is not None and not (isinstance(width, int | float) and 2 <= width <= 50):
        raise InterpError(f"`width` is in inches, from 2 to 50, not {width!r:.60}.")
    return _write(Path(path).parent, {}, {Path(path): (drawn, width or usual_width(drawn))})[0]


def export_figures(source: Tables | Runs, folder: Path, formats: Sequence[str]) -> list[Path]:
    """Write `NAME.csv` for each figure that the source has, and `NAME.FORMAT` for each format."""
    if unknown := [name for name in formats if name not in FORMATS]:
        raise InterpError(f"There is no format {unknown[0]!r}. Choose from {', '.join(FORMATS)}.")
    sheets, images = {}, {}
    for chart, numbers in available(source):
        sheet = numbers.drop(columns=CASES, errors="ignore").map(_as_text).to_csv(index=False)
        sheets[folder / f"{chart.name}.csv"] = sheet.encode()
        for kind in (name for name in formats if name != "csv"):
            figure = with_title(chart, chart.draw(numbers))
            width = SCREEN_WIDTH if kind == "png" else usual_width(figure)
            images[folder / f"{chart.name}.{kind}"] = figure, width
    return _write(folder, sheets, images)


def _write(folder: Path, sheets: dict[Path, bytes], images: Images) -> list[Path]:
    with writing(ledger := folder / _LEDGER):
        saved = set(ledger.read_text(errors="replace").splitlines() if ledger.exists() else ())
    for path in (*sheets, *images):
        check_replaceable(path, partial(_was_exported, saved=saved, sheets=sheets))
    files = sheets | (_rendered(images) if images else {})
    # The ledger comes first and keeps its old lines, so it is right wherever we are interrupted.
    saved |= {_ledger_line(path, content) for path, content in files.items()}
    write_atomically(ledger, (f"{line}\n" for line in sorted(saved)))
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def _ledger_line(path: Path, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {path.name}"


def _was_exported(path: Path, saved: Collection[str], sheets: Mapping[Path, bytes]) -> bool:
    """The ledger decides. A file that was copied without it is known by how it starts."""
    content = path.read_bytes()
    if any(line.endswith(f"  {path.name}") for line in saved):
        return _ledger_line(path, content) in saved
    if path in sheets:
        header, our_header = (text.partition(b"\n")[0].strip() for text in (content, sheets[path]))
        return header == our_header or header.endswith(b",estimate,low,high,n,problems")
    has_its_numbers = path.with_suffix(".csv") in sheets and path.with_suffix(".csv").exists()
    return has_its_numbers and bool(re.match(_IMAGE_STARTS[path.suffix], content, re.DOTALL))


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _rendered(images: Images) -> dict[Path, bytes]:
    kaleido = import_extra("kaleido", "export")
    errors = import_extra("kaleido.errors", "export")
    with TemporaryDirectory() as scratch:
        jobs = [_job(Path(scratch, path.name), *image) for path, image in images.items()]
        try:
            # Kaleido would otherwise fetch MathJax from the internet, and no label needs it.
            kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        except errors.ChromeNotFoundError as error:
            raise InterpError(
                "Exporting images needs Chrome or Chromium. Install one, or run: kaleido_get_chrome"
            ) from error
        return {path: Path(scratch, path.name).read_bytes() for path in images}


def _job(path: Path, figure: go.Figure, inches: float) -> dict[str, object]:
    """What Kaleido needs to draw one file."""
    fitted = for_paper(figure, inches)
    scale = inches * _DOTS_PER_INCH[path.suffix] / fitted.layout.width
    return {"fig": fitted.to_dict(), "path": path, "opts": {"scale": scale}}
