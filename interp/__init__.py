"""Step execution, step necessity and the internal signals that go with them.

The names in `__all__` are public. Every submodule but `figures` is private.
"""

from pkgutil import resolve_name as _resolve
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interp import figures
    from interp.errors import InterpError
    from interp.families.files.task import Task
    from interp.runs.api import run, sweep, trace
    from interp.runs.results import Comparison, Run

__all__ = ["Comparison", "InterpError", "Run", "Task", "figures", "run", "sweep", "trace"]

# Loaded on first use, so that the command line starts without pandas or torch.
_HOMES = {
    "Comparison": "interp.runs.results:Comparison",
    "InterpError": "interp.errors:InterpError",
    "Run": "interp.runs.results:Run",
    "Task": "interp.families.files.task:Task",
    "figures": "interp.figures:",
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
