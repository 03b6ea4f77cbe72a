"""Running one study on one model, from whatever is already stored to its report."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from interp.analyses.custom import note_having_run
from interp.analyses.work import Work
from interp.errors import InterpError, InterpWarning
from interp.runs import damage, growth
from interp.runs.atomic import write_atomically
from interp.runs.cluster import ray_crew
from interp.runs.columns import settle_columns
from interp.runs.crew import Crew, local_crew
from interp.runs.estimate import Forecast
from interp.runs.folder import RunFolder, json_bytes, table_file
from interp.runs.models import known_before_loading, open_engine
from interp.runs.parts import Part
from interp.runs.plan import Plan
from interp.runs.preflight import check_works
from interp.runs.progress import Stage, shown
from interp.runs.record import run_record
from interp.runs.reporting import write_results
from interp.runs.schema import FIRST_PASS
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
            folder.recover()
            check_folder(plan, checkpoint, folder)
            _tidy(plan, folder)
        with ExitStack() as stack:
            for work in plan.works:
                stack.callback(note_having_run, work)
            _measure(plan, checkpoint, folder, console, stack)
        with shown(Stage("summarizing"), console):
            write_results(folder, plan.selection.custom)
        _check_some_succeeded(folder)


def check_folder(plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder) -> None:
    """Refuse to go on in a folder that holds another study. Nothing in it is changed."""
    growth.check_same_study(folder, plan)
    growth.check_same_problems(folder, plan)
    growth.check_same_model(folder, known_before_loading(plan.study, checkpoint))


def _tidy(plan: Plan, folder: RunFolder) -> None:
    """Leave only parts that can be trusted."""
    folder.remove_drafts()
    if faults := damage.damaged_parts(folder):
        _warn(f"In {folder.path}, these parts are done again: {'; '.join(faults.values())}.")
        (folder.path / "summary.json").unlink(missing_ok=True)
        damage.discard(folder, list(faults))
    receipts = folder.receipts(FIRST_PASS).values()
    for work in plan.works:
        versions = {r.work[work.name]["version"] for r in receipts if work.name in r.work}
        if earlier := versions - {work.version}:
            _set_aside(folder, work, min(earlier))
        else:
            settle_columns(folder, [work])


def _set_aside(folder: RunFolder, work: Work, version: str) -> None:
    """Keep the rows of an analysis that has changed, where no result will use them."""
    # Parts that disagree on a column's kind may be the very thing that the change mends.
    with suppress(InterpError):
        settle_columns(folder, [work])
    kept, path = "", folder.inside(f"superseded/{work.name}-{version}.parquet")
    if parts := list(folder.path.glob(table_file(work.name, "[!.]*"))):
        for part in parts:
            write_atomically(path / part.name, part.read_bytes())
        kept = f" Its earlier rows are kept in {path}."
    _warn(f"The analysis {work.name} has changed, so it is measured again on every problem.{kept}")


def _measure(
    plan: Plan,
    checkpoint: "Checkpoint | None",
    folder: RunFolder,
    console: Console,
    stack: ExitStack,
) -> None:
    @cache
    def crew() -> Crew:
        """The model loads only once some work needs it."""
        with shown(Stage("loading the model"), console):
            hired = _hire(plan, checkpoint, folder, stack)
        if folder.started:
            growth.check_same_model(folder, hired.model)
        return hired

    # A server says which model it has only once we connect.
    earlier = folder.info if folder.started else None
    model = earlier["model"] if earlier and checkpoint else crew().model
    forecast = Forecast(plan, checkpoint)
    record = run_record(plan, model, _batch_size(plan, forecast, model, earlier), earlier)
    if not earlier or any(record[key] != earlier[key] for key in ("study", "inputs")):
        folder.change("run", [("summary.json", None), ("run.json", json_bytes(record))])

    follow_ups = []
    for stage, parts in stages(plan, folder, record["study"]["batch_size"]):
        align(folder, stage, parts)
        _do(stage, parts, crew, forecast, folder, console)
        settle_columns(folder, plan.works)
        follow_ups += [part.name for part in parts if stage != FIRST_PASS]
    write_atomically(folder.path / "run.json", json_bytes(record | {"follow_up_parts": follow_ups}))


def _hire(plan: Plan, checkpoint: "Checkpoint | None", folder: RunFolder, stack: ExitStack) -> Crew:
    if checkpoint:
        from interp.model.engine.hardware import device_memory

        stack.enter_context(device_memory())
    if plan.study.workers:
        return stack.enter_context(ray_crew(plan, folder))
    worker = Worker(open_engine(plan.study, checkpoint), plan.study, plan.settings, folder)
    return stack.enter_context(local_crew(worker))


def _batch_size(
    plan: Plan, forecast: Forecast, model: dict[str, Any], earlier: dict[str, Any] | None
) -> int:
    if plan.study.batch_size:
        return plan.study.batch_size
    if earlier and all(earlier["study"][key] == plan.record[key] for key in ("analyses", "steps")):
        return earlier["study"]["batch_size"]
    return forecast.batch_size(model.get("device"))


def _do(
    stage: str,
    parts: Sequence[Part],
    crew: Callable[[], Crew],
    forecast: Forecast,
    folder: RunFolder,
    console: Console,
) -> None:
    missing = {part.name: part.missing(folder.receipt(part.name)) for part in parts}
    if not (due := [part for part in parts if missing[part.name]]):
        return
    hired = crew()
    # The summary is the sign of a finished run.
    (folder.path / "summary.json").unlink(missing_ok=True)
    sizes = {
        part.name: (
            len({name for _, names in missing[part.name] for name in names}),
            sum(forecast.cost(a.work).tokens * len(names) for a, names in missing[part.name]),
        )
        for part in due
    }
    name = "responses" if stage == FIRST_PASS else stage
    with shown(Stage(name, sizes, hired.activity), console) as progress:
        for part in hired.do(due):
            progress.stored(part.name)


def _check_some_succeeded(folder: RunFolder) -> None:
    errors = folder.tables.read("problems", ["error"])["error"]
    if errors.notna().all():
        raise InterpError(
            f"Every response failed, so {folder.path} has no results. The commonest cause: "
            f"{errors.mode()[0]}"
        )


def _warn(text: str) -> None:
    warnings.warn(text, InterpWarning, stacklevel=2)
