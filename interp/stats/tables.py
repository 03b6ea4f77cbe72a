"""A run as statistics and figures see it: named tables, and the contents of `run.json`."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from interp.errors import InterpError

# Missing is never 0 or False, so integers and booleans come back as pandas' nullable types.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int32(): pd.Int64Dtype(),
    pa.int64(): pd.Int64Dtype(),
}
_CHUNK_ROWS = 500_000
_REMEMBERED_ROWS = 20_000
#: The name of a part of a run: its stage and its number.
PART_NAME = re.compile(r"[a-z][a-z0-9_]*-\d{6,}")

Row = dict[str, Any]
# Files, each with what tells it from another that later takes its name.
_Files = tuple[tuple[Path, int, int, int], ...]
#: Each column's type: `str`, `int`, `float`, `bool`, a name such as "float32", or `[one of these]`.
Columns = Mapping[str, Any]


class Tables:
    """Tables in a folder (read on demand) or in memory."""

    def __init__(self, source: Path | Mapping[str, pd.DataFrame], info: Mapping[str, Any]):
        self.source = source
        self.info = info
        #: In a comparison, the same model's run on the text that all the models read.
        self.same_text: Tables | None = None
        self._frames = {} if isinstance(source, Path) else source
        self._remembered: dict[object, tuple[object, pd.DataFrame]] = {}

    def including(self, frames: Mapping[str, pd.DataFrame]) -> "Tables":
        """The same run with more tables, which hide stored ones of the same name."""
        tables = Tables(self.source, self.info)
        tables._frames = {**self._frames, **frames}
        return tables

    @property
    def seed(self) -> int:
        return int(self.info.get("study", {}).get("seed", 0))

    @property
    def model(self) -> Mapping[str, Any]:
        """What `run.json` says of the model. A server or a scored file says little."""
        return self.info.get("model") or {}

    @property
    def names(self) -> list[str]:
        stored = self.source.glob("*.parquet") if isinstance(self.source, Path) else ()
        return sorted(name for name in {*self._frames, *(p.stem for p in stored)} if name in self)

    def __contains__(self, name: str) -> bool:
        """Whether the table exists and has a row."""
        if name in self._frames:
            return len(self._frames[name]) > 0
        return _has_rows(self._files(name) or ())

    def is_measured(self, name: str) -> bool:
        """Whether the table is stored in parts, as the rows that came from a model are."""
        return isinstance(self.source, Path) and (self.source / f"{name}.parquet").is_dir()

    def table(self, name: str) -> pd.DataFrame:
        """A whole table."""
        if name not in self._frames and self._dataset(name) is None:
            raise InterpError(f"The run has no table {name!r}. It has: {', '.join(self.names)}.")
        return self.read(name)

    def read(
        self, name: str, columns: Sequence[str] | None = None, **where: Collection[Any]
    ) -> pd.DataFrame:
        """Some columns of the rows that match, as in `read("steps", ["live"], step=[1, 2])`.

        A column that the table lacks, as in a run from before it was added, is all missing.
        """
        return _frame(self._scanner(name, columns, where).to_table())

    def remembered(
        self, key: object, names: Sequence[str], compute: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        """A copy of `compute()`. A small one is reused until one of the tables `names` changes."""
        state = [self._files(name) for name in names]
        if key in self._remembered and self._remembered[key][0] == state:
            return self._remembered[key][1].copy()
        frame = compute()
        if len(frame) <= _REMEMBERED_ROWS:
            self._remembered[key] = state, frame.copy()
        return frame

    def batches(
        self, name: str, columns: Sequence[str] | None = None, **where: Collection[Any]
    ) -> Iterator[pd.DataFrame]:
        """The same rows as `read`, a few thousand at a time."""
        for batch in self._scanner(name, columns, where, batch_size=4096).to_batches():
            if batch.num_rows:
                yield _frame(batch)

    def chunks(
        self, name: str, columns: Sequence[str], **where: Collection[Any]
    ) -> Iterator[pd.DataFrame]:
        """Like `batches`, but in pieces large enough for narrow rows, however small the parts."""
        held, rows = [], 0
        for batch in self._scanner(name, columns, where, batch_readahead=1).to_batches():
            held.append(batch)
            rows += batch.num_rows
            if rows >= _CHUNK_ROWS:
                yield _frame(pa.Table.from_batches(held))
                held, rows = [], 0
        if rows:
            yield _frame(pa.Table.from_batches(held))

    def _scanner(
        self,
        name: str,
        columns: Sequence[str] | None,
        where: Mapping[str, Collection[Any]],
        **options: Any,
    ) -> ds.Scanner:
        dataset = self._dataset(name, None if columns is None else {*columns, *where})
        if dataset is None:
            raise KeyError(name)
        keep, kinds = ds.scalar(True), {field.name: field.type for field in dataset.schema}
        for column, values in where.items():
            # A column that is absent, or has no value and so no type, matches only None.
            if (kind := kinds.get(column, pa.null())) == pa.null():
                keep &= ds.scalar(any(value is None for value in values))
            else:
                keep &= ds.field(column).isin(pa.array(list(values), kind))
        names = columns and {
            column: ds.field(column) if column in kinds else ds.scalar(None) for column in columns
        }
        return dataset.scanner(columns=names, filter=keep, fragment_readahead=1, **options)

    def _dataset(self, name: str, needed: Collection[str] | None = None) -> ds.Dataset | None:
        if name in self._frames:
            frame = self._frames[name] if needed is None else self._frames[name].filter(needed)
            return ds.dataset(pa.Table.from_pandas(frame, preserve_index=False))
        files = self._files(name)
        return None if files is None else _open(files)

    def _files(self, name: str) -> _Files | None:
        """A table's file or parts, without whatever else a file manager has left among them."""
        if not isinstance(self.source, Path):
            return None
        if not (path := self.source / f"{name}.parquet").exists():
            return None
        files = sorted(path.glob("[!.]*.parquet")) if path.is_dir() else [path]
        # A sync tool's copy, such as `batch-000001 2.parquet`, would count its rows twice.
        files = [file for file in files if PART_NAME.fullmatch(file.stem)] or files
        stats = {file.absolute(): file.stat() for file in files}
        return tuple((file, s.st_ino, s.st_size, s.st_mtime_ns) for file, s in stats.items())


