"""Step execution, step necessity and the internal signals that go with them.

The names in `__all__` are public. Every submodule but `figures` is private.
"""

from pkgutil import resolve_name as _resolve
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interp import figures
    from interp.analyses.framework.analysis import Analysis
    from interp.analyses.framework.claims import Claim
    from interp.analyses.framework.panels import Panel
    from interp.analyses.framework.work import FollowUp, Work
    from interp.datasets.task import Task
    from interp.errors import InterpError, InterpWarning
    from interp.families.check import check_family
    from interp.families.family import Family
    from interp.families.problem import Problem
    from interp.families.steps import Step
    from interp.model.hooks import Hook
    from interp.model.load import load
    from interp.model.model import Model
    from interp.model.places import at
    from interp.model.trace import Trace
    from interp.reading.response import Operand, WrittenStep
    from interp.runs.api import pool, problems, run, sweep, trace
    from interp.runs.results import Comparison, Run
    from interp.stats.associations import Signal

__all__ = [
    "Analysis",
    "Claim",
    "Comparison",
    "Family",
    "FollowUp",
    "Hook",
    "InterpError",
    "InterpWarning",
    "Model",
    "Operand",
    "Panel",
    "Problem",
    "Run",
    "Signal",
    "Step",
    "Task",
    "Trace",
    "Work",
    "WrittenStep",
    "at",
    "check_family",
    "figures",
    "load",
    "pool",
    "problems",
    "run",
    "sweep",
    "trace",
]

# Loaded on first use, so that the command line starts without pandas or torch.
_HOMES = {
    "Work": "interp.analyses.framework.work:Work",
    "Signal": "interp.stats.associations:Signal",
    "Panel": "interp.analyses.framework.panels:Panel",
    "FollowUp": "interp.analyses.framework.work:FollowUp",
    "Claim": "interp.analyses.framework.claims:Claim",
    "Analysis": "interp.analyses.framework.analysis:Analysis",
    "Comparison": "interp.runs.results:Comparison",
    "Family": "interp.families.family:Family",
    "Hook": "interp.model.hooks:Hook",
    "InterpError": "interp.errors:InterpError",
    "InterpWarning": "interp.errors:InterpWarning",
    "Model": "interp.model.model:Model",
    "Operand": "interp.reading.response:Operand",
    "Problem": "interp.families.problem:Problem",
    "Run": "interp.runs.results:Run",
    "Step": "interp.families.steps:Step",
    "Task": "interp.datasets.task:Task",
    "Trace": "interp.model.trace:Trace",
    "WrittenStep": "interp.reading.response:WrittenStep",
    "at": "interp.model.places:at",
    "check_family": "interp.families.check:check_family",
    "figures": "interp.figures:",
    "load": "interp.model.load:load",
    "pool": "interp.runs.api:pool",
    "problems": "interp.runs.api:problems",
    "run": "interp.runs.api:run",
    "sweep": "interp.runs.api:sweep",
    "trace": "interp.runs.api:trace",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'interp' has no attribute {name!r}")
    return _resolve(_HOMES[name])


def __dir__() -> list[str]:
    return __all__
