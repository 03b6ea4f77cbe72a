"""Rows from an Excel workbook, whose cells become the texts that a CSV file would hold."""

import io
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from interp.datasets.row import DataRow
from interp.datasets.tables import Record, find_header, rows_under
from interp.errors import InterpError, notify


def workbook_rows(
    path: Path, content: bytes, limit: int, names: Collection[str], default_header: Sequence[str]
) -> list[DataRow]:
    """The rows of the first sheet whose header has the most of the column `names`."""
    from openpyxl import load_workbook

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        size = sum(member.file_size for member in archive.infolist())
        if size > limit:
            raise ValueError(f"unpacked, it is over the limit of {limit // 10**6:,} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: list(_records(sheet)) for sheet in book.worksheets}
            typed = load_workbook(io.BytesIO(content), read_only=True)
            is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            uncomputed = {name: _uncomputed(book[name], typed[name], is_stale) for name in sheets}
    except Exception as error:  # The archive, its XML and its cells each have their own.
        raise InterpError(f"Cannot read the workbook {path}: {error}.") from error
    headers = {name: find_header(sheets[name], names, default_header) for name in sheets}
    name, header = max(headers.items(), key=lambda item: item[1].merit)
    if uncomputed[name]:
        raise InterpError(
            f"{path}: the cell {uncomputed[name]} of the sheet {name!r} has a formula that was "
            "never computed. Recalculate and save the file in a spreadsheet program or, if the "
            "cell is a text that begins with `=`, write the rows as CSV or JSON."
        )
    if others := [repr(other) for other in sheets if other != name and sheets[other]]:
        notify(f"{path}: the sheet {name!r} is read, and not {', '.join(others[:10])}.")
    # A sheet can have notes to the right of its columns.
    width = max((len(cells) for _, cells in sheets[name]), default=0)
    header = header._replace(cells=header.cells + [""] * (width - len(header.cells)))
    body = (record for record in sheets[name] if record[0] > header.line)
    return rows_under(f"{path}, row", header, body, names, ",")


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if any(texts := list(map(_text, cells))):
            yield number, texts


def _uncomputed(saved: Any, typed: Any, is_stale: bool) -> str | None:
    """The first formula with no value, or with the 0 that stands in for one in a stale workbook."""
    typed.reset_dimensions()
    for values, formulas in zip(saved.iter_rows(), typed.iter_rows(), strict=True):
        for cell, formula in zip(values, formulas, strict=True):
            # A formula that gave an empty text has the type `str`.
            is_missing = cell.value is None and cell.data_type != "str"
            if formula.data_type == "f" and (is_missing or (is_stale and cell.value == 0)):
                return formula.coordinate
    return None


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, datetime):
        # Excel shows a date with no year or no day when it has made one of `3/4`.
        if not {"d", "y"} <= set(cell.number_format.lower()):
            return f"{value:%d-%b}"
        return str(value).removesuffix(" 00:00:00")
    if type(value) in (int, float):
        # Excel keeps 15 digits, and shows 0.5 as 50% if that is how it was typed.
        return f"{100 * value:.15G}%" if "%" in cell.number_format else f"{value:.15G}"
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")
