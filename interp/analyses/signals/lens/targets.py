"""What the lens looks for: each written value, and the truth and a decoy in its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from interp.analyses.framework.work import Settings
from interp.model.model import Model
from interp.model.trace import Trace
from interp.reading.editing import Editor
from interp.reading.response import WrittenStep
from interp.reading.values import Value, is_finite

# Enough of what follows a value to hold the token that ends it.
FOLLOWING_CHARACTERS = 40
#: A trace, one of its positions, and a token that could stand there.
Candidate = tuple[Trace, int, int]


@dataclass(frozen=True)
class Target:
    """A `text` that is scored at the positions `span` of `trace`, and the row that reports it."""

    table: str
    step: int | None
    name: str
    text: str
    trace: Trace
    span: range
    #: For a wrong value and for the truth, the first position at which their tokens differ.
    diverging: int | None = None

    @property
    def candidates(self) -> list[Candidate]:
        positions = [*self.span] if self.diverging is None else [*self.span, self.diverging]
        return [(self.trace, position, self.trace.ids[position]) for position in positions]


@dataclass(frozen=True)
class Targets:
    model: Model
    trace: Trace
    settings: Settings

    def at(self, step: WrittenStep | None) -> Iterator[Target]:
        """A step's value and the answer as if it came next; for None, the real answer."""
        editor = Editor.of(self.trace.reading)
        if step is None:
            if editor:
                start, end = editor.answer.start, editor.answer.end
                yield from self._written("answer_lens", None, start, end, bool(self.trace.correct))
            return
        if step.value_start is not None and step.value_end is not None:
            correct = step.value == self._truth(step.number)
            yield from self._written("lens", step.number, step.value_start, step.value_end, correct)
        if editor and step in editor.steps:
            answer, lead = editor.written_answer, editor.cue(self.trace.text[: step.end])
            for name, text in {"written": answer, "decoy": self._decoy(answer, None)}.items():
                if text and self.model.fits(other := self.model.trace(self.trace, lead + text)):
                    span = other.tokens.overlapping(len(lead), len(lead + text))
                    yield Target("answer_lens", step.number, name, text, other, span)

    def _truth(self, step: int | None) -> Value | None:
        problem = self.trace.problem
        if step is None:
            return problem.answer
        return problem.steps[step - 1].value if problem.steps else None

    def _written(
        self, table: str, step: int | None, start: int, end: int, correct: bool
    ) -> Iterator[Target]:
        """What the response has there, then the truth and a decoy in its place."""
        text, span = self.trace.text[start:end], self.trace.tokens.overlapping(start, end)
        trace = self._with_end_token() if end == len(self.trace.text) else self.trace
        written = Target(table, step, "written", text, trace, span)
        expected = text if correct else _spell(self._truth(step), text)
        if expected == text:
            yield from (written, replace(written, name="expected"))
        elif truth := self._instead(written, "expected", expected, start):
            yield from (replace(written, diverging=truth.diverging), truth)
        else:
            yield written
        if decoy := self._instead(written, "decoy", self._decoy(text, step), start):
            yield replace(decoy, diverging=None)

    def _with_end_token(self) -> Trace:
        """The response with the token by which the model ended it, if it did."""
        trace, end_id = self.trace, self.model.end_id
        if end_id is None or trace.finish_reason != "stop":
            return trace
        ids = (*trace.ids[trace.tokens.before(0) + 1 :], end_id)
        text = trace.text + self.model.decode([end_id])
        ended = replace(trace, text=text, prefill="", response_ids=ids)
        return ended if self.model.fits(ended) else trace

    def _instead(self, written: Target, name: str, text: str, start: int) -> Target | None:
        """Another text in the place of the value that is written from the character `start` on.

        It is also charged for the first token at which it departs from the response, which can lie
        outside it: the space before 11 where the model wrote -10, or the end of 4 in place of 42.
        """
        if not text:
            return None
        response, end = written.trace.text, start + len(written.text)
        following = response[end : end + FOLLOWING_CHARACTERS]
        other = self._after_same_tokens(response[:start] + text + following, start)
        span = other.tokens.overlapping(start, start + len(text))
        if (diverging := departure(written.trace.ids, other.ids)) is not None:
            span = range(min(span.start, diverging), max(span.stop, diverging + 1))
        if not self.model.fits(other):
            return None
        return replace(written, name=name, text=text, trace=other, span=span, diverging=diverging)

    def _after_same_tokens(self, text: str, shared: int) -> Trace:
        """A trace of a text whose first `shared` characters keep the model's choice of tokens."""
        other = self.model.trace(self.trace, text)
        chosen, usual = self.trace.tokens, other.tokens
        cut = max((end for end in {*chosen.ends} & {*usual.ends} if 0 < end <= shared), default=0)
        ids = chosen.ids[: chosen.before(cut) + 1] + usual.ids[usual.before(cut) + 1 :]
        if ids == usual.ids:
            return other
        return replace(other, response_ids=tuple(ids[usual.before(0) + 1 :]))

    def _decoy(self, written: str, step: int | None) -> str:
        """Of the same form, but neither what was written nor, if possible, the truth."""
        problem = self.trace.problem
        rng = self.settings.rng(problem.id, "decoy", step)
        if step is None and problem.labels:
            options = [label for label in problem.labels if label.lower() != written.lower()]
        else:
            options = [problem.other_value(step, written, rng, True) or "" for _ in range(8)]
        truth = str(self._truth(step if problem.steps else None))
        return rng.choice([option for option in options if option != truth] or options)


def departure(ours: Sequence[int], theirs: Sequence[int]) -> int | None:
    """The first index at which two lists of tokens differ."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((index for index, (one, other) in pairs if one != other), None)


def _spell(truth: Value | None, written: str) -> str:
    """The truth as the model would write it: with its thousands separator and as many decimals."""
    if truth is None or not (isinstance(truth, str) or is_finite(truth)):
        return ""
    if isinstance(truth, str):
        return written if written.lower() == truth.lower() else truth
    decimals, commas = written.partition(".")[2], "," * ("," in written)
    if decimals.isdigit() and abs(truth) < 1e15:
        return f"{truth:{commas}.{len(decimals)}f}"
    return f"{truth:{commas}}" if isinstance(truth, int) else f"{truth:.6g}"
