"""Figures as files for papers, each with its numbers as CSV."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import plotly.graph_objects as go

from interp.charts.cases import CASES
from interp.charts.chart import Runs
from interp.errors import InterpError, import_extra
from interp.output import check_replaceable, write_atomically, writing
from interp.report.figures import available
from interp.stats.tables import Tables

FORMATS = ("pdf", "svg", "png", "csv")
WIDTH = 1000
PNG_SCALE = 2

# A line for each file that was saved in the folder: its SHA-256 and its name.
_LEDGER = ".interp-figures"
# How each kind of image starts when Kaleido draws it at our width.
_IMAGE_STARTS = {
    ".png": re.escape(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (WIDTH * PNG_SCALE).to_bytes(4))
    + rb"(?!.{,99}tEXt)",
    ".svg": rb'<svg class="main-svg"[^>]* width="%d"' % WIDTH,
    ".pdf": rb"%PDF.{,99}/Title \(Kaleido",
}


def export_figures(source: Tables | Runs, folder: Path, formats: Sequence[str]) -> list[Path]:
    """Write `NAME.csv` for each figure that the source has, and `NAME.FORMAT` for each format."""
    if unknown := [name for name in formats if name not in FORMATS]:
        raise InterpError(f"There is no format {unknown[0]!r}. Choose from {', '.join(FORMATS)}.")
    pictures = [name for name in dict.fromkeys(formats) if name != "csv"]
    sheets: dict[Path, bytes] = {}
    images: dict[Path, go.Figure] = {}
    for chart, numbers in available(source):
        sheet = numbers.drop(columns=CASES, errors="ignore").map(_as_text).to_csv(index=False)
        sheets[folder / f"{chart.name}.csv"] = sheet.encode()
        if pictures:
            figure = chart.draw(numbers)
            images |= {folder / f"{chart.name}.{name}": figure for name in pictures}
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
    has_its_numbers = path.with_suffix(".csv").exists()
    return has_its_numbers and bool(re.match(_IMAGE_STARTS[path.suffix], content, re.DOTALL))


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _rendered(images: Mapping[Path, go.Figure]) -> dict[Path, bytes]:
    with TemporaryDirectory() as scratch:
        _write_images({Path(scratch, path.name): figure for path, figure in images.items()})
        return {path: Path(scratch, path.name).read_bytes() for path in images}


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
