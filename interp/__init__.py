"""Step execution, step necessity and the internal signals that go with them.

The names in `__all__` are public. Every submodule but `figures` is private.
"""

from pkgutil import resolve_name as _resolve
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interp import figures as figures
    from interp.analyses.framework.analysis import Analysis as Analysis
    from interp.analyses.framework.claims import Claim as Claim
    from interp.analyses.framework.custom import rate as rate
    from interp.analyses.framework.panels import Panel as Panel
    from interp.analyses.framework.work import FollowUp as FollowUp
    from interp.analyses.framework.work import Work as Work
    from interp.analyses.probe import probe as probe
    from interp.datasets.task import Task as Task
    from interp.errors import InterpError as InterpError
    from interp.errors import InterpWarning as InterpWarning
    from interp.families.check import check_family as check_family
    from interp.families.family import Family as Family
    from interp.families.problem import Problem as Problem
    from interp.families.steps import Step as Step
    from interp.model.hooks import Hook as Hook
    from interp.model.interventions import focus as focus
    from interp.model.interventions import hide as hide
    from interp.model.interventions import patch as patch
    from interp.model.interventions import point as point
    from interp.model.interventions import silence as silence
    from interp.model.load import load as load
    from interp.model.model import Model as Model
    from interp.model.places import at as at
    from interp.model.trace import Trace as Trace
    from interp.reading.response import Operand as Operand
    from interp.reading.response import WrittenStep as WrittenStep
    from interp.report.export import save as save
    from interp.runs.api import pool as pool
    from interp.runs.api import problems as problems
    from interp.runs.api import run as run
    from interp.runs.api import sweep as sweep
    from interp.runs.api import trace as trace
    from interp.runs.guiding import guide as guide
    from interp.runs.results import Comparison as Comparison
    from interp.runs.results import Run as Run
    from interp.stats.associations import Signal as Signal
    from interp.stats.intervals import Unit as Unit

# Loaded on first use, so that the command line starts without pandas or torch.
_HOMES = {
    "analyses.framework.analysis": ["Analysis"],
    "analyses.framework.claims": ["Claim"],
    "analyses.framework.custom": ["rate"],
    "analyses.framework.panels": ["Panel"],
    "analyses.framework.work": ["FollowUp", "Work"],
    "analyses.probe": ["probe"],
    "datasets.task": ["Task"],
    "errors": ["InterpError", "InterpWarning"],
    "families.check": ["check_family"],
    "families.family": ["Family"],
    "families.problem": ["Problem"],
    "families.steps": ["Step"],
    "model.hooks": ["Hook"],
    "model.interventions": ["focus", "hide", "patch", "point", "silence"],
    "model.load": ["load"],
    "model.model": ["Model"],
    "model.places": ["at"],
    "model.trace": ["Trace"],
    "reading.response": ["Operand", "WrittenStep"],
    "report.export": ["save"],
    "runs.api": ["pool", "problems", "run", "sweep", "trace"],
    "runs.guiding": ["guide"],
    "runs.results": ["Comparison", "Run"],
    "stats.associations": ["Signal"],
    "stats.intervals": ["Unit"],
}
__all__ = sorted(["figures", *(name for names in _HOMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'interp' has no attribute {name!r}")
    homes = (f"interp.{module}:{name}" for module, names in _HOMES.items() if name in names)
    return _resolve(next(homes, f"interp.{name}:"))


def __dir__() -> list[str]:
    return __all__
