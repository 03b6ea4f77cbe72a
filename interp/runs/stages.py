"""Laying a plan out as parts, and moving stored rows to the parts where a grown plan has them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import joblib

from interp.analyses.framework.work import FollowUp, Work
from interp.runs.folder import UNFINISHED, RunFolder, receipt_file
from interp.runs.parts import Assignment, Contents, Part
from interp.runs.plan import Job, Plan
from interp.runs.schema import FIRST_PASS


def stages(plan: Plan, folder: RunFolder, size: int) -> Iterator[tuple[str, list[Part]]]:
    """Each stage with its parts. A follow-up is laid out only once all before it is stored."""
    yield FIRST_PASS, first_pass(plan, size)
    for work in plan.works:
        if work.follow_up:
            yield work.name, follow_up(plan, work, folder, work.follow_up.together or size)


def first_pass(plan: Plan, size: int) -> list[Part]:
    def assignments(jobs: Sequence[Job]) -> Iterator[Assignment]:
        for work in plan.works:
            covered = tuple(job.id for job in jobs if plan.covers(work, job))
            if covered and not work.follow_up:
                yield Assignment(work, work.version, covered)

    batches = enumerate(_batches(plan.jobs, size))
    return [Part(FIRST_PASS, index, jobs, list(assignments(jobs))) for index, jobs in batches]


def follow_up(plan: Plan, work: Work, folder: RunFolder, size: int) -> list[Part]:
    assert work.follow_up is not None
    together, choice = work.follow_up.together, work.follow_up.choose(folder.tables)
    chosen = joblib.hash(choice)

    def assignment(jobs: Sequence[Job]) -> Assignment:
        ids = tuple(job.id for job in jobs)
        facts = ascii((work.version, chosen, ids if together else ()))
        return Assignment(work, hashlib.sha256(facts.encode()).hexdigest()[:16], ids, choice)

    selected = _selected(plan, work.follow_up, plan.limit(work), folder)
    batches = enumerate(_batches(selected, size))
    return [Part(work.name, index, jobs, [assignment(jobs)]) for index, jobs in batches]


def align(folder: RunFolder, stage: str, parts: Sequence[Part]) -> None:
    """Put what is stored of a stage where `parts` have it, and drop what they do not want."""
    by_name, receipts = {part.name: part for part in parts}, folder.receipts(stage)
    misplaced = [
        name
        for name, receipt in receipts.items()
        if name not in by_name or not by_name[name].accepts(receipt)
    ]
    if not misplaced:
        return
    home = {job.id: part.name for part in parts for job in part.jobs}
    sources: dict[str, list[str]] = defaultdict(list)
    for name in misplaced:
        for target in dict.fromkeys(home[id] for id in receipts[name].problems if id in home):
            sources[target].append(name)

    def changes() -> Iterator[tuple[str, bytes | None]]:
        # A later change to the same file replaces the deletion.
        for name in misplaced:
            yield from ((file, None) for file in (receipt_file(name), *receipts[name].files))
        yield from UNFINISHED
        spent = {name: receipt.usage for name, receipt in receipts.items()}
        for target, names in sources.items():
            contents = Contents(by_name[target])
            for name in dict.fromkeys([*names, *([target] if target in receipts else [])]):
                if name in names or name not in misplaced:
                    contents.take(receipts[name], folder.read_part(name))
                    contents.usage.update(spent.pop(name, {}))
            if not contents.is_empty:
                yield from contents.files(folder)

    folder.change(stage, changes())


def _selected(plan: Plan, rule: FollowUp, limit: int | None, folder: RunFolder) -> list[Job]:
    columns = ["problem_id", "sample", "split", "error", "execution"]
    rows = folder.tables.read("problems", columns)
    rows = rows[rows["error"].isna() & (rows["sample"] == 0)]
    if rule.split:
        rows = rows[rows["split"] == rule.split]
    jobs = {job.id: job for job in plan.jobs}
    return [jobs[id] for id in rule.order(rows)["problem_id"].tolist()[:limit]]


def _batches(jobs: Sequence[Job], size: int) -> list[Sequence[Job]]:
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]
