"""A family's settings, and the code behind it: what makes two families the same."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, ClassVar, Self, get_origin, get_type_hints
from weakref import WeakValueDictionary

import pydantic

from interp.errors import InterpError
from interp.fingerprint import is_users, note_having_run, version
from interp.user_code import SOURCE, module_from_source

# Every living family that is not one of ours, by its id.
_USERS_FAMILIES: "WeakValueDictionary[int, Configurable]" = WeakValueDictionary()


class Configurable:
    """Annotated class attributes are settings, which the constructor checks and converts."""

    name: ClassVar[str]

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        family = super().__new__(cls)
        if not cls.__module__.startswith("interp."):
            _USERS_FAMILIES[id(family)] = family
        return family

    def __init__(self, **settings: Any) -> None:
        known = self.setting_types()
        for name, value in settings.items():
            if name not in known:
                has = f"It has: {', '.join(known)}." if known else "It has none."
                raise InterpError(f"The family {self.name} has no setting {name!r}. {has}")
            try:
                setattr(self, name, pydantic.TypeAdapter(known[name]).validate_python(value))
            except pydantic.ValidationError as error:
                reason = error.errors()[0]["msg"]
                raise InterpError(f"The setting {name} = {value!r:.60}: {reason}.") from None
        if missing := [name for name in known if not hasattr(self, name)]:
            raise InterpError(f"The family {self.name} needs --setting {missing[0]}=VALUE.")
        self._hash_code()

    @classmethod
    @cache
    def setting_types(cls) -> dict[str, Any]:
        hints = get_type_hints(cls, include_extras=True)
        return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_types()}

    @property
    def identity(self) -> str:
        """Changes with the settings and, for a family that is not ours, with its code."""
        return f"{self!r} {''.join(self._versions)}"

    def _code(self) -> tuple[object, ...]:
        """What decides a user's family's behavior: its class, and the attributes set on it."""
        kind = type(self)
        if kind.__module__.startswith("interp."):
            return ()
        attributes = {
            name: value
            for name, value in vars(self).items()
            if not (name.startswith("_") or isinstance(getattr(kind, name, None), cached_property))
        }
        # An entry point's family is installed, and a fingerprint does not look inside libraries.
        code = kind if is_users(kind.__module__) else inspect.getsource(kind)
        settings = {name: getattr(self, name, None) for name in self.setting_types()}
        return code, (kind.__qualname__, settings | attributes)

    @cached_property
    def _versions(self) -> tuple[str, ...]:
        return tuple(map(version, self._code()))

    def _hash_code(self) -> None:
        """The code is hashed before it runs, since running may fill a cache that it refers to."""
        vars(self).pop("_versions", None)
        _ = self._versions

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.settings.items())})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A family from a file travels with that file's text, which a worker may not have."""
        module = sys.modules.get(type(self).__module__)
        if module is None or not hasattr(module, SOURCE):
            return super().__reduce_ex__(protocol)
        source = getattr(module, SOURCE), module.__file__
        return _rebuild, (*source, type(self).__name__, self.settings)


def _rebuild(source: bytes, path: str, name: str, settings: dict[str, Any]) -> Any:
    return getattr(module_from_source(source, path), name)(**settings)


@contextmanager
def current_code() -> Iterator[None]:
    """Around work with families: they are hashed as they are now, and may then change themselves.

    In a notebook, the values that a family refers to can change between one call and the next.
    """
    for family in list(_USERS_FAMILIES.values()):
        family._hash_code()
    try:
        yield
    finally:
        for family in list(_USERS_FAMILIES.values()):
            for code, before in zip(family._code(), family._versions, strict=False):
                note_having_run(code, before)
