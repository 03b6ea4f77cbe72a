"""Guessing a model's next words, by executing the procedure on the model's own values."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from interp.errors import InterpError
from interp.families.drafts.imitation import Form
from interp.families.named import Naming
from interp.families.steps import Operation
from interp.reading.response import Reading
from interp.reading.tokens import tokenize
from interp.reading.values import Value

_LINES_AHEAD = 4
_BULLET = re.compile(r"[ \t]*(?:[-*•]|(?:Step )?\d{1,4}[.):])[ \t]+|[ \t]+")
_PIECE = re.compile(r"(?P<word>(?<![\w)])-?\d+(?:\.\d+)?(?!\w)|\w+)|\s+|.")


@dataclass
class Drafter:
    """Call it with the continuation of `prefill` so far. It returns "" when it has no guess.

    `read` reads an unfinished text. `solve` gives the family's own lines after a step, and then
    the answer's, for the values that the text has so far.
    """

    naming: Naming
    read: Callable[[str], Reading]
    solve: Callable[[int, Mapping[str, Value]], Iterable[str]]
    prefill: str = ""
    # Whole lines are read once, and not again for each token of the next.
    _lines: str | None = None
    _guess: Callable[[str], str] = field(init=False)

    def __call__(self, continuation: str) -> str:
        text = self.prefill + continuation
        lines = text[: text.rfind("\n") + 1]
        try:
            if lines != self._lines:
                self._lines, self._guess = lines, lambda _: ""
                self._guess = self._guesser(lines)
            return self._guess(text)
        except (InterpError, LookupError, ValueError):  # a model can write anything
            return ""

    def opening(self, number: int) -> str:
        """How step `number` begins, giving away neither operands nor value.

        That is in the model's form as far as the `=`, if nothing but the step's name comes before.
        Else it is in the family's, and a line that starts with an operand has to give that one away.
        """
        if isinstance(self.naming.steps[0], Operation):
            head, equals, _ = self("").partition("=")
            tokens = tokenize(head.strip(), self.naming.vocabulary)
            said = [token.value for token in tokens if token.kind not in ("label", "marker", "arrow")]
            if equals and said == [self.naming.name(number)]:
                return head + equals
        text = "\n".join(islice(self.solve(0, {}), number)) + "\n"
        step = next((step for step in self.read(text).steps if step.number == number), None)
        if step is None:
            return ""
        start = min(step.start, text.rfind("\n", 0, step.start) + 1)
        places = [step.value_start, *(s for o in step.operands for s in (o.name_start, o.start))]
        openings = (text[start:end].rstrip() for end in sorted(filter(None, places)))
        return next(filter(None, openings), "")

    def _guesser(self, lines: str) -> Callable[[str], str]:
        """A function from a text that goes on from `lines` to the guess at its continuation."""
        reading = self.read(lines)
        if reading.answers:
            return lambda _: ""
        given = {self.naming.name(s.number): s.value for s in reading.steps if s.value is not None}
        if isinstance(self.naming.steps[0], Operation):
            return lambda text: self._imitated(reading, {**self.naming.inputs, **given}, text)
        numbers = [step.number for step in reading.steps if self.naming.step(step.number)]
        given = {name: value for name, value in given.items() if name in self.naming.numbers}
        ahead = list(islice(self.solve(numbers[-1] if numbers else 0, given), _LINES_AHEAD))

        def guess(text: str) -> str:
            rest = _rest(ahead[0], text[len(lines) :])
            return "" if rest is None else "\n".join([rest, *ahead[1:]])

        return guess

    def _imitated(self, reading: Reading, values: dict[str, Value], text: str) -> str:
        """The guess for a chain of operations, in the form of the last step that the text has."""
        steps, length = reading.steps, len(self.naming.steps)
        last, end = (steps[-1].number, steps[-1].end) if steps else (0, len(reading.text))
        model = text[steps[-1].start : end] if steps else next(iter(self.solve(0, {})))
        begun = text[end:].lstrip()
        if model.startswith("<") or last == length or begun.startswith("<"):
            ending = f"<answer>{values[self.naming.name(last)]}</answer>" if steps else model
            return _rest(ending, begun) or ""
        # A model that has run past the end will go on.
        numbers = [n for n in range(last + 1, last + _LINES_AHEAD) if not last < length < n]
        form = Form.of(self.naming, model)
        if (rest := form.finish(numbers[0], begun, values)) is None:
            return ""
        gap = text[steps[-2].end : steps[-1].start] if len(steps) > 1 else "\n"
        guess = gap.join([rest, *(form.finish(n, "", values) or "" for n in numbers[1:])])
        if numbers[-1] == length:
            guess += f"\n<answer>{values[self.naming.name(length)]}</answer>"
        return gap.removeprefix(text[end:]) + guess if steps and not begun else guess


def _rest(line: str, begun: str) -> str | None:
    """What is left of `line`, if `begun` has its shape. Names and values may differ."""
    if line.startswith(begun):
        return line[len(begun) :]
    if (bullet := _BULLET.match(begun)) and not _BULLET.match(line):
        return _rest(line, begun[bullet.end() :])
    typed, due = list(_PIECE.finditer(begun)), list(_PIECE.finditer(line))
    pairs = list(zip(typed, due, strict=False))
    if len(typed) > len(due) or not all(a[0] == b[0] or (a["word"] and b["word"]) for a, b in pairs):
        return None
    last, expected = pairs[-1]
    return line[
        expected.start() + len(last[0]) if expected[0].startswith(last[0]) else expected.end() :
    ]