def columns(**types: Any) -> pa.Schema:
    """The schema of a measured table. `docs/run-format.md` says what each column means.

    >>> [str(kind) for kind in columns(step=int, mass=["float32"]).types]
    ['string', 'int32', 'list<item: float>']
    """
    return _schema({"problem_id": str, **types}, whole="int32")


def _schema(types: Columns, whole: str) -> pa.Schema:
    names = {str: "string", int: whole, float: "float64", bool: "bool"}

    def arrow(kind: Any) -> pa.DataType:
        if isinstance(kind, list):
            return pa.list_(arrow(kind[0]))
        return pa.type_for_alias(names.get(kind, kind))

    return pa.schema({name: arrow(kind) for name, kind in types.items()})


def typed(rows: Sequence[Row], types: Columns) -> pd.DataFrame:
    """The rows as a table with every one of the columns, so that all runs' tables are alike."""
    frame, schema = pd.DataFrame(rows, columns=list(types), dtype=object), _schema(types, "int64")
    return _frame(pa.Table.from_pandas(frame, schema, preserve_index=False))


# One report reads the same few tables hundreds of times.
@lru_cache(maxsize=64)
def _open(files: _Files) -> ds.Dataset:
    for file, _, size, _ in files:
        with file.open("rb") as content:
            content.seek(max(0, size - 4))
            if content.read() != b"PAR1":
                raise InterpError(f"{file} is damaged, or was not copied whole.")
    return ds.dataset([str(file) for file, *_ in files], format="parquet")


@lru_cache(maxsize=64)
def _has_rows(files: _Files) -> bool:
    return any(part.count_rows() for part in _open(files).get_fragments())


def _frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    return table.to_pandas(types_mapper=_NULLABLE.get, ignore_metadata=True)
