"""Rows from the text of a CSV or TSV file, as spreadsheets and scripts write it."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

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
    records = _body(path, text, header_line, separator, len(keys), padded)
    last = max((line for line, cells in records if "".join(cells).strip()), default=0)
    for line, cells in records:
        filled = [cell.strip() for cell in cells if cell.strip()]
        if not filled or [cell.strip() for cell in cells] == keys:
            continue
        if _is_total(filled, line == last):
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


def _is_total(cells: list[str], is_last: bool) -> bool:
    """A heading such as `Total`, and figures. Among other rows, `average` may be a film review."""
    words = [cell for cell in cells if not _FIGURE.fullmatch(cell)]
    is_heading = len(words) == 1 and (is_last or (words[0] is cells[0] and words[0][0].isupper()))
    return is_heading and bool(_TOTAL.fullmatch(words[0]))


def _find_header(text: str, names: set[str]) -> tuple[str, int, list[str]]:
    """The separator, and the header's last line and cells. Ties go to the widest, then first.

    The names settle the separator: `csv.Sniffer` is misled by titles and by the commas of prose.
    """
    top = text[:1_000_000]
    best, found = (0, 0), (",", 0, list[str]())
    for separator, padded in product(_SEPARATORS, (False, True)):
        reader = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=padded)
        with suppress(csv.Error):
            above, in_title = 0, True
            for cells in islice(filter(any, reader), _HEADER_WITHIN):
                if in_title and best[0] == 0 and _is_mmlu(cells, names):
                    return separator, above, list(_MMLU_HEADER)
                above, in_title = reader.line_num, in_title and sum(map(bool, cells)) <= 2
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
    letters, width = list(_MMLU_HEADER[1:5]), len(_MMLU_HEADER)
    own = [cell.strip() for cell in cells[:width]]
    is_header = plain_name(own[0]) in names or own[-4:] == letters
    return len(own) == width and own[-1] in letters and not is_header and not any(cells[width:])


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
    """The cells of each record after the first `skip` lines, with its first line.

    Spreadsheets quote the cells of a TSV file. Scripts leave quotation marks as they are, and a
    stray one then pairs up with a later one, and makes one cell of all between them.
    """
    stream = io.StringIO(text)
    header, lines = list(islice(stream, skip))[-1:], list(stream)
    plain = [line.removesuffix("\n").split(separator) for line in lines]
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=padded)
    records, doubtful, start = [], [], 0
    try:
        for cells in reader:
            records.append((skip + start + 1, cells))
            own = plain[start : reader.line_num]
            if len(own) > 2 and all(len(line) == width for line in own):
                doubtful.append(skip + start + 1)
            start = reader.line_num
    except csv.Error as error:
        if separator == "\t":
            return list(enumerate(plain, skip + 1))
        raise InterpError(
            f"{path}, line {skip + start + 1}: a quoted cell is not closed, or has text after its "
            'closing quote. Write a quotation mark inside a cell as "".'
        ) from error
    if separator == "\t" and not "".join(header).startswith('"'):
        swallowed = any("\t" in cell for _, cells in records for cell in cells)
        filled = [line for line in plain if "".join(line).strip()]
        if swallowed and all(line[0] and 1 < len(line) <= width for line in filled):
            return list(enumerate(plain, skip + 1))
    if doubtful:
        notice = (
            f"{path}, line {doubtful[0]}: a quoted cell has several lines that each look like a "
            'row. It is read as one cell. If its quotation mark is a stray one, write it as "".'
        )
        warnings.warn(notice, InterpWarning, stacklevel=2)
    return records
