"""Rows from CSV, TSV, JSON Lines and JSON files, each with the line that it starts on."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from interp.errors import InterpError

MAX_BYTES = 500_000_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv")

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 30
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Row:
    """One record. `where` names it in messages, and `separator` is set if it came from a table."""

    where: str
    fields: dict[str, Any]
    separator: str | None = None

    def error(self, cause: str) -> InterpError:
        return InterpError(f"{self.where}: {cause}")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without the differences that people do not mean.

    >>> plain_name(" Model  Answer ")
    'model_answer'
    """
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_rows(
    path: Path, names: Collection[str], default_header: Sequence[str] = (), limit: int = MAX_BYTES
) -> list[Row]:
    """Every row of a file of up to `limit` bytes.

    A table's header is the line that holds the most of the column `names`, which also settles the
    separator. A table with no such line has `default_header`.
    """
    text = _read_text(path, limit)
    suffix = path.suffix.lower()
    looks_like_json = suffix not in TABLE_SUFFIXES and text.lstrip().startswith(("{", "["))
    if suffix in JSON_SUFFIXES or looks_like_json:
        rows = list(_json_rows(path, text))
    else:
        rows = list(_table_rows(path, text, {plain_name(name) for name in names}, default_header))
    if not rows:
        raise InterpError(f"{path} has no rows.")
    return rows


def _read_text(path: Path, limit: int) -> str:
    try:
        if path.stat().st_size > limit:
            raise InterpError(f"{path} is over the limit of {limit // 10**6:,} MB. Split it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InterpError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from error
    if "\0" in text[:10]:
        raise _not_utf8(path, 1)
    return text


def _not_utf8(path: Path, line: int) -> InterpError:
    return InterpError(
        f"{path}, line {line}: this is not UTF-8 text. Save it as 'CSV UTF-8' or UTF-8 JSON Lines."
    )


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """Objects that follow one another, or the items of one array."""
    decoder = json.JSONDecoder(object_pairs_hook=_json_object)
    start = _skip_space(text, 0)
    in_array = text.startswith("[", start)
    start = _skip_space(text, start + in_array)
    line = 1 + text.count("\n", 0, start)
    while start < len(text) and not (in_array and text[start] == "]"):
        where = f"{path}, line {line}"
        try:
            fields, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InterpError(f"{where}: the row is not valid JSON ({error}).") from error
        if not isinstance(fields, dict):
            raise InterpError(f'{where}: a row must be a JSON object, like {{"question": ...}}.')
        yield Row(where, fields)
        end = _skip_space(text, end)
        end = _skip_space(text, end + text.startswith(",", end))
        line += text.count("\n", start, end)
        start = end
    if in_array and text[start:].strip() != "]":
        raise InterpError(f"{path}, line {line}: expected the JSON array's ']', and nothing after.")


def _skip_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    assert match
    return match.end()


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice")
    return fields


def _table_rows(
    path: Path, text: str, names: set[str], default_header: Sequence[str]
) -> Iterator[Row]:
    # The default limit of 128 KB is less than one long response.
    csv.field_size_limit(MAX_BYTES)
    separator, header_line, header = _find_header(text, names)
    if default_header and sum(plain_name(cell) in names for cell in header) < 2:
        header_line, header = 0, list(default_header)
    keys = _keys(f"{path}, line {header_line}", header, names)
    padded = all(cell.startswith(" ") for cell in header[1:] if cell)
    records = _body(path, text, header_line, separator, len(keys), padded)
    for line, cells in records:
        if not "".join(cells).strip() or [cell.strip() for cell in cells] == keys:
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
        yield row


def _find_header(text: str, names: set[str]) -> tuple[str, int, list[str]]:
    """The separator, and the header's last line and cells. Ties go to the widest, then first."""
    top = text[:1_000_000]
    best, found = (0, 0), (",", 0, list[str]())
    for separator, padded in product(_SEPARATORS, (False, True)):
        reader = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=padded)
        with suppress(csv.Error):
            for cells in islice(filter(any, reader), _HEADER_WITHIN):
                known = len(names.intersection(map(plain_name, cells)))
                # Without a known name this is only a guess, for the message that lists columns.
                merit = (known, min(2, sum(map(bool, cells))))
                if merit > best:
                    # A leading space records that this table's quotes come after padding.
                    cells = [f" {cell}" for cell in cells] if padded else cells
                    best, found = merit, (separator, reader.line_num, cells)
    return found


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
