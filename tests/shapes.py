"""Checks the package's jaxtyping shapes while the tests run. Users never pay for this.

jaxtyping's own import hook wraps every function and checks every type, which slows the parsers
several times over and repeats mypy's work. This one wraps only what declares a shape.
"""

import inspect
import sys
from collections import Counter
from dataclasses import is_dataclass
from functools import wraps
from importlib.machinery import PathFinder, SourceFileLoader
from typing import get_args

from beartype import BeartypeConf, beartype
from jaxtyping import AbstractArray, jaxtyped

# A function that runs for each token of each layer shows a wrong shape early, if ever.
CHECKS_PER_TEST = 20
calls = Counter()


def has_shape(annotation):
    if isinstance(annotation, type) and issubclass(annotation, AbstractArray):
        return True
    return any(map(has_shape, get_args(annotation)))


def _only_shapes(function):
    function.__annotations__ = {k: a for k, a in function.__annotations__.items() if has_shape(a)}
    # By default it checks a random item of each list, and a test could fail only now and then.
    return beartype(function, conf=BeartypeConf(is_random=False))


def checked(function):
    """The function with its shapes checked, or as it is if it declares none."""
    if not any(map(has_shape, function.__annotations__.values())):
        return function
    strict = jaxtyped(function, typechecker=_only_shapes)

    @wraps(function)
    def call(*arguments, **options):
        calls[function] += 1
        return (strict if calls[function] <= CHECKS_PER_TEST else function)(*arguments, **options)

    return call


def _check_members(owner, module):
    for name, member in list(vars(owner).items()):
        if isinstance(member, property) and member.fget:
            setattr(owner, name, member.getter(checked(member.fget)))
        elif isinstance(member, staticmethod | classmethod):
            if inspect.isfunction(member.__func__) and (
                (function := checked(member.__func__)) is not member.__func__
            ):
                setattr(owner, name, type(member)(function))
        elif inspect.isfunction(member) and (member.__module__ == module or is_dataclass(owner)):
            setattr(owner, name, checked(member))
        elif inspect.isclass(member) and member.__module__ == module and inspect.ismodule(owner):
            _check_members(member, module)


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        if any(
            getattr(member, "__module__", "") == "jaxtyping" for member in vars(module).values()
        ):
            _check_members(module, module.__name__)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("interp.") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install():
    """Check the modules of `interp` that are imported from now on."""
    sys.meta_path.insert(0, _Finder)
