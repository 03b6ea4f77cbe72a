"""Running one study on one model, from whatever is already stored to its report."""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from interp.families.files.task import Task
from interp.model.server.client import public_url
from interp.runs import checks
from interp.runs.folder import RunFolder, write_json
from interp.runs.followups import FOLLOW_UPS
from interp.runs.models import model_name, open_engine
from interp.runs.plan import Job, Plan
from interp.runs.progress import tracked
from interp.runs.reporting import write_results
from interp.runs.schema import FORMAT_VERSION
from interp.runs.study import Study
from interp.runs.worker import FIRST_PASS, Part, Worker

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

_LIBRARIES = (
    "interp torch transformer-lens transformers numpy pandas pyarrow plotly peft openai ray"
)


@dataclass(frozen=True)
class Crew:
    """Whoever does the parts: this process, or Ray workers. `do` yields each as it is stored."""

    model: dict[str, Any]
    do: Callable[[Sequence[Part]], Iterator[Part]]


def run_plan(plan: Plan, checkpoint: "Checkpoint | None", out: Path, console: Console) -> None:
    folder = RunFolder(out)
    with folder.locked():
        if folder.started:
            checks.check_same_study(folder, study_record(plan.study), plan.inputs)
            checks.check_same_model(folder, _known_early(plan.study, checkpoint))
            folder.discard_unfinished()
        # A server says which model it has only once we connect.
        if checkpoint is None:
            _work(plan, checkpoint, folder, console)
        elif not folder.started or any(_remaining(plan, folder)):
            from interp.model.engine.hardware import device_memory

            with device_memory():
                _work(plan, checkpoint, folder, console)
        write_results(folder)


def _work(plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder, console: Console) -> None:
    with _crew(plan, checkpoint, folder) as crew:
        if not folder.started:
            write_json(folder.path / "run.json", _record(plan, crew.model))
        checks.check_same_model(folder, crew.model)
        for parts in _remaining(plan, folder):
            # The summary is the sign of a finished run.
            (folder.path / "summary.json").unlink(missing_ok=True)
            tracked(parts, crew.do(parts), console)


def study_record(study: Study) -> dict[str, Any]:
    """The study as JSON, with objects replaced by their names and no credentials."""
    names = {
        "model": model_name(study.model),
        "tokenizer": study.tokenizer
        and str(getattr(study.tokenizer, "name_or_path", study.tokenizer)),
        "task": study.task.name if isinstance(study.task, Task) else study.task,
        "server": study.server and public_url(study.server),
        # Workers read this from the record, and their working directory is not ours.
        "lenses_from": study.lenses_from and study.lenses_from.resolve(),
    }
    return study.model_copy(update=names).model_dump(mode="json")


def _known_early(study: Study, checkpoint: "Checkpoint | None") -> dict[str, str]:
    if checkpoint is None:
        return {}
    asked = {"dtype": study.dtype, "device": study.device.partition(":")[0]}
    known = {"identity": checkpoint.identity, "tokenizer_identity": checkpoint.tokenizer.identity}
    return known | {name: value for name, value in asked.items() if value != "auto"}


def _crew(
    plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder
) -> AbstractContextManager[Crew]:
    if plan.study.workers:
        from interp.runs.cluster import ray_crew

        return ray_crew(plan, folder)
    return _local_crew(plan, checkpoint, folder)


@contextmanager
def _local_crew(plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder) -> Iterator[Crew]:
    worker = Worker(open_engine(plan.study, checkpoint), plan.study, plan.settings, folder)

    def do(parts: Sequence[Part]) -> Iterator[Part]:
        for part in parts:
            worker.do(part)
            yield part

    yield Crew(worker.engine.describe(), do)


def _remaining(plan: Plan, folder: RunFolder) -> Iterator[list[Part]]:
    """Each stage's parts that are not stored. A stage is laid out only once the last is done."""
    size = folder.info["study"]["batch_size"]

    def missing(stage: str, jobs: Sequence[Job], size: int) -> Iterable[list[Part]]:
        starts = enumerate(range(0, len(jobs), size))
        parts = (Part(stage, index, jobs[start : start + size]) for index, start in starts)
        return filter(None, [[part for part in parts if not folder.is_done(part.name)]])

    yield from missing(FIRST_PASS, plan.jobs, size)
    jobs = {job.id: job for job in plan.jobs}
    for stage, follow_up in FOLLOW_UPS.items():
        if stage in plan.study.work:
            columns = ["problem_id", "sample", "split", "error", "execution"]
            ids = follow_up.select(
                folder.tables.read("problems", columns), plan.study.limits.get(stage)
            )
            yield from missing(
                stage, [jobs[id] for id in ids], len(jobs) if follow_up.whole else size
            )


def _record(plan: Plan, model: dict[str, Any]) -> dict[str, Any]:
    size = plan.study.batch_size or (64 if model.get("device") == "cuda" else 12)
    return {
        "format_version": FORMAT_VERSION,
        "study": study_record(plan.study) | {"batch_size": size},
        "model": model,
        **{name: model.get(name) for name in ("revision", "dtype", "device")},
        "versions": {"python": platform.python_version(), **dict(_versions())},
        "problems": len({job.source for job in plan.jobs}),
        "responses": len(plan.jobs),
        "parts": -(-len(plan.jobs) // size),
        "inputs": plan.inputs,
    }


def _versions() -> Iterator[tuple[str, str]]:
    for name in _LIBRARIES.split():
        try:
            yield name, version(name)
        except PackageNotFoundError:
            continue
