"""Where the parts of a prompt and its response lie among their tokens."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from typing import TypeVar

import numpy as np

from interp.analyses.measurement import Attempt
from interp.model.engine.hooked import HookedEngine
from interp.model.tokens import Tokens
from interp.text.numbers import VARIABLE, find_numbers
from interp.text.reading import WrittenStep

T = TypeVar("T")

_VARIABLE = re.compile(VARIABLE)
_SPACE = re.compile(r"\s*")
# Steps are read this many at a time, which bounds memory however long the trace is.
_CHUNK = 16


@dataclass(frozen=True)
class Layout:
    attempt: Attempt
    tokens: Tokens

    def span(self, step: WrittenStep) -> range:
        return self.tokens.overlapping(step.start, step.end)

    def value(self, step: WrittenStep) -> range:
        """The tokens of the step's value, if it has one."""
        if step.value_start is None or step.value_end is None:
            return range(0)
        return self.tokens.overlapping(step.value_start, step.value_end)

    def boundary(self, step: WrittenStep | None) -> int:
        """The position at which the model chooses what follows `step` (None: the prompt)."""
        if step is None:
            return self.tokens.before(0)
        steps = self.attempt.trace.steps
        # After the last step, white space beyond the usual gap is already part of the stop.
        around = steps[-2:] if step is steps[-1] else [step]
        gaps = [_SPACE.match(self.attempt.trace.text, s.end) for s in around]
        return self.tokens.before(step.end + len(commonprefix([gap[0] for gap in gaps if gap])))

    def queries(self, step: WrittenStep) -> dict[str, range]:
        """Ever longer starts of a step, to read attention before the text names its operands."""
        whole, text = self.span(step), self.attempt.trace.text
        value = step.end if step.value_start is None else step.value_start
        ends = {"step": value}
        if self.attempt.problem.call:
            names = list(_VARIABLE.finditer(text, step.start, value))
            numbers = find_numbers(text, names[0].start() if names else step.start, value)
            ends["before_values"] = numbers[0].start if numbers else value
            own = str(step.number + 2)
            others = [name.start() for name in names if re.sub(r"\D", "", name[0]) != own]
            ends["before_names"] = min([*others, ends["before_values"]])
        lasts = {name: self.tokens.before(end) for name, end in ends.items()}
        return {name: range(min(whole.start, last), last + 1) for name, last in lasts.items()}

    @cached_property
    def instructions(self) -> dict[int, range]:
        """The tokens of each step's line in the prompt. Examples come first, so search back."""
        call, prompt = self.attempt.problem.call, self.attempt.prompt.text
        spans: dict[int, range] = {}
        end = len(prompt)
        for instruction in reversed(call.procedure.instructions if call else ()):
            end = prompt.rindex(line := str(instruction), 0, end)
            start = end - len(prompt)
            spans[instruction.step] = self.tokens.overlapping(start, start + len(line))
        return spans

    def operands(self, step: WrittenStep) -> list[WrittenStep]:
        """The earlier written steps whose values `step` should read."""
        call = self.attempt.problem.call
        wanted = call.procedure.instructions[step.number - 1].operand_steps if call else ()
        return [s for s in self.attempt.steps if s.number in wanted and s.start < step.start]


def layouts(engine: HookedEngine, attempts: Sequence[Attempt]) -> Iterator[Layout]:
    for attempt in attempts:
        tokens = engine.tokenizer.encode(attempt.prompt.text, attempt.trace.text, attempt.ids)
        yield Layout(attempt, tokens)


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[first : first + _CHUNK] for first in range(0, len(items), _CHUNK))


def spaced_layers(layers: int, count: int) -> list[int]:
    """Up to `count` evenly spaced layers, from the embedding to the last block."""
    return np.unique(np.linspace(-1, layers - 1, count).round().astype(int)).tolist()
