"""The one exception that means "the input is wrong, and here is why", and the one warning."""

import difflib
import importlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class InterpError(Exception):
    """A problem that the user can fix. The command line prints it as one line."""


class InterpWarning(UserWarning):
    """Something that the user should know, though the work goes on. It is printed as one line."""


def notify(notice: str) -> None:
    """Tell the user something, and go on."""
    warnings.warn(notice, InterpWarning, stacklevel=2)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InterpError(
            f"This needs {module}. In interp's folder, run: pip install '.[{extra}]'"
        ) from error


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with, if `name` looks like a slip for one of the `known`."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Gather our warnings' texts. Each is still shown, and only once."""
    notices: list[str] = []
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InterpWarning)
            yield notices
    finally:
        for warning in {str(warning.message): warning for warning in caught}.values():
            if warning.category is InterpWarning:
                notices.append(str(warning.message))
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
