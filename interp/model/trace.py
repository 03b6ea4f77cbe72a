"""A response to a problem: its text, its tokens, and the steps and answer that it gives."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.model.notebook import marked_response
from interp.model.tokens import Tokenizer, Tokens
from interp.reading.answers import matches
from interp.reading.response import Reading, WrittenStep
from interp.reading.typed import Span
from interp.reading.values import Value


class Where(Protocol):
    """What a trace needs of a place, as `at` makes one."""

    def groups(self, trace: "Trace") -> list[list[int]]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """What `Model.generate` wrote, or a text that `Model.trace` was given.

    `text` is the response, any `prefill` included, and `prompt` is what preceded it, as rendered.
    `finish_reason` is "stop", "length" (the token budget ran out) or "error" (see `error`).
    `fired[i]` lists the positions at which the i-th hook was applied while this was written.
    """

    problem: Problem
    prompt: str
    text: str
    finish_reason: str = "stop"
    error: str | None = None
    prefill: str = ""
    #: The tokens that the model chose after the prefill, where they are known.
    response_ids: tuple[int, ...] | None = None
    #: The token budget that was asked for, if any. `generate` uses it again for this trace.
    max_tokens: int | None = None
    fired: list[list[int]] = field(default_factory=list)
    _tokenizer: Tokenizer | None = None

    def __repr__(self) -> str:
        return f"Trace({self.problem.id!r}, {self.error or self.text!r:.200}, {self.finish_reason})"

    def _repr_html_(self) -> str:
        problem, answer = self.problem, "none" if self.answer is None else self.answer
        if problem.answer == "":
            heading, before = "Plain text", self.prompt
        else:
            verdict = {True: ", right", False: f", should be {problem.answer}", None: ""}
            heading, before = f"Problem {problem.id}: answer {answer}{verdict[self.correct]}", ""
        if ending := self.error or "cut off by the token budget" * (self.finish_reason == "length"):
            heading += f" ({ending})"
        return marked_response(problem, self.reading, heading, before)

    @property
    def continuation(self) -> str:
        """The text after the prefill."""
        return self.text[len(self.prefill) :]

    @cached_property
    def reading(self) -> Reading:
        """Every step and every answer that was found, each with its characters in `text`."""
        return self.problem.read(self.text, self.prompt, self.finish_reason == "length")

    @cached_property
    def steps(self) -> list[WrittenStep]:
        """The written steps, without any that the model invented past a procedure's end.

        Each has its `number` and `value`, and lies at `text[start:end]`.
        """
        count = len(self.problem.steps)
        return [step for step in self.reading.steps if not count or step.number <= count]

    @property
    def answer(self) -> Value | None:
        """The answer that the text gives, if any."""
        return self.reading.answer.value if self.reading.answer else None

    @property
    def correct(self) -> bool | None:
        """Whether that is the problem's answer. None after an error, and for a plain text."""
        if self.error or self.problem.answer == "":
            return None
        problem = self.problem
        return self.answer is not None and matches(problem.asked, self.answer, problem.answer)

    @cached_property
    def tokens(self) -> Tokens:
        """`ids`, with the `starts` and `ends` of each in `text`. The prompt's lie below 0.

        `tokens.overlapping(start, end)` is the positions that hold some characters, and
        `tokens.before(index)` is the position that predicts one.
        """
        if self._tokenizer is None:
            raise InterpError("A served model does not show its tokens, only its text.")
        encode, chosen = self._tokenizer.encode, self.response_ids
        if not chosen or not self.prefill:
            return encode(self.prompt, self.text, chosen)
        # The model chose its tokens after the prefill's, which may not be how the text would split.
        given = encode(self.prompt, self.prefill)
        return given.followed_by(encode("", "", chosen), len(self.prefill))

    @property
    def ids(self) -> list[int]:
        """The tokens of the prompt and the response."""
        return self.tokens.ids

    @cached_property
    def _instruction_spans(self) -> dict[int, Span]:
        return self.problem.instruction_spans(self.prompt)

    def positions(self, where: Where) -> list[int]:
        """The indices into `ids` that a place stands for. See `at`."""
        return [position for group in checked_place(where).groups(self) for position in group]

    def token_start(self, index: int) -> int:
        """Where the token that holds `text[index]` starts, so that a prefill can end there."""
        if self._tokenizer is None:
            return len(self.text[:index].rstrip(" "))
        return max(0, min(index, self.tokens.ends[self.tokens.before(index)]))


def checked_place(where: object) -> Any:
    if not hasattr(where, "groups"):
        raise InterpError(f"A place comes from interp.at, as in at(step=3). Got {where!r:.60}.")
    return where
