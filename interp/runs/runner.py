"""Running one study on one model, from whatever is already stored to its report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from interp.analyses.framework.columns import FILE_COLUMNS
from interp.analyses.framework.custom import note_having_run
from interp.errors import InterpError, notify
from interp.output import write_atomically
from interp.runs import damage, growth, superseded
from interp.runs.cluster import ray_executor
from interp.runs.estimate import Forecast
from interp.runs.executor import Executor, local_executor
from interp.runs.file_columns import file_columns
from interp.runs.folder import UNFINISHED, RunFolder, json_bytes, parquet_bytes
from interp.runs.models import known_before_loading, open_engine
from interp.runs.plan import Plan
from interp.runs.preflight import check_needed_sites, check_works
from interp.runs.progress import StudyProgress, show_wait
from interp.runs.record import run_record
from interp.runs.reporting import check_results_replaceable, write_results
from interp.runs.schema import FIRST_PASS
from interp.runs.shards import Shard, settle_columns
from interp.runs.stages import align, stages
from interp.runs.worker import Worker

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint


def run_plan(plan: Plan, checkpoint: "Checkpoint | None", out: Path, console: Console) -> None:
    folder = RunFolder(out)
    plan = replace(plan, settings=replace(plan.settings, folder=out.resolve()))
    check_works(plan, checkpoint, out)
    with folder.locked():
        if folder.started:
            check_folder(plan, checkpoint, folder)
            _discard_damage(plan, folder)
        with _undone_if_fruitless(folder), ExitStack() as stack:
            for work in plan.works:
                stack.callback(note_having_run, work)
            _measure(plan, checkpoint, folder, console, stack)
        with show_wait("summarizing", console):
            write_results(folder, plan.selection.custom)
        finished = {key: value for key, value in folder.info.items() if key != "must_keep"}
        write_atomically(folder.path / "run.json", json_bytes(finished))
        _check_some_succeeded(folder)


def check_folder(plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder) -> None:
    """Refuse to go on in a folder that holds another study. Nothing in it is changed."""
    growth.check_same_study(folder, plan)
    growth.check_same_problems(folder, plan)
    check_results_replaceable(folder)
    growth.check_same_model(folder, known_before_loading(plan.study, checkpoint))


def _discard_damage(plan: Plan, folder: RunFolder) -> None:
    """Leave only shards that can be trusted."""
    folder.remove_drafts()
    if faults := damage.damaged_shards(folder):
        notify(f"In {folder.path}, these parts are done again: {'; '.join(faults.values())}.")
        folder.change("run", UNFINISHED)
        damage.discard(folder, faults, [table for work in plan.works for table in work.tables])


@contextmanager
def _undone_if_fruitless(folder: RunFolder) -> Iterator[None]:
    """A try that fails before it has changed any row leaves the run as it was, even finished."""

    def stored() -> dict[str, object]:
        return {shard: (held.work, held.files) for shard, held in folder.manifests().items()}

    paths = [folder.path / name for name in ("run.json", "report.html", "summary.json")]
    records, before = [(path.name, path.read_bytes()) for path in paths if path.exists()], stored()
    try:
        yield
    except BaseException:
        with suppress(InterpError):
            folder.recover()
            if stored() == before:
                folder.change("run", records)
        raise


def _measure(
    plan: Plan,
    checkpoint: "Checkpoint | None",
    folder: RunFolder,
    console: Console,
    stack: ExitStack,
) -> None:
    @cache
    def executor() -> Executor:
        """The model loads only once some work needs it."""
        with show_wait("loading the model", console):
            started = _start_executor(plan, checkpoint, folder, stack)
        if folder.started:
            growth.check_same_model(folder, started.model)
        return started

    # A server says which model it has only once we connect.
    earlier = folder.info if folder.started else None
    model = earlier["model"] if earlier and checkpoint else executor().model
    check_needed_sites(plan, model)
    if earlier:
        growth.check_same_server(folder, plan)
        superseded.set_aside(folder, plan)
        if earlier["study"]["max_tokens"] != plan.study.max_tokens:
            superseded.reopen_cut_off(folder, plan)
    forecast = Forecast(plan, checkpoint, model)
    record = run_record(plan, model, _batch_size(plan, forecast, earlier), earlier)
    if not earlier or any(record[key] != earlier[key] for key in ("study", "inputs")):
        folder.change("run", [*UNFINISHED, ("run.json", json_bytes(record))])

    _store_file_columns(plan, folder)
    follow_ups, size = [], record["study"]["batch_size"]
    progress = StudyProgress(_follow_ups_due(forecast, folder, size), console)
    for stage, shards in stages(forecast, folder, size):
        align(folder, stage, shards)
        _do(stage, shards, executor, folder, progress)
        settle_columns(folder, plan.works)
        follow_ups += [shard.name for shard in shards if stage != FIRST_PASS]
    for path in folder.path.glob(folder.texts_file("*").name):
        path.unlink()
    write_atomically(folder.path / "run.json", json_bytes(record | {"follow_up_parts": follow_ups}))


def _store_file_columns(plan: Plan, folder: RunFolder) -> None:
    table = file_columns({job.id: job.problem.columns for job in plan.jobs})
    folder.change("run", [(f"{FILE_COLUMNS}.parquet", table and parquet_bytes(table))])


def _start_executor(
    plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder, stack: ExitStack
) -> Executor:
    if checkpoint:
        from interp.model.engine.hardware import device_memory

        stack.enter_context(device_memory())
    if plan.study.workers:
        return stack.enter_context(ray_executor(plan, folder))
    worker = Worker(open_engine(plan.study, checkpoint), plan.study, plan.settings, folder)
    return local_executor(worker)


def _batch_size(plan: Plan, forecast: Forecast, earlier: dict[str, Any] | None) -> int:
    if plan.study.batch_size:
        return plan.study.batch_size
    if earlier and all(earlier["study"][key] == plan.record[key] for key in ("analyses", "steps")):
        return earlier["study"]["batch_size"]
    return forecast.batch_size()


def _follow_ups_due(forecast: Forecast, folder: RunFolder, size: int) -> dict[str, float]:
    """The tokens that each follow-up is likely to need, before it can be laid out."""
    due = {}
    for work in (work for work in forecast.plan.works if work.follow_up):
        stored = sum(len(manifest.problems) for manifest in folder.manifests(work.name).values())
        due[work.name] = max(0, forecast.count(work) - stored) * forecast.pace(work, size)[0]
    return due


def _do(
    stage: str,
    shards: Sequence[Shard],
    executor: Callable[[], Executor],
    folder: RunFolder,
    progress: StudyProgress,
) -> None:
    sizes = {
        shard.name: sum(asked.tokens * len(names) for asked, names in missing)
        for shard in shards
        if (missing := shard.missing(folder.manifest(shard.name)))
    }
    progress.due[stage] = sum(sizes.values())
    if due := [shard for shard in shards if shard.name in sizes]:
        started = executor()
        folder.change("run", UNFINISHED)
        progress.do("responses" if stage == FIRST_PASS else stage, due, sizes, started)


def _check_some_succeeded(folder: RunFolder) -> None:
    errors = folder.tables.read("problems", ["error"])["error"]
    if errors.notna().all():
        raise InterpError(
            f"Every response failed, so {folder.path} has no results. The commonest cause: "
            f"{errors.mode()[0]}"
        )
