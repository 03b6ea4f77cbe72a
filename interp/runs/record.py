"""The contents of `run.json`."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from interp.analyses.registry import NAMES
from interp.runs.plan import Plan
from interp.runs.schema import FORMAT_VERSION

_LIBRARIES = (
    "interp torch transformer-lens transformers numpy pandas pyarrow plotly peft openai ray"
)


def run_record(
    plan: Plan, model: dict[str, Any], batch_size: int, earlier: dict[str, Any] | None
) -> dict[str, Any]:
    """A run that goes on with other libraries lists those that it had before."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    before = [*earlier.get("earlier_versions", ()), earlier.get("versions")] if earlier else []
    return {
        "format_version": FORMAT_VERSION,
        "study": plan.record | {"batch_size": batch_size},
        "model": model,
        **{name: model.get(name) for name in ("revision", "dtype", "device")},
        "versions": versions,
        "earlier_versions": [other for other in before if other != versions],
        "problems": len({job.source for job in plan.jobs}),
        "responses": len(plan.jobs),
        "parts": -(-len(plan.jobs) // batch_size),
        "inputs": plan.inputs,
        "wording": plan.wording,
        "notices": list(plan.notices),
        "must_keep": _must_keep(plan, earlier),
    }


def _must_keep(plan: Plan, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """What a later command may not leave out while the run is unfinished.

    That is what it last finished with, or else the built-in analyses that it began with. So an
    analysis that was added and cannot finish never blocks the run.
    """
    if earlier:
        finished_with = {name: earlier["study"][name] for name in ("analyses", "prefills")}
        return earlier.get("must_keep") or finished_with
    built_in = [name for name in plan.record["analyses"] if name in NAMES]
    return {"analyses": built_in, "prefills": plan.record["prefills"]}
