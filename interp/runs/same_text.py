"""Reading every model of a sweep on one text, so that internals differ only where weights do.

Each model gets a second run, on given responses, in `same_text/KEY` inside its own. The first model
is read again too: its passes then have the others' shapes, and equal layers give equal numbers
even in half precision.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib

from interp.analyses import registry
from interp.analyses.framework.selection import only_tests_behavior, select
from interp.runs.folder import RunFolder
from interp.runs.plan import Plan

#: The file in a run that names the folder beside it which its last sweep read.
POINTER = Path("same_text/current")
SOLUTIONS = "solutions"
_Texts = Mapping[str, Mapping[str, Any]]


def reads_common_text(plan: Plan, models: int) -> bool:
    """Whether a sweep of so many models has a second pass, unless their responses are the same."""
    is_wanted = plan.study.compare_on != "own" and not plan.study.server and models > 1
    return is_wanted and bool(_reading_internals(plan))


def common_text(plan: Plan, folders: Sequence[Path]) -> tuple[str, _Texts] | None:
    """A key that changes with the text, and by problem its fields. None if no text is needed."""
    if not reads_common_text(plan, len(folders)):
        return None
    runs = [RunFolder(folder).tables for folder in folders]
    columns = ["problem_id", "response", "finish_reason", "error"]
    first, *others = (run.read("problems", columns).fillna("") for run in runs)
    asked = plan.study.compare_on == "solution"
    is_given = all(job.problem.response is not None for job in plan.jobs)
    # An early checkpoint may not keep to the format, and its text then has no steps to read.
    has_steps = (runs[0].read("problems", ["steps_executed"]).fillna(0) > 0).to_numpy().mean() > 0.5
    if (asked or not (has_steps or is_given)) and all(job.problem.steps for job in plan.jobs):
        return SOLUTIONS, {job.id: {"response": job.problem.solution()} for job in plan.jobs}
    if is_given or all(first.equals(other) for other in others):
        return None
    facts = ("identity", "tokenizer_identity", "torch_hooks", "dtype", "device")
    key = joblib.hash(ascii([*map(runs[0].model.get, facts), plan.study.max_tokens]))[:12]
    return key, {
        name: {"response": text, "cut_off": reason == "length", "error": error or None}
        for name, text, reason, error in first.itertuples(index=False)
    }


def on_text(plan: Plan, texts: _Texts, batch_size: int | None) -> Plan:
    """The plan for reading these responses, with no work that only tests behavior."""
    selection = select(_reading_internals(plan))
    behavior = filter(only_tests_behavior, selection.works)
    study = plan.study.model_copy(
        update={
            "analyses": tuple(analysis.name for analysis in selection.analyses),
            "prefills": selection.prefills,
            "limits": plan.study.limits | {work.name: 0 for work in behavior},
            "batch_size": batch_size,
        }
    )
    jobs = [
        replace(job, problem=replace(job.problem, **texts.get(job.id, {}))) for job in plan.jobs
    ]
    return replace(plan, study=study, selection=selection, jobs=jobs)


def _reading_internals(plan: Plan) -> list[Any]:
    """A user's analysis need not say that it reads internals, so each is taken to."""
    return [
        analysis
        for analysis in plan.selection.analyses
        if "internals" in analysis.requires or analysis.name not in registry.NAMES
    ]
