"""A shard of a run: what a plan wants it to hold, and the rows that it holds.

On disk and in the manual, a shard is called a part, and its manifest a receipt.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from interp.analyses.framework.work import ALL, Rows, Work
from interp.runs.folder import Change, RunFolder, manifest_file, parquet_bytes, table_file
from interp.runs.manifest import Manifest
from interp.runs.plan import Job
from interp.runs.schema import common_schema, conformed, joined, to_table


@dataclass(frozen=True)
class Assignment:
    """One piece of work on some problems. `version` covers all else that its rows depend on.

    One problem is expected to take `tokens`, and one call gets `at_once` problems at most.
    """

    work: Work
    version: str
    problems: tuple[str, ...]
    choice: Any = None
    tokens: float = 0.0
    at_once: int = ALL


@dataclass(frozen=True)
class Shard:
    """`stage` is the first pass or a follow-up's name."""

    stage: str
    index: int
    jobs: Sequence[Job]
    assignments: Sequence[Assignment]

    @property
    def name(self) -> str:
        return f"{self.stage}-{self.index:06}"

    def missing(self, manifest: Manifest | None) -> list[tuple[Assignment, list[str]]]:
        """The work that the manifest does not cover, with the problems that it is still due on.

        Work on more problems than one call gets is listed in equal pieces.
        """
        missing = []
        for asked in self.assignments:
            done = set(manifest.done(asked.work.name, asked.version) if manifest else ())
            if due := [name for name in asked.problems if name not in done]:
                pieces = np.array_split(np.array(due, object), -(-len(due) // asked.at_once))
                missing += [(asked, piece.tolist()) for piece in pieces]
        return missing

    def accepts(self, manifest: Manifest) -> bool:
        """Whether all that a stored shard holds belongs in this one as it is."""
        labels = {job.id: job.label for job in self.jobs}
        wanted = {(a.work.name, a.version): set(a.problems) for a in self.assignments}
        return all(labels.get(name) == label for name, label in manifest.problems.items()) and all(
            set(record["problems"]) <= wanted.get((name, record["version"]), set())
            for name, record in manifest.work.items()
        )


@dataclass
class Contents:
    """The rows of one shard while they are gathered, from stored shards and from new work."""

    shard: Shard
    usage: Counter[str] = field(default_factory=Counter)
    _rows: dict[str, dict[str, list[pa.Table]]] = field(default_factory=dict)
    _done: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _filled: dict[tuple[str, int], dict[str, Any]] = field(default_factory=dict)
    _files: dict[str, bytes] = field(default_factory=dict)

    def resume(self, folder: RunFolder) -> None:
        """Take the rows and the usage that are stored under this shard's own name, if any."""
        if manifest := folder.manifest(self.shard.name):
            self.take(manifest, folder.read_shard(self.shard.name))
            self.usage.update(manifest.usage)

    def take(self, manifest: Manifest, tables: Mapping[str, pa.Table]) -> None:
        """Keep the rows of a stored shard that this one wants and its manifest vouches for."""
        for asked in self.shard.assignments:
            work = asked.work
            valid = set(manifest.done(work.name, asked.version)) & set(asked.problems)
            if not valid:
                continue
            self._done[work.name] |= valid
            wanted = pc.field("problem_id").isin(list(valid))
            for name in work.tables.keys() & tables.keys():
                self._keep(work, name, rows_of(work, tables[name]).filter(wanted))
            if work.fills and "steps" in tables:
                steps = rows_of(work, tables["steps"]).filter(wanted)
                self._fill(steps.select(["problem_id", "step", *work.fills]).to_pylist())

    def add(self, work: Work, problems: Sequence[str], output: Iterator[tuple[str, Any]]) -> None:
        """Gather what new work yields. If it raises, nothing of it is kept."""
        tables, filled, files = [], [], {}
        for name, rows in output:
            if isinstance(rows, bytes):
                files[name] = rows
            elif name not in work.tables and name == "steps":
                filled += rows
            elif len(rows):
                tables.append((name, to_table(name, rows, work.tables[name])))
        for name, table in tables:
            self._keep(work, name, table)
        self._fill(filled)
        self._files |= files
        self._done[work.name] |= set(problems)

    def table(self, name: str) -> pa.Table | None:
        """In the order of the plan's problems, and then of its work, however they were gathered."""
        by_work = self._rows.get(name, {})
        works = [asked.work for asked in self.shard.assignments if asked.work.name in by_work]
        if not works:
            return None
        pieces = [piece for work in works for piece in by_work[work.name]]
        table = joined(name, pieces, works[0].tables[name])
        ids = pa.array([job.id for job in self.shard.jobs])
        places = pc.index_in(table["problem_id"], ids).to_numpy()
        table = table.take(np.argsort(places, kind="stable"))
        if name == "problems":
            jobs = [self.shard.jobs[place] for place in np.sort(places)]
            fields = {"source_id": "source", "sample": "sample", "split": "split"}
            labels = {key: [getattr(job, attr) for job in jobs] for key, attr in fields.items()}
            table = with_columns(table, labels)
        if name == "steps":
            keys = zip(table["problem_id"].to_pylist(), table["step"].to_pylist(), strict=True)
            rows = [self._filled.get(key, {}) for key in keys]
            filled = [column for asked in self.shard.assignments for column in asked.work.fills]
            table = with_columns(
                table, {column: [row.get(column) for row in rows] for column in filled}
            )
        return table

    def files(self, folder: RunFolder, final: bool = True) -> Iterator[Change]:
        """The changes that store this shard. Unless `final`, its work is to be tried again."""
        name, manifest = self.shard.name, Manifest(usage=dict(self.usage))
        tables = {table_file(table, name): self.table(table) for table in self._rows}
        files = {path: parquet_bytes(table) for path, table in tables.items() if table}
        for path, content in (files | self._files).items():
            yield manifest.add_file(path, content)
        for stored in folder.table_files(name):
            if (path := stored.relative_to(folder.path).as_posix()) not in files:
                yield path, None
        held = set().union(*self._done.values())
        manifest.problems = {job.id: job.label for job in self.shard.jobs if job.id in held}
        for asked in self.shard.assignments if final else ():
            if done := [id for id in asked.problems if id in self._done[asked.work.name]]:
                manifest.work[asked.work.name] = {"version": asked.version, "problems": done}
        yield manifest_file(name), manifest.to_bytes()

    @property
    def is_empty(self) -> bool:
        return not any(self._done.values())

    def _keep(self, work: Work, name: str, table: pa.Table) -> None:
        if len(table):
            self._rows.setdefault(name, {}).setdefault(work.name, []).append(table)

    def _fill(self, rows: Rows) -> None:
        assert not isinstance(rows, Mapping)
        for row in rows:
            self._filled.setdefault((row["problem_id"], row["step"]), {}).update(row)


def settle_columns(folder: RunFolder, works: Sequence[Work]) -> None:
    """Give all shards of a table the same columns and types, which pandas needs to read them."""
    for name, declared in {n: s for work in works for n, s in work.tables.items()}.items():
        if not (schemas := {path: pq.read_schema(path) for path in folder.shard_files(name)}):
            continue
        common = common_schema(name, list(schemas.values()), declared)
        for path, schema in schemas.items():
            if not schema.equals(common) and (manifest := folder.manifest(shard := path.stem)):
                content = parquet_bytes(conformed(name, pq.read_table(path), common))
                table = manifest.add_file(table_file(name, shard), content)
                folder.change(shard, [table, (manifest_file(shard), manifest.to_bytes())])


def rows_of(work: Work, table: pa.Table) -> pa.Table:
    """The rows that this work wrote, in a table that other work may write to as well."""
    for column, values in work.marks.items():
        if column in table.column_names:
            table = table.filter(pc.field(column).isin(list(values)))
    return table


def with_columns(table: pa.Table, columns: Mapping[str, list[Any]]) -> pa.Table:
    for name, values in columns.items():
        column = table.schema.field(name)
        index = table.schema.get_field_index(name)
        table = table.set_column(index, column, pa.array(values, column.type))
    return table
