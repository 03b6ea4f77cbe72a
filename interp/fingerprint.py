"""A hash of what a user's code does, so that its old rows are never taken for new ones."""

import copyreg
import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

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
        content = fact if isinstance(fact, bytes) else ascii(fact).encode()
        # Without the length, (1, 12) would be (11, 2).
        digest.update(b"%d:" % len(content) + content)
    return digest.hexdigest()[:16]


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own, and not Python's, an installed library's or ours."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    return _is_users_file(module.__name__, getattr(module, "__file__", None))


def _is_users_file(module_name: str, file: str | None) -> bool:
    if not file or module_name.partition(".")[0] == "interp":
        return False
    return not any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def _facts(thing: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[object]:
    if isinstance(thing, _PLAIN):
        yield thing
    elif isinstance(thing, tuple):
        # Whether two equal tuples are one object depends on how the code was compiled or sent.
        yield "tuple", len(thing)
        for piece in thing:
            yield from _facts(piece, seen)
    elif id(thing) in seen:
        yield "again", seen[id(thing)][0]
    else:
        # Holding on to it keeps another object from getting its id.
        seen[id(thing)] = len(seen), thing
        yield type(thing).__name__
        for piece in _pieces(thing):
            yield from _facts(piece, seen)
        yield ("end",)


def _pieces(thing: Any) -> Iterator[Any]:
    """What an object consists of, as far as that can change what it does."""
    if isinstance(thing, Mapping):
        yield from thing.items()
    elif isinstance(thing, list):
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
            yield {k: v for k, v in vars(kind).items() if callable(v) or not k.startswith("__")}
    elif hasattr(thing, "__array__"):
        array = (thing.detach().cpu().double() if hasattr(thing, "detach") else thing).__array__()
        yield from (array.shape, array.tolist() if array.dtype == object else array.tobytes())
        yield [list(axis) for axis in getattr(thing, "axes", ())]
    elif is_users(type(thing).__module__):
        yield from _attributes(thing)
    elif hasattr(thing, "state_dict"):
        yield thing.state_dict()
    elif type(thing).__module__.startswith("interp.") and hasattr(thing, "identity"):
        yield thing.identity
    elif hasattr(thing, "__dict__"):
        yield from _attributes(thing)
    else:
        yield from (type(thing), _reduced(thing))


def _attributes(thing: Any) -> Iterator[Any]:
    yield from (type(thing), getattr(thing, "__dict__", None))
    yield from (getattr(thing, name, None) for name in ("__func__", "__name__"))
    slots = getattr(type(thing), "__slots__", ())
    yield [getattr(thing, slot, None) for slot in slots if not slot.startswith("__")]


def _reduced(thing: Any) -> Any:
    """What pickle would store of an object written in C, such as `max` or a compiled pattern."""
    reducer = copyreg.dispatch_table.get(type(thing))
    try:
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    except Exception:  # A lock or a generator has nothing to store.
        return None
    if isinstance(reduced, str):
        return reduced
    # The fourth and fifth items are iterators over a container's contents.
    return reduced[:3], [list(items) for items in reduced[3:5] if items]


def _function(function: FunctionType) -> Iterator[Any]:
    yield getattr(function, "__wrapped__", None)
    if not is_users(function.__globals__.get("__name__")):
        yield function.__qualname__
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    codes = list(_codes(function.__code__))
    names = [name for code in codes for name in code.co_names]
    visible = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The enclosing function has not set it yet.
            visible.append(cell.cell_contents)
    yield _with_attributes(visible, names)
    yield from (source for code in codes for source in _imported(code))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _with_attributes(values: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """Adds `config.LAYER` for a user's module `config`: it may differ from what the file says."""
    found, opened = list(values), set()
    for value in found:
        if isinstance(value, ModuleType) and value not in opened and is_users(value.__name__):
            opened.add(value)
            found += [vars(value).get(name) for name in names]
    return found


def _imported(code: CodeType) -> Iterator[bytes]:
    """The text of the user's modules that a function imports only once it runs."""
    for name in (i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME"):
        with suppress(ImportError, ValueError, OSError):
            spec = find_spec(name)
            if spec and spec.origin and _is_users_file(name, spec.origin):
                yield Path(spec.origin).read_bytes()
