"""Laying a plan out as shards, and moving stored rows to the shards where a grown plan has them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import joblib

from interp.analyses.framework.work import FollowUp, Work
from interp.runs.estimate import Forecast
from interp.runs.folder import UNFINISHED, Change, RunFolder, deletions
from interp.runs.manifest import Manifest
from interp.runs.plan import Job, Plan
from interp.runs.schema import FIRST_PASS
from interp.runs.shards import Assignment, Contents, Shard


def stages(forecast: Forecast, folder: RunFolder, size: int) -> Iterator[tuple[str, list[Shard]]]:
    """Each stage with its shards. A follow-up is laid out only once all before it is stored."""
    yield FIRST_PASS, first_pass(forecast, size)
    for work in forecast.plan.works:
        if work.follow_up:
            yield work.name, follow_up(forecast, work, folder, size)


def first_pass(forecast: Forecast, size: int) -> list[Shard]:
    plan = forecast.plan

    def assignments(jobs: Sequence[Job]) -> Iterator[Assignment]:
        for work in plan.works:
            covered = tuple(job.id for job in jobs if plan.covers(work, job))
            if covered and not work.follow_up:
                yield Assignment(work, work.version, covered, None, *forecast.pace(work, size))

    batches = enumerate(_batches(plan.jobs, size))
    return [Shard(FIRST_PASS, index, jobs, list(assignments(jobs))) for index, jobs in batches]


def follow_up(forecast: Forecast, work: Work, folder: RunFolder, size: int) -> list[Shard]:
    assert work.follow_up is not None
    together, choice = work.follow_up.together, work.follow_up.choose(folder.tables)
    chosen = joblib.hash(choice)

    def assignment(jobs: Sequence[Job]) -> Assignment:
        ids = tuple(job.id for job in jobs)
        facts = hashlib.sha256(ascii((chosen, ids if together else ())).encode()).hexdigest()[:16]
        return Assignment(work, work.version + facts, ids, choice, *forecast.pace(work, size))

    selected = _selected(forecast.plan, work.follow_up, forecast.plan.limit(work), folder)
    batches = enumerate(_batches(selected, together or size))
    return [Shard(work.name, index, jobs, [assignment(jobs)]) for index, jobs in batches]


def align(folder: RunFolder, stage: str, shards: Sequence[Shard]) -> None:
    """Make the stored shards of a stage agree with the planned `shards`, computing nothing.

    A study that grows orders its problems anew, so a problem's stored rows may now belong in
    another shard. Those rows are moved, and rows that the plan no longer wants are dropped.
    """
    planned = {shard.name: shard for shard in shards}
    misplaced = {
        name: manifest
        for name, manifest in folder.manifests(stage).items()
        if name not in planned or not planned[name].accepts(manifest)
    }
    if misplaced:
        # The deletions come first, so that a file which is also written anew stays.
        changes = chain(UNFINISHED, deletions(misplaced), _refilled(folder, shards, misplaced))
        folder.change(stage, changes)


def _refilled(
    folder: RunFolder, shards: Sequence[Shard], misplaced: Mapping[str, Manifest]
) -> Iterator[Change]:
    """The new files of each shard that gets rows from a misplaced one."""
    stored_in = {id: name for name, manifest in misplaced.items() for id in manifest.problems}
    # A misplaced shard may feed several others, and its seconds and tokens must count only once.
    uncounted = {name: manifest.usage for name, manifest in misplaced.items()}
    for shard in shards:
        if not (sources := {stored_in[job.id] for job in shard.jobs if job.id in stored_in}):
            continue
        contents = Contents(shard)
        if shard.name not in misplaced:
            contents.resume(folder)
        for source in sorted(sources):
            contents.take(misplaced[source], folder.read_shard(source))
            contents.usage.update(uncounted.pop(source, {}))
        if not contents.is_empty:
            yield from contents.files(folder)


def _selected(plan: Plan, rule: FollowUp, limit: int | None, folder: RunFolder) -> list[Job]:
    columns = ["problem_id", "sample", "split", "error", "execution", "num_steps"]
    rows = folder.tables.read("problems", columns)
    rows = rows[rows["error"].isna() & (rows["sample"] == 0)]
    if rule.split:
        rows = rows[rows["split"] == rule.split]
    jobs = {job.id: job for job in plan.jobs}
    return [jobs[id] for id in rule.order(rows)["problem_id"].tolist()[:limit]]


def _batches(jobs: Sequence[Job], size: int) -> list[Sequence[Job]]:
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]
