"""A family's settings, and the code behind it: what makes two families the same."""

import inspect
import sys
from functools import cache
from typing import Any, ClassVar, get_origin, get_type_hints

import pydantic

from interp.errors import InterpError
from interp.fingerprint import fingerprint, is_users
from interp.user_code import SOURCE, module_from_source


class Configurable:
    """Annotated class attributes are settings, which the constructor checks and converts."""

    name: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        # The code is hashed before it runs, since running may fill a cache that it refers to.
        _code_hash(type(self))  # type: ignore[arg-type]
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
        return f"{self!r} {_code_hash(type(self))}"  # type: ignore[arg-type]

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


@cache
def _code_hash(family: type) -> str:
    if family.__module__.startswith("interp."):
        return ""
    if is_users(family.__module__):
        return fingerprint(family)
    # An entry point's family is installed, and a fingerprint does not look inside libraries.
    return fingerprint(inspect.getsource(family))
