"""Bringing stored parts up to date before a run goes on: their receipts, and their columns."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from interp.analyses.work import ALL, Work
from interp.runs import growth, stages
from interp.runs.folder import RunFolder, json_bytes, parquet_bytes, receipt_file, table_file
from interp.runs.parts import Part
from interp.runs.plan import Plan
from interp.runs.receipts import Receipt
from interp.runs.schema import FORMAT_VERSION, common_schema, conformed


def check_format_1(folder: RunFolder, earlier: Plan) -> None:
    """Format 1 has one hash for all problems, which leaves out given responses' finish reasons."""
    if earlier.inputs != folder.info["inputs"]:
        raise growth.other_problems(folder, "of at least one")
    problems = {job.id: job.problem for job in earlier.jobs}
    for part in folder.receipts():
        path = folder.path / table_file("problems", part)
        try:
            rows = pq.read_table(path, columns=["problem_id", "finish_reason"]).to_pylist()
        except (OSError, pa.ArrowException):
            continue  # A follow-up has no such file, and a damaged part is done again.
        for row in rows:
            problem = problems[row["problem_id"]]
            if problem.response is not None and problem.cut_off != (
                row["finish_reason"] == "length"
            ):
                raise growth.other_problems(folder, f"of {row['problem_id']}")


def from_format_1(folder: RunFolder, earlier: Plan) -> None:
    """Write full receipts. The `earlier` plan, of the stored study, says what each part holds."""
    info, stored = folder.info, folder.receipts()
    size = info["study"]["batch_size"]
    parts = stages.first_pass(earlier, size)
    whole = all(part.name in stored for part in parts)
    for work in earlier.works:
        if work.follow_up and whole and folder.receipts(work.name):
            count = ALL if work.follow_up.together == ALL else size
            parts += stages.follow_up(earlier, work, folder, count)
    known = {part.name: part for part in parts}

    def changes() -> Iterator[tuple[str, bytes | None]]:
        for name, receipt in stored.items():
            files = [path.relative_to(folder.path).as_posix() for path in folder.table_files(name)]
            if name in known:
                yield receipt_file(name), _receipt(folder, known[name], receipt, files).to_bytes()
            else:
                yield from ((file, None) for file in (receipt_file(name), *files))
        yield "run.json", json_bytes(info | {"format_version": FORMAT_VERSION})

    folder.change("migration", changes())


def settle_columns(folder: RunFolder, works: Sequence[Work]) -> None:
    """Give all parts of a table the same columns and types, which pandas needs to read them."""
    for name, declared in {n: s for work in works for n, s in work.tables.items()}.items():
        paths = sorted(folder.path.glob(table_file(name, "[!.]*")))
        schemas = {path: pq.read_schema(path) for path in paths}
        if not schemas:
            continue
        schema = common_schema(name, list(schemas.values()), declared)
        for path in (path for path, own in schemas.items() if not own.equals(schema)):
            if receipt := folder.receipt(part := path.stem):
                content = parquet_bytes(conformed(name, pq.read_table(path), schema))
                receipt.files[table_file(name, part)] = hashlib.sha256(content).hexdigest()
                files = {table_file(name, part): content, receipt_file(part): receipt.to_bytes()}
                folder.change(part, files.items())


def _receipt(folder: RunFolder, part: Part, old: Receipt, files: Sequence[str]) -> Receipt:
    done = {
        asked.work.name: {"version": asked.version, "problems": list(asked.problems)}
        for asked in part.assignments
    }
    return replace(
        old,
        problems={job.id: job.label for job in part.jobs},
        work={} if old.usage.get("failed_requests") else done,
        files={name: folder.checksum(name) or "" for name in files},
    )
