"""Arguments for a chat template, such as `enable_thinking=false`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import jinja2

from interp.errors import InterpError

# A template reads these too, but they are ours to set.
_RESERVED = {"messages", "add_generation_prompt"}
_WORDS = {"true": True, "false": False, "null": None}


def template_arguments(given: Any) -> dict[str, Any]:
    """The arguments as a template wants them, from a mapping or from `NAME=VALUE` strings.

    A value that is written as JSON is read as JSON. To a template, the text "False" would be true.

    >>> template_arguments(["enable_thinking=False", "reasoning_effort=low", "budget=512"])
    {'budget': 512, 'enable_thinking': False, 'reasoning_effort': 'low'}
    """
    pairs = [given] if isinstance(given, str) else given
    if isinstance(pairs, list | tuple) and all(isinstance(p, str) and "=" in p for p in pairs):
        split = (pair.split("=", 1) for pair in pairs)
        given = {name.strip(): _value(value.strip()) for name, value in split}
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(str(name).isidentifier() for name in given):
        raise InterpError("Write each chat-template argument as NAME=VALUE.")
    if reserved := _RESERVED & set(given):
        raise InterpError(f"The chat-template argument {min(reserved)} is set by interp itself.")
    values = {n: _WORDS.get(v.lower(), v) if isinstance(v, str) else v for n, v in given.items()}
    try:
        return json.loads(json.dumps(dict(sorted(values.items())), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InterpError(f"A chat-template argument must be a JSON value: {error}.") from None


def check_used(arguments: Mapping[str, Any], template: str | None) -> None:
    """Refuse an argument that the template never names. Jinja itself would ignore it."""
    if not arguments:
        return
    if template is None:
        raise InterpError(
            f"The chat-template argument {min(arguments)} would have no effect, since this model "
            "is run without a chat template."
        )
    tokens = [(kind, text) for _, kind, text in jinja2.Environment().lex(template)]
    used = {text for (_, last), (kind, text) in pairwise(tokens) if kind == "name" and last != "."}
    if unused := set(arguments) - used:
        raise InterpError(
            f"This model's chat template never uses the argument {min(unused)}. Check its "
            "spelling against the model's card, or leave it out."
        )


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text
