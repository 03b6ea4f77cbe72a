"""Finishing a line that a model has begun in the shape of an expected one."""

import re

_BULLET = re.compile(r"[ \t]*(?:[-*•]|(?:Step )?\d{1,4}[.):])[ \t]+|[ \t]+")
_PIECE = re.compile(r"(?P<word>(?<![\w)])-?\d+(?:\.\d+)?(?!\w)|\w+)|\s+|.")


def rest_of_line(line: str, begun: str) -> str | None:
    """What is left of `line`, if `begun` has its shape. Names and values may differ."""
    if line.startswith(begun):
        return line[len(begun) :]
    if (bullet := _BULLET.match(begun)) and not _BULLET.match(line):
        return rest_of_line(line, begun[bullet.end() :])
    typed, due = list(_PIECE.finditer(begun)), list(_PIECE.finditer(line))
    pairs = list(zip(typed, due, strict=False))
    if len(typed) > len(due) or not all(
        a[0] == b[0] or (a["word"] and b["word"]) for a, b in pairs
    ):
        return None
    last, expected = pairs[-1]
    return line[
        expected.start() + len(last[0]) if expected[0].startswith(last[0]) else expected.end() :
    ]
