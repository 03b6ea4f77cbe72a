"""Starting the runs of a study, after every model has passed the checks that need no weights."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.runs.checks import PACE, check_model
from interp.runs.folder import RunFolder
from interp.runs.models import expand_models, find_checkpoint, model_name, short_names
from interp.runs.plan import Plan, make_plan
from interp.runs.runner import run_plan, study_record
from interp.runs.study import Study

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

Checked = tuple[Plan, "Checkpoint | None"]


def check_study(study: Study, problems: Sequence[Problem] | None = None) -> list[Checked]:
    """A plan for each model that the study names."""
    plan = make_plan(study, problems)
    checked = [(replace(plan, study=own), find_checkpoint(own)) for own in expand_models(study)]
    for own_plan, checkpoint in checked:
        if checkpoint:
            check_model(own_plan, checkpoint)
    return checked


def default_folder(checked: Sequence[Checked]) -> Path:
    """A folder that the same study finds again, and that no other study does."""
    plan = checked[0][0]
    studies = [study_record(own.study) | dict.fromkeys(PACE) for own, _ in checked]
    facts = json.dumps([plan.inputs, *studies])
    name = short_names([model_name(plan.study.model)])[0] if len(checked) == 1 else "models"
    return Path("runs") / f"{name}-{hashlib.sha256(facts.encode()).hexdigest()[:8]}"


def run_models(checked: Sequence[Checked], out: Path, console: Console) -> list[Path]:
    """Run each model into a folder of its own under `out`."""
    if RunFolder(out).started:
        raise InterpError(f"{out} holds the run of a single model. Choose another --out.")
    names = short_names([model_name(plan.study.model) for plan, _ in checked])
    for name, (plan, checkpoint) in zip(names, checked, strict=True):
        console.print(name, markup=False, highlight=False)
        run_plan(plan, checkpoint, out / name, console)
    return [out / name for name in names]
