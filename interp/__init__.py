"""Step execution, step necessity and the internal signals that go with them.

The names in `__all__` are public. Every submodule but `figures` is private.
"""

from pkgutil import resolve_name as _resolve
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interp import figures
    from interp.analyses.framework.analysis import Analysis
    from interp.analyses.framework.claims import Claim
    from interp.analyses.framework.custom import rate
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
    from interp.stats.intervals import Unit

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
    "Unit",
    "Work",
    "WrittenStep",
    "at",
    "check_family",
    "figures",
    "load",
    "pool",
    "problems",
    "rate",
    "run",
    "sweep",
    "trace",
]

# Loaded on first use, so that the command line starts without pandas or torch.
_HOMES = {
    "analyses.framework.analysis": ["Analysis"],
    "analyses.framework.claims": ["Claim"],
    "analyses.framework.custom": ["rate"],
    "analyses.framework.panels": ["Panel"],
    "analyses.framework.work": ["FollowUp", "Work"],
    "datasets.task": ["Task"],
    "errors": ["InterpError", "InterpWarning"],
    "families.check": ["check_family"],
    "families.family": ["Family"],
    "families.problem": ["Problem"],
    "families.steps": ["Step"],
    "model.hooks": ["Hook"],
    "model.load": ["load"],
    "model.model": ["Model"],
    "model.places": ["at"],
    "model.trace": ["Trace"],
    "reading.response": ["Operand", "WrittenStep"],
    "runs.api": ["pool", "problems", "run", "sweep", "trace"],
    "runs.results": ["Comparison", "Run"],
    "stats.associations": ["Signal"],
    "stats.intervals": ["Unit"],
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'interp' has no attribute {name!r}")
    homes = (f"interp.{module}:{name}" for module, names in _HOMES.items() if name in names)
    return _resolve(next(homes, f"interp.{name}:"))


def __dir__() -> list[str]:
    return __all__
