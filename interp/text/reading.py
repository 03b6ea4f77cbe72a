"""A response once it has been read. Every span is a character range of `Reading.text`."""

from dataclasses import dataclass

from interp.text.values import Number


@dataclass(frozen=True)
class Answer:
    """One answer that the response gives.

    `text[start:end]` is the value as written. `text[frame_start:start]` announces it, as in
    `<answer>`, `\\boxed{` or `The answer is `, and `text[end:frame_end]` closes it.
    """

    value: Number | str
    start: int
    end: int
    frame_start: int
    frame_end: int
    #: The rule that found it, such as `tag` or `conclusion`.
    rule: str = ""


@dataclass(frozen=True)
class WrittenStep:
    """One written step: `text[start:end]`, with no white space at either end.

    In a procedure, `number` is the step whose variable this text commits, and a value is always
    there. In a free-form task steps count from 1, and the value is the step's last number, if any.
    The value lies inside the step, unless it is also the answer (`S6 = 4 + 5 = \\boxed{9}`): then
    the step ends before the answer's frame.
    """

    number: int
    start: int
    end: int
    value: Number | None = None
    value_start: int | None = None
    value_end: int | None = None


@dataclass(frozen=True)
class Reading:
    """Steps and answers, each in the order of the text. Steps never overlap one another.

    `steps` includes a procedure's invented extra steps, numbered past its length.
    `thinking_end` is where `</think>` starts, if the response has it. `cut_off` is whether our
    token budget ended the text.
    """

    text: str
    steps: tuple[WrittenStep, ...]
    answers: tuple[Answer, ...]
    thinking_end: int | None = None
    cut_off: bool = False

    @property
    def answer(self) -> Answer | None:
        """The answer that counts."""
        return self.answers[0] if self.answers else None
