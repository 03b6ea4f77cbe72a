"""The one exception that means "the input is wrong, and here is why", and the one warning."""

import importlib
from types import ModuleType


class InterpError(Exception):
    """A problem that the user can fix. The command line prints it as one line."""


class InterpWarning(UserWarning):
    """Something that the user should know, though the work goes on. It is printed as one line."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InterpError(
            f"This needs {module}. In interp's folder, run: pip install '.[{extra}]'"
        ) from error
