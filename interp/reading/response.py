"""A response once it has been read. Every span is a character range of `Reading.text`."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from interp.reading.numbers import find_numbers
from interp.reading.values import Value


class Stated(NamedTuple):
    """A value, written as `text[start:end]`."""

    value: Value
    start: int
    end: int


@dataclass(frozen=True)
class Answer:
    """One answer that the response gives.

    `text[start:end]` is the value as written. `text[frame_start:start]` announces it, as in
    `<answer>`, `\\boxed{` or `The answer is `, and `text[end:frame_end]` closes it.
    """

    value: Value
    start: int
    end: int
    frame_start: int
    frame_end: int
    #: The rule that found it, such as `tag` or `conclusion`.
    rule: str = ""


@dataclass(frozen=True)
class Operand:
    """A value that a step restates, as `text[start:end]`, and the name that it gives for it.

    Either half can be missing. `name` is spelled as in the problem, whatever the text has.
    """

    value: Value | None
    start: int | None
    end: int | None
    name: str | None = None
    name_start: int | None = None
    name_end: int | None = None


@dataclass(frozen=True)
class WrittenStep:
    """One written step: `text[start:end]`, with no white space at either end.

    In a procedure, `number` is the step that this text gives a value. A family's `read` gives no
    value for a step that is attempted but cannot be read. In a free-form task steps count from 1,
    and the value is the step's last number, if any.
    The value lies inside the step, unless it is also the answer (`S6 = 4 + 5 = \\boxed{9}`): then
    the step ends before the answer's frame.
    """

    number: int
    start: int
    end: int
    value: Value | None = None
    value_start: int | None = None
    value_end: int | None = None
    operands: tuple[Operand, ...] = ()

    @staticmethod
    def of(number: int, match: re.Match[str]) -> "WrittenStep":
        """Step `number`, from a match of its whole text with a group called `value`.

        The groups `operand1`, `operand2`, ... are restated values, and `name1`, ... their names.

        >>> line = re.compile(r"(?P<operand1>\\d+) doubled is (?P<value>\\d+)")
        >>> step = WrittenStep.of(1, line.search("So 4 doubled is 8."))
        >>> step.value, step.value_start, step.operands[0].value
        (8, 16, 4)
        """
        groups = {name for name, text in match.groupdict().items() if text}

        def part(group: str, is_name: bool = False) -> tuple[Any, int | None, int | None]:
            if group not in groups:
                return None, None, None
            numbers = [] if is_name else find_numbers(match[group])
            whole = numbers and numbers[0][1:] == (0, len(match[group]))
            return numbers[0].value if whole else match[group], *match.span(group)

        places = {int(m[1]) for g in groups if (m := re.fullmatch(r"(?:operand|name)(\d+)", g))}
        operands = (Operand(*part(f"operand{n}"), *part(f"name{n}", True)) for n in sorted(places))
        return WrittenStep(number, *match.span(), *part("value"), tuple(operands))


@dataclass(frozen=True)
class Reading:
    """Steps and answers, each in the order of the text. Steps never overlap one another.

    `steps` includes a procedure's invented extra steps, numbered past its length.
    `thinking_end` is where `</think>` starts, if the response has it. `cut_off` is whether our
    token budget ended the text. `unread` numbers the steps that were attempted, but whose value
    could not be read; they are not among `steps`.
    """

    text: str
    steps: tuple[WrittenStep, ...]
    answers: tuple[Answer, ...]
    thinking_end: int | None = None
    cut_off: bool = False
    unread: tuple[int, ...] = ()

    @property
    def answer(self) -> Answer | None:
        """The answer that counts."""
        return self.answers[0] if self.answers else None
