"""A run as statistics and figures see it: named tables, and the contents of `run.json`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

# Missing is never 0 or False, so integers and booleans come back as pandas' nullable types.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int32(): pd.Int64Dtype(),
    pa.int64(): pd.Int64Dtype(),
}


class Tables:
    """Tables in a folder (read on demand) or in memory."""

    def __init__(self, source: Path | Mapping[str, pd.DataFrame], info: Mapping[str, Any]):
        self.source = source
        self.info = info

    @property
    def seed(self) -> int:
        return int(self.info.get("study", {}).get("seed", 0))

    def __contains__(self, name: str) -> bool:
        """Whether the table exists and has a row."""
        dataset = self._dataset(name)
        return dataset is not None and dataset.count_rows() > 0

    def read(
        self, name: str, columns: Sequence[str] | None = None, **where: Collection[Any]
    ) -> pd.DataFrame:
        """Some columns of the rows that match, as in `read("lens", target=["written"])`."""
        return _frame(self._scanner(name, columns, where).to_table())

    def batches(
        self, name: str, columns: Sequence[str] | None = None, **where: Collection[Any]
    ) -> Iterator[pd.DataFrame]:
        """The same rows as `read`, a few thousand at a time."""
        for batch in self._scanner(name, columns, where, batch_size=4096).to_batches():
            if batch.num_rows:
                yield _frame(batch)

    def _scanner(
        self,
        name: str,
        columns: Sequence[str] | None,
        where: Mapping[str, Collection[Any]],
        **options: Any,
    ) -> ds.Scanner:
        dataset = self._dataset(name)
        if dataset is None:
            raise KeyError(name)
        keep = ds.scalar(True)
        for column, values in where.items():
            keep &= ds.field(column).isin(pa.array(list(values), dataset.schema.field(column).type))
        names = None if columns is None else list(columns)
        return dataset.scanner(columns=names, filter=keep, fragment_readahead=1, **options)

    def _dataset(self, name: str) -> ds.Dataset | None:
        if isinstance(self.source, Path):
            path = self.source / f"{name}.parquet"
            return ds.dataset(path, format="parquet") if path.exists() else None
        if name not in self.source:
            return None
        return ds.dataset(pa.Table.from_pandas(self.source[name], preserve_index=False))


def _frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    return table.to_pandas(types_mapper=_NULLABLE.get, ignore_metadata=True)
