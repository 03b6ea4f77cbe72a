"""A hash of what a user's function does, so that its old rows are never taken for new ones."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from interp.model.model import Model

_LIBRARIES = tuple({Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Path)


def fingerprint(thing: object) -> str:
    """Covers its code, and the values and the user's other code that it refers to.

    Comments, layout and the name of its file do not count. Neither do files that it opens.

    >>> def measure(model, traces, layer):
    ...     return [{"layer": layer}]
    >>> third, again, fourth = (partial(measure, layer=layer) for layer in (3, 3, 4))
    >>> fingerprint(third) == fingerprint(again) != fingerprint(fourth)
    True
    """
    digest = hashlib.sha256()
    for fact in _facts(thing, {}):
        digest.update(fact if isinstance(fact, bytes) else ascii(fact).encode())
    return digest.hexdigest()[:16]


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own, and not Python's, an installed library's or ours."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    file = getattr(module, "__file__", None)
    if not file or module.__name__.partition(".")[0] == "interp":
        return False
    return not any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def _facts(thing: Any, seen: dict[int, Any]) -> Iterator[object]:
    if isinstance(thing, _PLAIN):
        yield thing
    elif id(thing) not in seen:
        # Holding on to it keeps another object from getting its id.
        seen[id(thing)] = thing
        yield type(thing).__name__
        for piece in _pieces(thing):
            yield from _facts(piece, seen)


def _pieces(thing: Any) -> Iterator[Any]:
    """What an object consists of, as far as that can change what it does."""
    if isinstance(thing, Mapping):
        yield from thing.items()
    elif isinstance(thing, list | tuple):
        yield from thing
    elif isinstance(thing, set | frozenset):
        yield from sorted(map(fingerprint, thing))
    elif isinstance(thing, CodeType):
        yield from (thing.co_code, thing.co_consts, thing.co_names)
    elif isinstance(thing, partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif inspect.ismethod(thing):
        yield from (thing.__func__, thing.__self__)
    elif isinstance(thing, ModuleType):
        own = is_users(thing.__name__) and getattr(thing, "__file__", None)
        yield Path(own).read_bytes() if own else thing.__name__
    elif isinstance(thing, FunctionType):
        yield from _function(thing)
    elif isinstance(thing, property):
        yield thing.fget
    elif isinstance(thing, type):
        yield thing.__qualname__
        for kind in (kind for kind in thing.__mro__ if is_users(kind.__module__)):
            yield {k: v for k, v in vars(kind).items() if callable(v) or not k.startswith("_")}
    elif hasattr(thing, "state_dict") and not is_users(type(thing).__module__):
        yield thing.state_dict()
    elif hasattr(thing, "__array__"):
        array = np.asarray(thing.detach().cpu().double() if hasattr(thing, "detach") else thing)
        yield from (array.shape, array.tolist() if array.dtype == object else array.tobytes())
    elif isinstance(thing, Model):
        yield thing.identity
    else:
        yield from (type(thing), getattr(thing, "__dict__", None), getattr(thing, "__func__", None))
        slots = getattr(type(thing), "__slots__", ())
        yield [getattr(thing, slot, None) for slot in slots if not slot.startswith("__")]


def _function(function: FunctionType) -> Iterator[Any]:
    yield getattr(function, "__wrapped__", None)
    if not is_users(function.__globals__.get("__name__")):
        yield function.__qualname__
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The enclosing function has not set it yet.
            continue
    yield [function.__globals__.get(name) for name in _names(function.__code__)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
