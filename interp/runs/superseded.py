"""Stored work that no longer counts, because the study or an analysis's code has changed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import pyarrow as pa

from interp.analyses.framework.selection import builtin_works
from interp.analyses.framework.work import Work
from interp.errors import InterpError, notify
from interp.output import write_atomically
from interp.runs.folder import UNFINISHED, Change, RunFolder, manifest_file
from interp.runs.plan import Plan
from interp.runs.shards import rows_of, settle_columns
from interp.runs.stages import align

# The values by which a row shows that the token budget ended its text.
_CUT_OFF = {"finish_reason": "length", "under_cause": "cut_off"}


def set_aside(folder: RunFolder, plan: Plan) -> None:
    """Copy to `superseded/` the rows of each analysis that has changed, or is now left out."""
    stored: dict[str, set[str]] = {}
    for manifest in folder.manifests().values():
        for name, done in manifest.work.items():
            stored.setdefault(name, set()).add(done["version"])
    for work in plan.works:
        # A follow-up's stored version is its own, followed by a hash of its choice.
        earlier = {v for v in stored.pop(work.name, ()) if not v.startswith(work.version)}
        if not earlier:
            settle_columns(folder, [work])
            continue
        # Shards that disagree on a column's kind may be the very thing that the change mends.
        with suppress(InterpError):
            settle_columns(folder, [work])
        change = f"The analysis {work.name} has changed, so it is measured again on every problem."
        _keep(folder, work.tables, min(earlier), change)
    built_in = {work.name: list(work.tables) for work in builtin_works()}
    for name, versions in stored.items():
        change = f"The study no longer asks for {name}, which was unfinished and is left out."
        _keep(folder, built_in.get(name, [name]), min(versions) or name, change)
        align(folder, name, [])


def reopen_cut_off(folder: RunFolder, plan: Plan) -> None:
    """Strike from the manifests whatever a smaller budget cut off, so that it is done again.

    A response that is made again takes all the work on it along.
    """
    manifests = folder.manifests()
    cut_off: dict[str, set[str]] = {work.name: set() for work in plan.works}
    for shard, manifest in manifests.items():
        tables = folder.read_shard(shard)
        for work in (work for work in plan.works if work.name in manifest.work):
            cut_off[work.name].update(_cut_off_problems(work, tables))
    generated = {job.id for job in plan.jobs if job.problem.response is None}
    responses = cut_off.pop(plan.works[0].name) & generated

    def changes() -> Iterator[Change]:
        yield from UNFINISHED
        for shard, manifest in manifests.items():
            for work in (work for work in plan.works if work.name in manifest.work):
                done, again = manifest.work[work.name], responses | cut_off.get(work.name, set())
                kept = [name for name in done["problems"] if name not in again]
                # A follow-up's rows can depend on the other problems of their shard.
                done["problems"] = [] if work.follow_up and kept != done["problems"] else kept
            yield manifest_file(shard), manifest.to_bytes()

    folder.change("budget", changes())


def _cut_off_problems(work: Work, tables: Mapping[str, pa.Table]) -> Iterator[str]:
    for name in work.tables.keys() & tables.keys():
        rows = rows_of(work, tables[name])
        for column in _CUT_OFF.keys() & rows.column_names:
            pairs = zip(rows["problem_id"].to_pylist(), rows[column].to_pylist(), strict=True)
            yield from (problem for problem, value in pairs if value == _CUT_OFF[column])


def _keep(folder: RunFolder, tables: Iterable[str], label: str, change: str) -> None:
    kept = []
    for table in tables:
        for shard in folder.shard_files(table):
            kept.append(folder.inside(f"superseded/{table}-{label}.parquet"))
            write_atomically(kept[-1] / shard.name, shard.read_bytes())
    places = ", ".join(map(str, dict.fromkeys(kept)))
    change += f" Its earlier rows are kept in {places}." if kept else ""
    notify(change)
