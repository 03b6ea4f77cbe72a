"""One record of a user's data, and how to reach a cell in it by a name that may be nested."""

import ast
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from interp.errors import InterpError

#: What `DataRow.at` gives for a name that leads nowhere. None is a cell's own value.
ABSENT: Any = object()
#: Cells are read by recursion, which this keeps within Python's limit.
MAX_DEPTH = 64


@dataclass(frozen=True)
class DataRow:
    """One record. `where` names it in messages, and `separator` is set if it came from a table."""

    where: str
    fields: dict[str, Any]
    separator: str | None = None

    def error(self, cause: str) -> InterpError:
        return InterpError(f"{self.where}: {cause}")

    def keys_like(self, name: str) -> list[str]:
        """The columns called `name`, whatever their letter case and padding."""
        return _by_plain_name(tuple(self.fields)).get(plain_name(name), [])

    def column_of(self, name: str) -> str | None:
        """The column that `name` is, or else the one that it leads into."""
        if name in self.fields:
            return name
        return next(iter(self.keys_like(name) or self.keys_like(_parts(name)[0])), None)

    def at(self, name: str) -> Any:
        """The cell called `name`, or ABSENT. Dots lead into a cell, and `*` takes every item.

        >>> row = DataRow("here", {"doc": {"tries": [{"text": "a"}, {"text": "b"}]}})
        >>> row.at("doc.tries.-1.text"), row.at("doc.tries[0].text"), row.at("doc.tries.*.text")
        ('b', 'a', ['a', 'b'])
        """
        column = self.column_of(name)
        if column is None:
            return ABSENT
        cell = self.fields[column]
        if plain_name(str(column)) == plain_name(name):
            return cell
        return _descend(structured(cell), _parts(name)[1:])


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without the differences that people do not mean.

    >>> plain_name(" Model  Answer ")
    'model_answer'
    """
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def structured(cell: Any) -> Any:
    """The list or mapping that a text spells, in JSON or as pandas writes it. Else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        # literal_eval reads literals only, and runs nothing.
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return cell if is_too_deep(value := parse(cell.strip())) else value
    return cell


def is_too_deep(cell: Any) -> bool:
    level = [cell]
    for _ in range(MAX_DEPTH):
        inside = (one.values() if isinstance(one, dict) else one for one in level)
        level = [one for items in inside for one in items if isinstance(one, dict | list | tuple)]
        if not level:
            return False
    return True


def sole(cell: Any) -> Any:
    """Tools that can store several values wrap a single one in a list too."""
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def is_blank(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isnan(cell)
    if isinstance(cell, str | list):
        return not (cell.strip() if isinstance(cell, str) else cell)
    return cell is None or cell is ABSENT


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which neither a tokenizer nor a table takes."""
    return text.encode(errors="replace").decode()


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


def first_few(texts: Sequence[str], count: int) -> str:
    """A list for a message.

    >>> first_few("abcd", 2)
    'a, b and 2 more'
    """
    return ", ".join(texts[:count]) + f" and {len(texts) - count:,} more" * (len(texts) > count)


@lru_cache(maxsize=256)
def _by_plain_name(keys: tuple[str, ...]) -> dict[str, list[str]]:
    by_name: dict[str, list[str]] = {}
    for key in keys:
        by_name.setdefault(plain_name(str(key)), []).append(key)
    return by_name


@lru_cache(maxsize=4096)
def _parts(name: str) -> tuple[str, ...]:
    return tuple(re.sub(r"\[(-?\d+|\*)\]", r".\1", name).split("."))


def _descend(value: Any, parts: tuple[str, ...]) -> Any:
    if not parts:
        return value
    part, rest = parts[0], parts[1:]
    if part == "*" and isinstance(value, Mapping | list):
        items = value.values() if isinstance(value, Mapping) else value
        inner = [_descend(item, rest) for item in items]
        if any(item is not ABSENT for item in inner):
            return [None if item is ABSENT else item for item in inner]
    elif isinstance(value, Mapping):
        for key in (part, *(key for key in value if plain_name(str(key)) == plain_name(part))):
            if key in value:
                return _descend(value[key], rest)
    elif isinstance(value, list):
        with suppress(ValueError, IndexError):
            return _descend(value[int(part)], rest)
    return ABSENT
