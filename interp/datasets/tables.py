"""Rows from a table, as spreadsheets and scripts write it."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, product, tee
from pathlib import Path
from typing import NamedTuple

from interp.datasets.row import DataRow, plain_name
from interp.errors import InterpError, notify

_SEPARATORS = ",\t;|"
# The header is within this many records, and this many characters.
_HEADER_WITHIN = 30
_TOP = 1_000_000
_MMLU_HEADER = ("question", "A", "B", "C", "D", "answer")
_TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|average|mean)\s*:?", re.IGNORECASE)
_FIGURE = re.compile(r"[\W\d]*|=.*")

#: A line's number, and the cells that stand there.
Record = tuple[int, list[str]]


class Header(NamedTuple):
    """The columns' names, which end at `line`. `merit` is greater for a likelier header."""

    merit: tuple[int, int]
    line: int
    cells: list[str]


def table_rows(
    path: Path, text: str, names: Collection[str], default_header: Sequence[str]
) -> list[DataRow]:
    """The rows of a CSV or TSV file.

    The names settle the separator: `csv.Sniffer` is misled by titles and by the commas of prose.
    """
    # The default limit of 128 KB is less than one long response.
    csv.field_size_limit(2**31 - 1)
    headers = {}
    for separator, padded in product(_SEPARATORS, (False, True)):
        reader = csv.reader(_lines(text[:_TOP]), delimiter=separator, skipinitialspace=padded)
        records = ((reader.line_num, cells) for cells in reader)
        headers[separator, padded] = find_header(records, names, default_header)
    (separator, padded), header = max(headers.items(), key=lambda item: item[1].merit)
    padded = padded or all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    body = _body(path, text, header, separator, padded)
    return rows_under(f"{path}, line", header, body, names, separator)


def find_header(
    records: Iterable[Record], names: Collection[str], default: Sequence[str]
) -> Header:
    """The record near the top that has the most of the column `names`, or else the `default`."""
    known = set(map(plain_name, names))
    best, above, in_title = Header((0, 0), 0, []), 0, True
    for line, cells in islice((record for record in records if any(record[1])), _HEADER_WITHIN):
        if in_title and best.merit[0] == 0 and _is_mmlu(cells, known):
            return Header((len(_MMLU_HEADER), 2), above, list(_MMLU_HEADER))
        above, in_title = line, in_title and sum(map(bool, cells)) <= 2
        # Without a known name this is only a guess, for the message that lists columns.
        merit = len(known.intersection(map(plain_name, cells))), min(2, sum(map(bool, cells)))
        if merit > best.merit:
            best = Header(merit, line, cells)
    return Header(best.merit, 0, list(default)) if default and best.merit[0] < 2 else best


def rows_under(
    where: str, header: Header, body: Iterable[Record], names: Collection[str], separator: str
) -> list[DataRow]:
    """The records as rows, less empty ones, repeats of the header and totals."""
    keys = _keys(f"{where} {header.line}", header.cells, set(map(plain_name, names)))
    records = [(line, cells) for line, cells in body if any(map(str.strip, cells))]
    rows, totals = [], []
    for line, cells in records:
        filled = [cell.strip() for cell in cells if cell.strip()]
        if [cell.strip() for cell in cells] == keys:
            continue
        if _is_total(filled, line == records[-1][0]):
            totals.append(f"{line} ({filled[0]!r})")
            continue
        cells += [""] * (len(keys) - len(cells))
        fields = {key: cell for key, cell in zip(keys, cells, strict=False) if key}
        row = DataRow(f"{where} {line}", fields, separator)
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
        notify(f"{where} {', '.join(totals[:10])}: a spreadsheet's total is left out.")
    return rows


def _is_total(cells: list[str], is_last: bool) -> bool:
    """A heading such as `Total`, and figures. Among other rows, `average` may be a film review."""
    words = [cell for cell in cells if not _FIGURE.fullmatch(cell)]
    is_heading = len(words) == 1 and (is_last or (words[0] is cells[0] and words[0][0].isupper()))
    return is_heading and bool(_TOTAL.fullmatch(words[0]))


def _is_mmlu(cells: list[str], names: set[str]) -> bool:
    """MMLU's files have no header: a question, four options and the right one's letter."""
    letters, width = list(_MMLU_HEADER[1:5]), len(_MMLU_HEADER)
    first = [cell.strip() for cell in cells[:width]]
    is_header = plain_name(first[0]) in names or first[-4:] == letters
    return len(first) == width and first[-1] in letters and not is_header and not any(cells[width:])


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


def _lines(text: str, skip: int = 0) -> Iterator[str]:
    """One line at a time. A list of them, or a StringIO, takes several times the text's memory."""
    return (line[0] for line in islice(re.finditer(r".*\n|.+", text), skip, None))


def _body(path: Path, text: str, header: Header, separator: str, padded: bool) -> Iterator[Record]:
    """The records under the header, each with its first line."""
    if separator == "\t" and _is_unquoted(text, header, padded):
        numbered = enumerate(_lines(text, header.line), header.line + 1)
        yield from ((number, line.removesuffix("\n").split("\t")) for number, line in numbered)
        return
    lines, same_lines = tee(_lines(text, header.line))
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=padded)
    start, doubtful = header.line + 1, None
    try:
        for cells in reader:
            yield start, cells
            spanned = list(islice(same_lines, header.line + reader.line_num + 1 - start))
            widths = {line.count(separator) + 1 for line in spanned}
            if len(spanned) > 2 and widths == {len(header.cells)}:
                doubtful = doubtful or start
            start += len(spanned)
    except csv.Error as error:
        raise InterpError(
            f"{path}, line {start}: a quoted cell is not closed, or has text after its "
            'closing quote. Write a quotation mark inside a cell as "".'
        ) from error
    if doubtful:
        notify(
            f"{path}, line {doubtful}: a quoted cell has several lines that each look like a "
            'row. It is read as one cell. If its quotation mark is a stray one, write it as "".'
        )


def _is_unquoted(text: str, header: Header, padded: bool) -> bool:
    """Whether the quotation marks of a TSV file are plain text.

    Spreadsheets quote cells. Scripts leave quotation marks as they are, and a stray one then pairs
    up with a later one, and makes one cell of all between them.
    """
    lines = _lines(text, header.line)
    reader = csv.reader(lines, delimiter="\t", strict=True, skipinitialspace=padded)
    try:
        swallowed = sum("\t" in cell for cells in reader for cell in cells)
    except csv.Error:
        return True
    if not swallowed or (header.line and next(_lines(text, header.line - 1)).startswith('"')):
        return False
    filled = (line for line in _lines(text, header.line) if line.strip())
    return all(line[0] != "\t" and 0 < line.count("\t") < len(header.cells) for line in filled)
