"""The run folder on disk."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from interp.errors import InterpError
from interp.output import DRAFTS, write_atomically, writing
from interp.runs.manifest import Manifest
from interp.runs.schema import FORMAT_VERSION
from interp.runs.upgrade import is_first_format, upgraded_tables
from interp.stats.tables import PART_NAME, Tables

#: A path inside the run with its new content, or with None if the file is to be deleted.
Change = tuple[str, bytes | None]
_LOCK = ".lock"
#: The changes that mark a run as unfinished. Its page must not outlive the summary that it shows.
UNFINISHED = (("summary.json", None), ("report.html", None))


class FolderBusy(InterpError):
    """Another process holds the folder's lock."""


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def parquet_bytes(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue().to_pybytes()


def table_file(table: str, shard: str) -> str:
    return f"{table}.parquet/{shard}.parquet"


def manifest_file(shard: str) -> str:
    return f"parts/{shard}.json"


def deletions(manifests: Mapping[str, Manifest]) -> Iterator[Change]:
    """The changes that delete these shards."""
    for shard, manifest in manifests.items():
        yield from ((path, None) for path in (manifest_file(shard), *manifest.files))


class RunFolder:
    """A shard is one file per table, and a manifest in `parts/` that lists them."""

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
    def is_from_earlier_release(self) -> bool:
        return int(self.info["format_version"]) < FORMAT_VERSION

    @property
    def tables(self) -> Tables:
        return upgraded_tables(Tables(self.path, self.info))

    @property
    def pending(self) -> set[str]:
        """The labels of the changes that have a journal, and are not yet applied in full."""
        return {path.stem.removeprefix(".") for path in self.path.glob(".*.journal")}

    def check_usable(self) -> None:
        """It is new, empty or a run, which may have been interrupted before it had a record."""
        interrupted = self.pending and (self.path / _LOCK).exists()
        if self.path.exists() and not (self.started or interrupted or _is_empty(self.path)):
            raise InterpError(
                f"{self.path} holds something other than a run. Choose another --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process in the folder, and finish what an interrupted one left half done.

        The system frees the lock if we are killed.
        """
        with writing(self.path):
            self.check_usable()
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
            except filelock.Timeout:
                raise FolderBusy(f"Another process is working in {self.path}.") from None
        with lock:
            self.recover()
            yield

    def manifest(self, shard: str) -> Manifest | None:
        """None where the manifest is missing or cannot be read."""
        try:
            manifest = Manifest.parse((self.path / manifest_file(shard)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        if not manifest.files and is_first_format(self.info):
            # That format listed no files, so a shard has whichever are there.
            paths = self.path.glob(table_file("[!.]*", shard))
            names = (table_file(path.parent.stem, shard) for path in paths)
            manifest.files = {name: self.checksum(name) or "" for name in names}
        return manifest

    def manifests(self, stage: str = "*") -> dict[str, Manifest]:
        names = shard_names(self.path.glob(manifest_file(f"{stage}-*")))
        return {name: manifest for name in names if (manifest := self.manifest(name))}

    def table_files(self, shard: str) -> list[Path]:
        """The files of the shard's tables, as its manifest lists them."""
        manifest = self.manifest(shard) or Manifest()
        return sorted(self.inside(name) for name in manifest.files if name.endswith(".parquet"))

    def shard_files(self, table: str) -> list[Path]:
        """The files of one table, a shard each."""
        shards = shard_names(self.path.glob(table_file(table, "*")))
        return [self.path / table_file(table, shard) for shard in shards]

    def read_shard(self, shard: str) -> dict[str, pa.Table]:
        return {path.parent.stem: pq.read_table(path) for path in self.table_files(shard)}

    @property
    def usage(self) -> dict[str, float]:
        """The manifests, added up."""
        total: Counter[str] = Counter()
        for manifest in self.manifests().values():
            total.update(manifest.usage)
        return dict(total)

    def checksum(self, name: str) -> str | None:
        try:
            with (self.path / name).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def change(self, label: str, files: Iterable[Change]) -> None:
        """Write these files, and delete those whose content is None: all of them, or none.

        New content waits in hidden files until a journal lists every change. If we are killed
        after that, `recover` finishes the job.
        """
        journal = {}
        for name, content in files:
            journal[name] = content is not None
            if content is not None:
                write_atomically(self._waiting(name), content)
        write_atomically(path := self.path / f".{label}.journal", json.dumps(journal))
        self._apply(path)

    def recover(self, label: str = "*") -> None:
        """Finish the changes that have a journal."""
        for journal in self.path.glob(f".{label}.journal"):
            self._apply(journal)

    def texts_file(self, shard: str) -> Path:
        """Where the texts that a shard has not stored yet are kept as they grow."""
        return self.path / f".{shard}.texts"

    def remove_drafts(self) -> None:
        """Remove what interrupted changes left behind. No worker may be writing."""
        with writing(self.path):
            for path in (*self.path.rglob(DRAFTS), *self.path.rglob(".*.*.next")):
                path.unlink()

    def _waiting(self, name: str) -> Path:
        # The leading dot hides the file from pandas.
        return (path := self.inside(name)).with_name(f".{path.name}.next")

    def inside(self, name: str) -> Path:
        """The path of a file that a manifest or journal names, which must not lead elsewhere."""
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InterpError(f"A record in {self.path} names {name}, which is outside the run.")
        return self.path / name

    def _apply(self, journal: Path) -> None:
        with writing(self.path):
            for name, written in json.loads(journal.read_bytes()).items():
                path = self.inside(name)
                if not written:
                    path.unlink(missing_ok=True)
                    if path.parent.suffix == ".parquet":
                        with suppress(OSError):  # A table's folder goes with its last file.
                            path.parent.rmdir()
                elif self._waiting(name).exists():
                    self._waiting(name).replace(path)
            journal.unlink()


def shard_names(files: Iterable[Path]) -> list[str]:
    """The shards that these files belong to. A copy such as `batch-000001 2.json` is of none."""
    return sorted({path.stem for path in files if PART_NAME.fullmatch(path.stem)})


def _is_empty(path: Path) -> bool:
    """Whether this is a folder with nothing in it but hidden files, and folders like itself."""
    return path.is_dir() and all(
        inner.name.startswith(".") or _is_empty(inner) for inner in path.iterdir()
    )
