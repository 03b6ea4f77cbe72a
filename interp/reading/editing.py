"""Rewriting a trace by span, and cueing the answer after it."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from interp.reading.numbers import find_numbers
from interp.reading.response import Answer, Reading, WrittenStep
from interp.reading.sentences import ANNOUNCES, PLAIN_THINK_CLOSE, THINK_CLOSE

_THINK_CLOSE = re.compile(f"{THINK_CLOSE}|{PLAIN_THINK_CLOSE}")
_TAG = re.compile(r"<\s?answer\s?>\s*", re.I)


@dataclass(frozen=True)
class Editor:
    """A trace that has an answer. `steps` are those before it, the only ones it can depend on."""

    trace: Reading
    answer: Answer
    steps: tuple[WrittenStep, ...]

    @staticmethod
    def of(trace: Reading) -> "Editor | None":
        if (answer := trace.answer) is None:
            return None
        return Editor(trace, answer, tuple(s for s in trace.steps if s.end <= answer.frame_start))

    @property
    def written_answer(self) -> str:
        return self.trace.text[self.answer.start : self.answer.end]

    @property
    def frame(self) -> tuple[str, str]:
        """What opens and closes the answer: the model's own words, unless they give it away."""
        text, answer = self.trace.text, self.answer
        opener = text[answer.frame_start : answer.start]
        if ANNOUNCES.search(opener) and not find_numbers(opener):
            return opener, text[answer.end : answer.frame_end]
        return (tag[0], "</answer>") if (tag := _TAG.match(opener)) else ("The answer is ", ".")

    def text_of(self, step: WrittenStep) -> str:
        return self.trace.text[step.start : step.end]

    def through(self, count: int) -> str:
        """The response up to the end of its first `count` steps."""
        if not self.steps:
            return ""
        return self.trace.text[: self.steps[count - 1].end if count else self.steps[0].start]

    def rewrite(self, texts: Sequence[str | None]) -> tuple[str, list[tuple[int, int]]]:
        """Put `texts` in the steps' places and return their spans. None removes a step.

        Whatever stood between the steps stays where it was.
        """
        text, spans = self.through(0), []
        ends = [step.start for step in self.steps[1:]] + [step.end for step in self.steps[-1:]]
        for step, end, new in zip(self.steps, ends, texts, strict=True):
            gap = self.trace.text[step.end : end]
            spans.append((len(text), len(text) + len(new or "")))
            text += gap.lstrip() if new is None else new + gap
        return text, spans

    def cue(self, body: str) -> str:
        """`body`, the end of any open thought, and the opening of the answer."""
        body, thinking_end = body.rstrip(), self.trace.thinking_end
        closing = thinking_end is not None and _THINK_CLOSE.match(self.trace.text, thinking_end)
        marks = (mark[0] for mark in _THINK_CLOSE.finditer(f"{body}\n"))
        if closing and closing.end() <= self.answer.frame_start and closing[0] not in marks:
            body += f"\n{closing[0]}\n"
        return body + ("\n" if body else "") + self.frame[0]

    def with_value(self, step: WrittenStep, value: str) -> str:
        """The response to the end of `step` with another value, and the line break after it."""
        text = self.trace.text
        end = len(text) - len(text[step.end :].lstrip())
        return text[: step.value_start] + value + text[step.value_end : end]

    def shuffled(self, rng: random.Random) -> list[int]:
        """Indices into `steps` in another order. Needs two steps."""
        order = list(range(len(self.steps)))
        while order == sorted(order):
            rng.shuffle(order)
        return order


def other_value(written: str, rng: random.Random, every_digit: bool = False) -> str | None:
    """A number in the same form and of the same length, whose first significant digit differs."""
    digits = [index for index, character in enumerate(written) if character in "0123456789"]
    if not digits:
        return None
    first = next((index for index in digits if written[index] != "0"), digits[0])
    characters = list(written)
    characters[first] = rng.choice("123456789".replace(written[first], ""))
    for index in digits:
        if every_digit and index > first:
            characters[index] = rng.choice("0123456789")
    return "".join(characters)
