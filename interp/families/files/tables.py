"""Rows from the text of a CSV or TSV file, as spreadsheets and scripts write it."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

from interp.errors import InterpError, InterpWarning
from interp.families.files.row import Row, plain_name

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 30
_MMLU_HEADER = ("question", "A", "B", "C", "D", "answer")
_TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|average|mean)\s*:?", re.IGNORECASE)
_FIGURE = re.compile(r"[\W\d]*|=.*")


def table_rows(
    path: Path, text: str, names: Collection[str], default_header: Sequence[str]
) -> list[Row]:
    """The rows under the header, less empty ones, repeats of the header and totals."""
    # The default limit of 128 KB is less than one long response.
    csv.field_size_limit(2**31 - 1)
    known = {plain_name(name) for name in names}
    separator, header_line, header = _find_header(text, known)
    if default_header and sum(plain_name(cell) in known for cell in header) < 2:
        header_line, header = 0, list(default_header)
    keys = _keys(f"{path}, line {header_line}", header, known)
    padded = all(cell.startswith(" ") for cell in header[1:] if cell)
    rows, totals = [], []
    for line, cells in _body(path, text, header_line, separator, len(keys), padded):
        filled = [cell.strip() for cell in cells if cell.strip()]
        if not filled or [cell.strip() for cell in cells] == keys:
            continue
        if _TOTAL.fullmatch(filled[0]) and all(map(_FIGURE.fullmatch, filled[1:])):
            totals.append(f"line {line} ({filled[0]!r})")
            continue
        cells += [""] * (len(keys) - len(cells))
        fields = {key: cell for key, cell in zip(keys, cells, strict=False) if key}
        row = Row(f"{path}, line {line}", fields, separator)
        if any(cell.strip() for cell in cells[len(keys) :]):
            raise row.error(
                f"{len(cells)} cells under a header of {len(keys)}. "
                f"Put a cell that holds {separator!r} in double quotes."
            )
        for index, (key, cell) in enumerate(zip(keys, cells, strict=False), 1):
            if not key and cell.strip():
                fields[f"column_{index}"] = cell
        rows.append(row)
    if totals:
        notice = f"{path}: a spreadsheet's total is not a question. Left out: "
        warnings.warn(f"{notice}{', '.join(totals[:10])}.", InterpWarning, stacklevel=2)
    return rows


def _find_header(text: str, names: set[str]) -> tuple[str, int, list[str]]:
    """The separator, and the header's last line and cells. Ties go to the widest, then first.

    The names settle the separator: `csv.Sniffer` is misled by titles and by the commas of prose.
    """
    top = text[:1_000_000]
    best, found = (0, 0), (",", 0, list[str]())
    for separator, padded in product(_SEPARATORS, (False, True)):
        reader = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=padded)
        with suppress(csv.Error):
            for index, cells in enumerate(islice(filter(any, reader), _HEADER_WITHIN)):
                if index == 0 and _is_mmlu(cells, names):
                    return separator, 0, list(_MMLU_HEADER)
                known = len(names.intersection(map(plain_name, cells)))
                # Without a known name this is only a guess, for the message that lists columns.
                merit = (known, min(2, sum(map(bool, cells))))
                if merit > best:
                    # A leading space records that this table's quotes come after padding.
                    cells = [f" {cell}" for cell in cells] if padded else cells
                    best, found = merit, (separator, reader.line_num, cells)
    return found


def _is_mmlu(cells: list[str], names: set[str]) -> bool:
    """MMLU's files have no header: a question, four options and the right one's letter."""
    letters = list(_MMLU_HEADER[1:5])
    stripped = [cell.strip() for cell in cells]
    is_header = plain_name(cells[0]) in names or stripped[-4:] == letters
    return len(cells) == len(_MMLU_HEADER) and stripped[-1] in letters and not is_header


def _keys(where: str, header: list[str], names: set[str]) -> list[str]:
    """One key per column. A repeated name gets a number, unless it is a column that we read."""
    keys = []
    seen = Counter[str]()
    for name in map(str.strip, header):
        seen[name] += 1
        if seen[name] > 1 and plain_name(name) in names:
            raise InterpError(f"{where}: two columns are named {name!r}. Rename one.")
        keys.append(f"{name}.{seen[name]}" if name and seen[name] > 1 else name)
    return keys


def _body(
    path: Path, text: str, skip: int, separator: str, width: int, padded: bool
) -> list[tuple[int, list[str]]]:
    """Spreadsheets quote the cells of a TSV file. Scripts leave quotation marks as they are."""
    quoted = _records(path, text, skip, separator, skipinitialspace=padded)
    if separator != "\t":
        return list(quoted)
    plain = list(_records(path, text, skip, separator, quoting=csv.QUOTE_NONE))
    try:
        records = list(quoted)
    except InterpError:
        return plain
    # A stray quotation mark pairs up with a later one, and makes one cell of all between them.
    # That cell has tabs in it, while every line of the file is a row as it stands.
    swallowed = any("\t" in cell for _, cells in records for cell in cells)
    lined_up = all(1 < len(cells) <= width for _, cells in plain if any(cells))
    return plain if swallowed and lined_up else records


def _records(
    path: Path, text: str, skip: int, separator: str, **dialect: Any
) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record after the first `skip` lines, with its first line."""
    lines = islice(io.StringIO(text), skip, None)
    reader = csv.reader(lines, delimiter=separator, strict=True, **dialect)
    line = skip + 1
    try:
        for cells in reader:
            yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise InterpError(
            f"{path}, line {line}: a quoted cell is not closed, or has text after its "
            'closing quote. Write a quotation mark inside a cell as "".'
        ) from error
