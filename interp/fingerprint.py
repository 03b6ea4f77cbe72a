"""A hash of what a user's code does, so that its old rows are never taken for new ones."""

import ast
import copyreg
import dis
import hashlib
import inspect
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = tuple({Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Path)
_READS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")

# Code may keep a count or a cache, and is not other code for having run. This maps a fingerprint
# after a run to that before.
_BEFORE_RUNNING: dict[str, str] = {}

#: By the id of each object that has been visited: its place in the order of visits, and itself.
_Seen = dict[int, tuple[int, Any]]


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
    seen: _Seen = {}
    for fact in chain(_facts(thing, seen), _module_attributes(seen)):
        content = fact if isinstance(fact, bytes) else ascii(fact).encode()
        # Without the length, (1, 12) would be (11, 2).
        digest.update(b"%d:" % len(content) + content)
    return digest.hexdigest()[:16]


def version(thing: object) -> str:
    """Its fingerprint, less the changes that `note_having_run` was told of."""
    current = fingerprint(thing)
    return _BEFORE_RUNNING.get(current, current)


def note_having_run(thing: object, version_before: str) -> None:
    _BEFORE_RUNNING.setdefault(fingerprint(thing), version_before)


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own, and not Python's, an installed library's or ours."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    file, spec = (getattr(module, name, None) for name in ("__file__", "__spec__"))
    return _is_users_place(module.__name__, file, spec)


def _is_users_place(module_name: str, file: str | None, spec: ModuleSpec | None) -> bool:
    # A package with no __init__.py has only folders.
    places = [file] if file else (spec and spec.submodule_search_locations) or []
    return module_name.partition(".")[0] != "interp" and any(
        not any(Path(place).is_relative_to(folder) for folder in _LIBRARIES) for place in places
    )


def _facts(thing: Any, seen: _Seen) -> Iterator[object]:
    if isinstance(thing, _PLAIN):
        yield thing
    elif isinstance(thing, tuple):
        # Whether two equal tuples are one object depends on how the code was compiled or sent.
        yield "tuple", len(thing)
        for piece in thing if type(thing) is tuple else (type(thing), *thing):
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
        yield isinstance(thing, defaultdict) and thing.default_factory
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
        yield _syntax(thing) if is_users(thing.__name__) else thing.__name__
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
        # A torch module's weights say nothing of its layers' code and settings.
        yield [(type(layer), layer.extra_repr()) for layer in getattr(thing, "modules", tuple)()]
    elif type(thing).__module__.startswith("interp.") and hasattr(thing, "identity"):
        yield thing.identity
    elif hasattr(thing, "__dict__"):
        yield from _attributes(thing)
    else:
        yield from (type(thing), _reduced(thing))


def _attributes(thing: Any) -> Iterator[Any]:
    yield from (type(thing), getattr(thing, "__dict__", None))
    yield from (getattr(thing, name, None) for name in ("__func__", "__name__"))
    slots = [slot for kind in type(thing).__mro__ for slot in vars(kind).get("__slots__", ())]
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
    if not is_users(function.__globals__.get("__name__")):
        # A library's decorator keeps the user's function among its attributes.
        yield function.__qualname__, hasattr(function, "__wrapped__") and vars(function)
        # It may be an installed analysis, so its own code counts, though not what that refers to.
        yield function.__code__
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    for code in _codes(function.__code__):
        # `co_names` will not do, since it holds the names of attributes too.
        read = [i.argval for i in dis.get_instructions(code) if i.opname in _READS_GLOBAL]
        yield [function.__globals__.get(name) for name in read]
        yield list(_imported(code, function.__globals__.get("__package__")))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The enclosing function has not set it yet.
            yield cell.cell_contents


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _imported(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """The user's modules that a function imports only once it runs. They are imported now."""
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for place in (n for n, i in enumerate(instructions) if i.opname == "IMPORT_NAME"):
        level, members, module = (i.argval for i in instructions[place - 2 : place + 1])
        with suppress(Exception):  # The function will meet the same error, or handles it.
            name = resolve_name("." * level + module, package)
            spec = find_spec(top := name.partition(".")[0])
            if spec and _is_users_place(top, spec.origin if spec.has_location else None, spec):
                __import__(name, fromlist=members or ())
                yield from map(import_module, (top, name))


def _syntax(module: ModuleType) -> str | None:
    with suppress(OSError, SyntaxError, ValueError):
        return ast.dump(ast.parse(Path(getattr(module, "__file__", None) or "").read_bytes()))
    return None


def _module_attributes(seen: _Seen) -> Iterator[object]:
    """What the visited code names in the user's visited modules, as `config.LAYER` or `lab.tools`.

    Such a value may differ from what the module's file says, and may lead to more code.
    """
    done: set[tuple[ModuleType, str]] = set()
    while True:
        visited = [thing for _, thing in seen.values()]
        codes = [thing for thing in visited if isinstance(thing, CodeType)]
        names = {n for c in codes for n in (*c.co_names, *c.co_consts) if isinstance(n, str)}
        due = [
            (module, name)
            for module in visited
            if isinstance(module, ModuleType) and is_users(module.__name__)
            for name in sorted(names & vars(module).keys())
            if (module, name) not in done and not name.startswith("__")
        ]
        if not due:
            return
        done.update(due)
        yield from _facts([(name, vars(module)[name]) for module, name in due], seen)
