"""Responses and conversations, out of the shapes in which servers and tools store them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from interp.datasets.row import is_blank, sole, storable, structured

Turns = tuple[dict[str, str], ...]

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
# The keys that lead from a server's reply down to its messages.
_INSIDE = ("body", "choices", "candidates", "message")
_REASONS = ("finish_reason", "stop_reason", "finishReason", "done_reason")
_TEXTS = ("content", "parts", "text", "value")

#: What we write after a thought that was stored apart from its reply.
THOUGHT_END = "\n</think>\n\n"


@dataclass(frozen=True)
class Reply:
    """A response's text, and why it ended if that is stored.

    The text is empty if the model wrote nothing, and None if we cannot read the cell.
    """

    text: str | None
    reason: str | None = None


def replies(cell: Any, reason: str | None = None) -> list[Reply]:
    """The responses in a cell: a text, a list of them, a conversation or a server's whole reply.

    >>> replies({"choices": [{"message": {"content": "7"}, "finish_reason": "stop"}]})
    [Reply(text='7', reason='stop')]
    """
    if _is_conversation(cell) and any(_role(turn) != "assistant" for turn in cell):
        return replies(cell[-1], reason) if _role(cell[-1]) == "assistant" else [Reply(None)]
    if isinstance(cell, list | tuple) and cell and not _is_parts(cell):
        if len(cell) > 1 and any(isinstance(item, int | float) for item in cell):
            return [Reply(None, reason)]  # These are token ids or scores.
        return [reply for item in cell for reply in replies(item, reason)]
    if isinstance(cell, Mapping):
        reason = next((reason_word(cell[key]) for key in _REASONS if cell.get(key)), reason)
        for key in _INSIDE:
            if cell.get(key):
                return replies(cell[key], reason)
        if reason and all(is_blank(cell[key]) for key in set(cell) - {*_REASONS, "index"}):
            return [Reply("", reason)]  # Some servers leave an empty message out.
    return [Reply(_text(cell), reason)]


def reason_word(reason: Any) -> str:
    """SGLang stores a finish reason as `{"type": "length", ...}`."""
    return str(reason.get("type", reason) if isinstance(reason, Mapping) else reason)


def conversation(cell: Any) -> Turns | None:
    """The turns before the last response, or None if the cell holds no conversation."""
    # lm-evaluation-harness keeps what it sent to a server as JSON text, in a list of one.
    if isinstance(sole(cell), str):
        cell = structured(sole(cell))
    if not _is_conversation(cell):
        return None
    turns = [{"role": _role(turn), "content": _text(turn) or ""} for turn in cell]
    return tuple(turns[:-1] if turns[-1]["role"] == "assistant" else turns)


def has_media(cell: Any) -> bool:
    """Whether a conversation, a turn or a part of one holds an image, a sound or a film."""
    if isinstance(cell, Mapping):
        is_media = re.search("image|audio|video", str(cell.get("type")))
        return bool(is_media) or has_media(cell.get("content"))
    return isinstance(cell, list | tuple) and any(map(has_media, cell))


def _is_conversation(cell: Any) -> bool:
    return isinstance(cell, list | tuple) and bool(cell) and all(map(_role, cell))


def _is_parts(cell: Any) -> bool:
    return all(isinstance(part, Mapping) and "type" in part and not _role(part) for part in cell)


def _role(turn: Any) -> str:
    role = str(turn.get("role") or turn.get("from") or "") if isinstance(turn, Mapping) else ""
    return _ROLES.get(role.lower(), role.lower())


def _text(value: Any) -> str | None:
    """A message's text. A thought that is stored apart goes before it, in a thinking block."""
    if isinstance(value, str):
        return storable(value)
    if is_blank(value):
        return ""
    if type(value) in (int, float):
        return str(value)
    if isinstance(value, list | tuple):
        parts = [text for text in map(_text, value) if text is not None]
        return "".join(parts) if parts else None
    if not isinstance(value, Mapping):
        return None
    if value.get("redacted") or value.get("type") == "redacted_thinking":
        return ""
    said = _first_text(value, *_TEXTS)
    thought = _first_text(value, "reasoning", "reasoning_content", "thinking")
    if value.get("thought") is True:  # This is how Gemini marks a part.
        said, thought = "", said
    if thought:
        return f"<think>\n{thought}{THOUGHT_END}{said or ''}"
    return said if said or any(key in value for key in ("role", *_TEXTS)) else None


def _first_text(message: Mapping[str, Any], *keys: str) -> str | None:
    return _text(next((message[key] for key in keys if message.get(key) is not None), None))
