"""Finding our columns among a user's, and reading their cells."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from interp.errors import InterpError
from interp.families.files.readers import Row, plain_name
from interp.text.values import MAX_DIGITS, Number, apply, from_text

COLUMN_NAMES = (
    "id",
    "question",
    "answer",
    "options",
    "algorithm",
    "x",
    "y",
    "response",
    "finish_reason",
    "look_back",
    "operation",
)

_TYPESET = str.maketrans("−–", "--", "$€£%")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_FRACTION = re.compile(r"([-+]?\d+) ?/ ?(\d+)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'’\s])\d{3}(?:\1\d{3})*(?:\.\d+)?")
_ONE_COMMA = re.compile(r"[-+]?[\d.\s]*,\d+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Columns:
    """Where a row keeps each of our fields.

    `chosen` has the user's name for a field. Otherwise `usual` has the names to try, in order.
    """

    chosen: Mapping[str, str] = field(default_factory=dict)
    usual: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := set(self.chosen) - set(COLUMN_NAMES):
            raise InterpError(
                f"{min(unknown)!r} is not a column that interp reads. Write OURS=YOURS, where "
                f"OURS is one of {', '.join(COLUMN_NAMES)}."
            )

    def candidates(self, name: str) -> tuple[str, ...]:
        if name in self.chosen:
            return (self.chosen[name],)
        return self.usual.get(name, ("options", "choices") if name == "options" else (name,))

    def key(self, row: Row, name: str) -> str | None:
        """The key under which `row` keeps the field `name`."""
        if self.chosen.get(name) in row.fields:
            return self.chosen[name]
        for candidate in map(plain_name, self.candidates(name)):
            keys = [key for key in row.fields if plain_name(str(key)) == candidate]
            if len(keys) > 1:
                raise row.error(
                    f"both {keys[0]!r} and {keys[1]!r} could be the {name}. "
                    f"Choose with --column {name}=NAME, or rename one."
                )
            if keys:
                return keys[0]
        return None

    def value(self, row: Row, name: str) -> Any:
        """The cell, or None if it is absent or blank."""
        key = self.key(row, name)
        value = None if key is None else row.fields[key]
        if isinstance(value, float) and math.isnan(value):
            return None
        return None if isinstance(value, str) and not value.strip() else value

    def text(self, row: Row, name: str) -> str:
        """A cell that must hold one value."""
        value = self.value(row, name)
        if value is None:
            self.require([row], name)
            raise row.error(f"the {name} is empty.")
        if isinstance(value, list | dict):
            raise row.error(f"the {name} must be one value, not a {type(value).__name__}.")
        return storable(str(value).lower() if isinstance(value, bool) else str(value).strip())

    def require(self, rows: Sequence[Row], name: str) -> None:
        """Refuse rows among which none has the column."""
        if any(self.key(row, name) is not None for row in rows):
            return
        found = ", ".join(excerpt(str(key)) for key in list(rows[0].fields)[:15])
        fix = f" Name yours with --column {name}=NAME." if name in COLUMN_NAMES else ""
        raise rows[0].error(f"no column {self.candidates(name)[0]!r} among {found}.{fix}")


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which neither a tokenizer nor a table takes."""
    return text.encode(errors="replace").decode()


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


def read_number(row: Row, name: str, text: str, *, comma_groups: bool) -> Number | None:
    """The number that `text` is, if any. `comma_groups` says that 1,250 is known to be 1250."""
    if len(text) > MAX_DIGITS:
        return None
    bare = text.translate(_TYPESET).strip()
    grouped = _GROUPED.fullmatch(bare)
    if _ONE_COMMA.fullmatch(bare) and not (grouped and comma_groups):
        raise row.error(
            f"the {name} {excerpt(text)} may have a decimal comma. "
            "Write numbers with a decimal point and no thousands separator."
        )
    if grouped:
        bare = bare.replace(grouped[1], "")
    if fraction := _FRACTION.fullmatch(bare):
        value = apply("/", int(fraction[1]), int(fraction[2]))
    elif _NUMBER.fullmatch(bare):
        value = from_text(bare)
    else:
        return None
    return value if isinstance(value, int) or math.isfinite(value) else None
