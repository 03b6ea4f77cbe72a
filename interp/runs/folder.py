"""The run folder on disk."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from interp.errors import InterpError
from interp.runs.atomic import write_atomically
from interp.runs.schema import FORMAT_VERSION
from interp.stats.tables import Tables

_LOCK = ".lock"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def write_parquet(path: Path, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    write_atomically(path, buffer.getvalue().to_pybytes())


class RunFolder:
    """A part is one file per table. It counts as done once its receipt is in `parts/`."""

    def __init__(self, path: Path):
        self.path = path

    @property
    def started(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def info(self) -> dict[str, Any]:
        try:
            info = json.loads((self.path / "run.json").read_bytes())
            version = int(info["format_version"])
            if version <= FORMAT_VERSION and not isinstance(info["study"], dict):
                raise TypeError
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InterpError(f"{self.path} is not a run: it has no readable run.json.") from error
        if version > FORMAT_VERSION:
            raise InterpError(
                f"{self.path} has format version {version}. Upgrade interp to open it."
            )
        return info

    @property
    def tables(self) -> Tables:
        return Tables(self.path, self.info)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process in the folder. The system frees the lock if we are killed."""
        if (
            self.path.exists()
            and not self.started
            and (
                not self.path.is_dir()
                or any(not p.name.startswith(".") for p in self.path.iterdir())
            )
        ):
            raise InterpError(
                f"{self.path} holds something other than a run. Choose another --out."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InterpError(f"Another process is working in {self.path}.") from None
        with lock:
            yield

    def discard_unfinished(self) -> None:
        """Remove what a part left behind without getting its receipt."""
        for path in self.path.rglob(".*.tmp"):
            path.unlink()
        for path in self.path.glob("*.parquet/*.parquet"):
            if not self._receipt(path.stem).exists():
                path.unlink()

    def is_done(self, part: str) -> bool:
        """A part whose requests failed for a passing reason is stored, but is tried again."""
        return self._receipt(part).exists() and not self._failed_try(part)

    def write_part(
        self, part: str, tables: Mapping[str, pa.Table], usage: Mapping[str, float]
    ) -> None:
        # With `problems` last, a reader never meets a problem whose other rows are missing.
        for name in sorted(tables, key="problems".__eq__):
            write_parquet(self.path / f"{name}.parquet" / f"{part}.parquet", tables[name])
        spent = Counter(usage)
        if earlier := self._failed_try(part):
            del earlier["failed_requests"]
            spent.update(earlier)
            for path in self.path.glob(f"*.parquet/{part}.parquet"):
                if path.parent.stem not in tables:
                    path.unlink()
        write_json(self._receipt(part), spent)

    @property
    def usage(self) -> dict[str, float]:
        """The receipts, added up."""
        total: Counter[str] = Counter()
        for receipt in sorted((self.path / "parts").glob("*.json")):
            total.update(json.loads(receipt.read_bytes()))
        return dict(total)

    def _failed_try(self, part: str) -> dict[str, float]:
        """The part's receipt, if it has one that counts failed requests."""
        path = self._receipt(part)
        receipt = json.loads(path.read_bytes()) if path.exists() else {}
        return receipt if receipt.get("failed_requests") else {}

    def _receipt(self, part: str) -> Path:
        return self.path / "parts" / f"{part}.json"
