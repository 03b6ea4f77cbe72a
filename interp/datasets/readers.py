"""Rows from a file of any kind that we read, each with the place where it starts."""

import gzip
import io
import json
import re
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from interp.datasets.row import DataRow
from interp.datasets.tables import table_rows
from interp.datasets.workbooks import workbook_rows
from interp.errors import InterpError, notify

MAX_BYTES = 500_000_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PACKED_SUFFIXES = (".parquet", ".eval", ".gz", *WORKBOOK_SUFFIXES)

# A file that is one JSON object keeps its rows under one of these names.
_ROWS_UNDER = ("samples", "examples", "results", "data", "rows", "records", "items", "questions")
_SPACE = re.compile(r"\s*")


def read_rows(
    path: Path, names: Collection[str], default_header: Sequence[str] = (), limit: int = MAX_BYTES
) -> list[DataRow]:
    """Every row of a file of up to `limit` bytes, counted after unpacking.

    A table's header is the line that holds the most of the column `names`. A table with no such
    line has `default_header`.
    """
    content = _read_bytes(path, limit)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not content:
        rows = []
    elif content.startswith(b"PAR1"):
        rows = _parquet_rows(path, content, limit)
    elif content.startswith(b"PK\3\4") and suffix in WORKBOOK_SUFFIXES:
        rows = workbook_rows(path, content, limit, names, default_header)
    elif content.startswith(b"PK\3\4"):
        rows = _inspect_rows(path, content, limit)
    else:
        text = _decode(path, content)
        looks_like_json = suffix not in TABLE_SUFFIXES and text.lstrip().startswith(("{", "["))
        if suffix in JSON_SUFFIXES or looks_like_json:
            rows = _unwrapped(path, list(_json_rows(path, text)))
        else:
            rows = table_rows(path, text, names, default_header)
    if not rows:
        raise InterpError(f"{path} has no rows.")
    return rows


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        _check_size(path, path.stat().st_size, limit)
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InterpError(f"{path} is a damaged or unfinished gzip file.") from error
    except OSError as error:
        raise InterpError(f"Cannot read {path}: {error.strerror}.") from error
    _check_size(path, len(content), limit)
    return content


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InterpError(f"{path} is over the limit of {limit // 10**6:,} MB. Split it.")


def _decode(path: Path, content: bytes) -> str:
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    if "\0" in text[:10]:
        raise InterpError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or UTF-8 JSON Lines.")
    if text and encoding not in ("utf-8", decoded.detector.sniffed_encoding):
        _refuse_damaged_utf8(path, content)
        notify(f"{path} is not UTF-8, and is read as {encoding}. If that is wrong, save as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _refuse_damaged_utf8(path: Path, content: bytes) -> None:
    """One cut character must not turn every `−` of a file into `âˆ’`."""
    from ftfy.badness import is_bad

    # This codec of ftfy's gives a character to the five bytes that Windows-1252 leaves out.
    if is_bad(content.decode("sloppy-windows-1252")):
        line = 1 + content.decode(errors="replace").partition("\ufffd")[0].count("\n")
        raise InterpError(f"{path}, line {line}: a character is cut, or is not UTF-8. Mend it.")


def _parquet_rows(path: Path, content: bytes, limit: int) -> list[DataRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    records, size = [], 0
    try:
        for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(batch_size=256):
            _check_size(path, size := size + batch.nbytes, limit)
            records += batch.to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InterpError(f"{path} is a damaged or unfinished Parquet file.") from error
    return [DataRow(f"{path}, row {number}", fields) for number, fields in enumerate(records, 1)]


def _inspect_rows(path: Path, content: bytes, limit: int) -> list[DataRow]:
    """Inspect's `.eval` log is a zip archive, packed with Zstandard, with one file per sample."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    damaged = (zipfile.BadZipFile, zlib.error, ZstdError, RuntimeError, ValueError, TypeError)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        # A sample that was run again is added again, and the later one counts.
        members = {member.filename: member for member in archive.infolist()}
        names = [name for name in members if re.fullmatch(r"samples/.+\.json", name)]
        _check_size(path, sum(members[name].file_size for name in names), limit)
        rows = [DataRow(f"{path}, {name}", dict(json.loads(archive.read(name)))) for name in names]
    except damaged as error:
        raise InterpError(f"{path} is a damaged or unfinished archive.") from error
    if not rows:
        raise InterpError(
            f"{path} is an archive with no samples of Inspect in it. "
            "Unpack it or, if it is a spreadsheet, save it as .xlsx."
        )
    return rows


def _unwrapped(path: Path, rows: list[DataRow]) -> list[DataRow]:
    """The rows inside a file that is one object, as BIG-Bench Hard's and Inspect's are."""
    ours = ("question", "answer", "algorithm", "response")
    if len(rows) != 1 or any(map(rows[0].keys_like, ours)):
        return rows
    for name in _ROWS_UNDER:
        items = rows[0].fields.get(name)
        if isinstance(items, list) and all(isinstance(item, dict) for item in items):
            return [DataRow(f"{path}, item {n} of {name!r}", row) for n, row in enumerate(items, 1)]
    return rows


def _json_rows(path: Path, text: str) -> Iterator[DataRow]:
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
        yield DataRow(where, fields)
        end = _skip_space(text, end)
        end = _skip_space(text, end + text.startswith(",", end))
        line += text.count("\n", start, end)
        start = end
    if in_array and text[start:].strip() != "]":
        raise InterpError(f"{path}, line {line}: expected the JSON array's ']', and nothing after.")


def _skip_space(text: str, start: int) -> int:
    return next(_SPACE.finditer(text, start)).end()


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice")
    return fields
