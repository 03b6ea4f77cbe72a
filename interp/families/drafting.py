"""Guessing a model's next words, by executing the procedure on the model's own values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.families.problem import Problem

_LINES_AHEAD = 4
_BULLET = re.compile(r"[ \t]*(?:[-*•]|(?:Step )?\d{1,4}[.):])[ \t]+|[ \t]+")
_PIECE = re.compile(r"(?P<word>(?<![\w)])-?\d+(?:\.\d+)?(?!\w)|\w+)|\s+|.")


@dataclass
class Drafter:
    """Call it with the continuation of `prefill` so far. It returns "" when it has no guess."""

    problem: Problem
    prefill: str = ""
    _lines: str | None = None
    _ahead: list[str] = field(default_factory=list)

    def __call__(self, continuation: str) -> str:
        text = self.prefill + continuation
        lines = text[: text.rfind("\n") + 1]
        if lines != self._lines:
            try:
                ahead = list(islice(_next_lines(self.problem, lines), _LINES_AHEAD))
            except (InterpError, LookupError):
                ahead = []
            self._lines, self._ahead = lines, ahead
        rest = _rest(self._ahead[0], text[len(lines) :]) if self._ahead else None
        return "" if rest is None else "\n".join([rest, *self._ahead[1:]])


def opening(problem: Problem, number: int) -> str:
    """Step `number` of the worked solution, as far as its first operand or its value.

    A line that starts with an operand has to give that one away.
    """
    assert problem.family is not None
    steps = problem.steps[:number]
    text = "\n".join(problem.family.write(problem, step, problem.values) for step in steps)
    step = next((step for step in problem.read(text).steps if step.number == number), None)
    if step is None:
        return ""
    start = min(step.start, text.rfind("\n", 0, step.start) + 1)
    places = [step.value_start, *(s for o in step.operands for s in (o.name_start, o.start))]
    openings = (text[start:end].rstrip() for end in sorted(filter(None, places)))
    return next(filter(None, openings), "")


def _next_lines(problem: Problem, lines: str) -> Iterator[str]:
    family, reading = problem.family, problem.read(lines, cut_off=True)
    assert family is not None
    if reading.answers:
        return
    written = [step for step in reading.steps if step.number <= len(problem.steps)]
    given = {problem.steps[s.number - 1].name: s.value for s in written if s.value is not None}
    values = family.run(problem, given) if problem.executable else problem.values | given
    if problem.prompter.trace:
        for step in problem.steps[written[-1].number if written else 0 :]:
            if step.name in values:
                yield family.write(problem, step, values)
    yield f"<answer>{family.answer(problem, values)}</answer>"


def _rest(line: str, begun: str) -> str | None:
    """What is left of `line`, if `begun` has its shape. Names and values may differ."""
    if line.startswith(begun):
        return line[len(begun) :]
    if (bullet := _BULLET.match(begun)) and not _BULLET.match(line):
        return _rest(line, begun[bullet.end() :])
    own, due = list(_PIECE.finditer(begun)), list(_PIECE.finditer(line))
    pairs = list(zip(own, due, strict=False))
    if len(own) > len(due) or not all(a[0] == b[0] or (a["word"] and b["word"]) for a, b in pairs):
        return None
    last, expected = pairs[-1]
    return line[
        expected.start() + len(last[0]) if expected[0].startswith(last[0]) else expected.end() :
    ]
