"""Whether a study is the one that a folder holds, or that one with more asked of it."""

from collections.abc import Mapping
from typing import Any

from interp.analyses.framework.selection import select
from interp.errors import InterpError
from interp.model.generation import token_cap
from interp.model.model import Model
from interp.model.server.drift import has_drifted
from interp.runs.folder import RunFolder
from interp.runs.models import open_engine
from interp.runs.plan import Plan
from interp.runs.study import PACE, PLACES, Study

# These choose the cells and their size. An empty one stands for all.
_CELLS = ("n", "steps", "look_back", "operations", "ranges", "number_types")


def check_same_study(folder: RunFolder, plan: Plan) -> None:
    """Refuse, by name, every option that differs other than by asking for more."""
    if folder.is_from_earlier_release:
        raise InterpError(
            f"An earlier release of interp began {folder.path} and measured its rows by other "
            "rules, so this release cannot add to it. `interp report` still opens it. To run the "
            "study, choose another --out, or finish it with the release that began it."
        )
    if "pooled_seeds" in folder.info:
        raise _other(folder, "pooled from several runs", " Grow those, and pool them again.")
    info, record = folder.info, plan.record
    stored = Study().model_dump(mode="json") | info["study"] | info.get("must_keep", {})
    for name, before in stored.items():
        now = record.get(name, before)
        if name in (*PLACES, *PACE) or now == before or _has_grown(name, before, now):
            continue
        if name == "limits" and _limits_have_grown(stored, plan):
            continue
        if name == "max_tokens" and _budget_has_grown(before, plan, info["model"]):
            continue
        if name == "look_back" and not before and plan.study.is_drawn:
            # It was the family's own default, and the problems show whether that is still there.
            continue
        can_grow = name in (*_CELLS, "analyses", "limits", "max_tokens")
        hint = " A run can grow, but not shrink." * can_grow
        raise _other(folder, f"with {name} = {before}, not {now}", hint)


def check_same_problems(folder: RunFolder, plan: Plan) -> None:
    jobs = {job.id: job for job in plan.jobs}
    for manifest in folder.manifests().values():
        for name, (digest, *_) in manifest.problems.items():
            if name not in jobs:
                raise _other(folder, f"on other problems: this one lacks {name}")
            if digest != jobs[name].digest:
                what = f"the prompt, truth, given response or finish reason of {name}"
                raise _other(folder, f"on other problems or prompts: {what} differs")


def check_same_model(folder: RunFolder, model: Mapping[str, Any]) -> None:
    """Compare whichever of these facts are known yet."""
    stored = folder.info["model"]
    facts = {
        "identity": "weights",
        "tokenizer_identity": "tokenizer or chat template",
        "torch_hooks": "torch hooks",
    }
    for name, what in facts.items():
        if name in model and model[name] != stored.get(name):
            raise _other(folder, f"of {stored['name']}, whose {what} differed from this model's")
    for name in ("dtype", "device"):
        if name in model and model[name] != stored.get(name):
            raise _other(folder, f"with {name} = {stored.get(name)}, not {model[name]}")


def check_same_server(folder: RunFolder, plan: Plan) -> None:
    """A server does not say which weights it runs, so it is asked some stored questions again."""
    if not plan.study.server or "problems" not in (tables := folder.tables):
        return
    rows = tables.read("problems", ["problem_id", "response"], sample=[0], finish_reason=["stop"])
    problems = {job.id: job.problem for job in plan.jobs}
    stored = [(problems[name], response) for name, response in rows.itertuples(index=False)]
    if stored and has_drifted(Model(open_engine(plan.study, None)), stored, plan.study.max_tokens):
        change = "whose server now answers the stored questions differently"
        raise _other(folder, f"of {folder.info['model']['name']}, {change}")


def _has_grown(name: str, before: Any, now: Any) -> bool:
    if name in ("analyses", "prefills"):
        return set(before) <= set(now)
    if name == "lenses_from":
        # The work that reads those files compares them.
        return now is not None
    if name == "n":
        return _at_least(now, before)
    return name in _CELLS and (not now or (bool(before) and set(before) <= set(now)))


def _limits_have_grown(stored: Mapping[str, Any], plan: Plan) -> bool:
    """A limit that comes with a new analysis takes nothing away."""
    earlier = [one for one in plan.selection.analyses if one.name in stored["analyses"]]
    names = {work.name for work in select(earlier, stored["prefills"]).works}
    return all(
        _at_least(plan.limit(work), work.limit(stored["limits"]))
        for work in plan.works
        if work.name in names
    )


def _budget_has_grown(before: int | None, plan: Plan, model: Mapping[str, Any]) -> bool:
    """None stands for the default, which depends on the problem and on whether the model thinks."""
    caps = {token_cap(job.problem, bool(model.get("thinks"))) for job in plan.jobs}
    return all((plan.study.max_tokens or cap) >= (before or cap) for cap in caps)


def _at_least(now: int | None, before: int | None) -> bool:
    """None stands for all."""
    return now is None or (before is not None and now >= before)


def _other(folder: RunFolder, difference: str, hint: str = "") -> InterpError:
    return InterpError(
        f"{folder.path} holds a different study, {difference}.{hint} Choose another --out."
    )
