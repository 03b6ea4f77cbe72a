"""The one exception that means "the input is wrong, and here is why"."""

import importlib
from types import ModuleType


class InterpError(Exception):
    """A problem that the user can fix. The command line prints it as one line."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InterpError(
            f"This needs {module}. In interp's folder, run: pip install '.[{extra}]'"
        ) from error
