"""Starting the runs of a study, after every model has passed the checks that need no weights."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.output import check_replaceable, write_atomically, writing
from interp.runs import growth
from interp.runs.estimate import Forecast
from interp.runs.folder import RunFolder
from interp.runs.models import expand_models, find_checkpoint, model_name, runs_in, short_names
from interp.runs.plan import Plan, make_plan
from interp.runs.preflight import check_model
from interp.runs.runner import check_folder, run_plan
from interp.runs.same_text import POINTER, common_text, on_text, reads_common_text
from interp.runs.schema import FORMAT_VERSION
from interp.runs.study import PACE, Study

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

Checked = tuple[Plan, "Checkpoint | None"]


def check_study(study: Study, problems: Sequence[Problem] | None = None) -> list[Checked]:
    """A plan for each model that the study names."""
    plan = make_plan(study, problems)
    plans = [replace(plan, study=single) for single in expand_models(plan.study)]
    checked = [(plan, find_checkpoint(plan.study)) for plan in plans]
    for plan, checkpoint in checked:
        if checkpoint:
            check_model(plan, checkpoint)
    return checked


def default_folder(checked: Sequence[Checked]) -> Path:
    """A folder that the same study finds again, and that no other study does."""
    plan = checked[0][0]
    studies = [model_plan.record | dict.fromkeys(PACE) for model_plan, _ in checked]
    facts = json.dumps([FORMAT_VERSION, plan.inputs, *studies])
    name = short_names([model_name(plan.study.model)])[0] if len(checked) == 1 else "models"
    return Path("runs") / f"{name}-{hashlib.sha256(facts.encode()).hexdigest()[:8]}"


def forecasts(checked: Sequence[Checked]) -> Iterator[str]:
    """What each model's run will need, and then each one's pass over the common text."""
    passes = [("", *one) for one in checked]
    if reads_common_text(checked[0][0], len(checked)):
        again = ", again on the common text, if the responses differ"
        passes += [(again, on_text(plan, {}, None), checkpoint) for plan, checkpoint in checked]
    for note, plan, checkpoint in passes:
        yield f"Model: {model_name(plan.study.model)}{note}\n{Forecast(plan, checkpoint)}"


def run_models(checked: Sequence[Checked], out: Path, console: Console) -> list[Path]:
    """Run each model into a folder of its own under `out`, and then read all on one text."""
    names = short_names([model_name(plan.study.model) for plan, _ in checked])
    _check_sweep_folder(dict(zip(names, checked, strict=True)), out)
    # The comparison is written again at the end, and must not pass for that of grown runs.
    with writing(out):
        (out / "report.html").unlink(missing_ok=True)
    for name, (plan, checkpoint) in zip(names, checked, strict=True):
        console.print(name, markup=False, highlight=False)
        (out / name / POINTER).unlink(missing_ok=True)
        run_plan(plan, checkpoint, out / name, console)
    folders = [out / name for name in names]
    if common := common_text(checked[0][0], folders):
        key, texts = common
        batch_size = RunFolder(folders[0]).info["study"]["batch_size"]
        for folder, (plan, checkpoint) in zip(folders, checked, strict=True):
            console.print(f"{folder.name}, on the common text", markup=False, highlight=False)
            reading = on_text(plan, texts, batch_size)
            run_plan(reading, checkpoint, folder / POINTER.with_name(key), console)
            write_atomically(folder / POINTER, key)
    return folders


def _check_sweep_folder(checked: dict[str, Checked], out: Path) -> None:
    """Any runs in it are this study's, and any `report.html` is ours to replace."""
    if RunFolder(out).started:
        raise InterpError(f"{out} holds the run of a single model. Choose another --out.")
    check_replaceable(out / "report.html")
    if out.is_file():
        raise InterpError(f"{out} is a file, and the runs need a folder. Choose another --out.")
    for name in checked:
        RunFolder(out / name).check_usable()
    plan = next(iter(checked.values()))[0]
    for folder in map(RunFolder, runs_in(out)):
        if folder.path.name in checked:
            check_folder(*checked[folder.path.name], folder)
        else:
            growth.check_same_study(folder, plan)
            growth.check_same_problems(folder, plan)
