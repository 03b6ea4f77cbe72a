"""From the text of `--family` to a family."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from interp.errors import InterpError
from interp.families.family import Family
from interp.user_code import load_name

#: Each is imported on first use.
BUILT_IN = {
    "arithmetic": "interp.families.arithmetic.family:Arithmetic",
    "boxes": "interp.families.boxes.family:Boxes",
    "program": "interp.families.program.family:Program",
    "gsm8k": "interp.families.published.gsm8k:GSM8K",
    "multistep_arithmetic_two": "interp.families.published.multistep:Multistep",
    "tracking_shuffled_objects": "interp.families.published.tracking:Tracking",
    "variables": "interp.families.variables:Variables",
}
ENTRY_POINTS = "interp.families"


FamilyLike = str | Family | type[Family]


def load_family(family: FamilyLike, settings: Mapping[str, Any] = {}) -> Family:
    """A built-in name, `file.py:Name`, an entry point's name, a class or an instance."""
    if isinstance(family, Family):
        return type(family)(**{**family.settings, **settings}) if settings else family
    return family_class(family)(**settings)


def family_class(family: FamilyLike) -> type[Family]:
    if isinstance(family, Family):
        return type(family)
    chosen = _find(family) if isinstance(family, str) else family
    if not (isinstance(chosen, type) and issubclass(chosen, Family)):
        raise InterpError(f"{family!r:.200} is not a subclass of interp.Family.")
    return chosen


def _find(name: str) -> object:
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    if name.rpartition(":")[0].endswith(".py"):
        return load_name(name)
    if name.endswith(".py"):
        raise InterpError(f"Name the family's class too, as in {name}:MyFamily.")
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        names = ", ".join([*BUILT_IN, *sorted(installed.names)])
        raise InterpError(f"There is no family {name!r}. Choose from {names}, or file.py:Name.")
    try:
        return installed[name].load()
    except Exception as error:
        raise InterpError(f"Cannot import the family {name!r}: {error!r:.300}") from error
