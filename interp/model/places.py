"""Places in a trace, named by step and not by token position."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from os.path import commonprefix
from typing import Any

from interp.errors import InterpError
from interp.model.given import PlainText
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.reading.typed import Span

STEP_PARTS = ("before_value", "value", "before_operands", "operands", "instruction", "boundary")
WHOLE_PARTS = ("answer", "prompt", "response")

_OPERAND_PARTS = ("before_operands", "operands")
_TEXT_PARTS = ("value", "operands", "instruction", "prompt")
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, repr=False)
class Place:
    """What `at` returns. In a trace it is a list of groups of positions, such as one per step."""

    steps: tuple[int, ...] | None = None
    part: str | None = None
    positions: tuple[tuple[int, ...], ...] | None = None
    spans: tuple[tuple[int, int], ...] | None = None
    prompt_texts: tuple[str, ...] | None = None
    operand: int | None = None

    def __repr__(self) -> str:
        named: dict[str, Any] = {
            "step": self.steps,
            "positions": self.positions,
            "span": self.spans,
        }
        named["prompt_text"] = self.prompt_texts
        given = {name: each[0] if len(each) == 1 else each for name, each in named.items() if each}
        narrowed = {"part": self.part, "operand": self.operand}
        fields = given | {name: value for name, value in narrowed.items() if value}
        return f"at({', '.join(f'{name}={value!r:.60}' for name, value in fields.items())})"

    def groups(self, trace: Trace) -> list[list[int]]:
        """The positions of each group. A step that the trace does not have gives none."""
        tokens = trace.tokens
        if self.positions is not None:
            return [_within(group, len(tokens.ids)) for group in self.positions]
        if self.spans is not None:
            return [list(_overlapping(trace, *span)) for span in self.spans]
        if self.prompt_texts is not None:
            return [list(_in_prompt(trace, text)) for text in self.prompt_texts]
        if self.part in WHOLE_PARTS:
            return [list(_whole_part(trace, self.part))]
        if self == ALL_STEPS and isinstance(trace.problem, PlainText) and not trace.steps:
            return [list(_whole_part(trace, "response"))]
        if self.part == "instruction":
            by_step = _instructions(trace)
        else:
            asked = [s for s in trace.reading.steps if s.number in (self.steps or ())]
            steps = trace.steps if self.steps is None else asked
            by_step = {step.number: _step_part(trace, step, self) for step in steps}
        if self.steps is None:
            return [list(positions) for positions in by_step.values()]
        if self.part == "boundary":
            by_step[0] = [tokens.before(0)]
        return [list(by_step.get(number, ())) for number in self.steps]

    def stated(self, step: WrittenStep) -> list[Span]:
        """The characters of the value, or of the restated operands, that this place is about."""
        if self.part not in _OPERAND_PARTS:
            start, end = step.value_start, step.value_end
            return [] if start is None or end is None else [(start, end)]
        spans = sorted((o.start, o.end) for o in step.operands if o.start is not None and o.end)
        return spans[self.operand - 1 : self.operand] if self.operand else spans

    def predictors(self, trace: Trace) -> list[list[int]]:
        """For each group, the positions that predict the tokens for which it stands."""
        is_text = bool(self.spans or self.prompt_texts) or self.part in _TEXT_PARTS
        last = len(trace.tokens.ids) - 1
        shifted = ([position - is_text for position in group] for group in self.groups(trace))
        groups = [[position for position in group if position >= 0] for group in shifted]
        if self.positions is not None and any(last in group for group in groups):
            raise InterpError(f"No token follows position {last}, so there is none to score.")
        return [[position for position in group if position < last] for group in groups]


ALL_STEPS = Place()


def at(
    step: int | Iterable[int] | None = None,
    part: str | None = None,
    *,
    operand: int | None = None,
    prompt_text: str | Iterable[str] | None = None,
    positions: int | Iterable[int] | Iterable[Iterable[int]] | None = None,
    span: tuple[int, int] | Iterable[tuple[int, int]] | None = None,
) -> Place:
    """A place to read, score or hook, which means the same in every trace.

    `at(step=3)` is the positions that predict step 3's tokens: from the last token before it until
    the step is complete. `step` may be a list, or be left out for all steps. `part` narrows it:

    - `before_value`, `before_operands`: the one position that predicts the start of the step's
      value, or of the first operand value that it restates.
    - `value`, `operands`: the tokens of the value, or of the restated operand values. With
      `operand=2`, this and `before_operands` are about the second operand alone.
    - `instruction`: the tokens of the step's line in the prompt.
    - `boundary`: the position at which the model chooses what follows the step. That of step 0 is
      the prompt's last token.
    - With no step, `answer`: the positions that predict the answer. `prompt`: all of its tokens.
      `response`: every position from the prompt's last token on.

    In place of steps, give `positions`, which index `trace.ids`, or a `span` of characters in
    `trace.text`, which stands for the tokens that overlap it. Negative numbers count from the end.
    `prompt_text` stands for the tokens of that text, where it last stands in the prompt.

    `score` and `attention` give one result per group: per step, span, text or list of positions.

    >>> at(step=[2, 3], part="before_value")
    at(step=(2, 3), part='before_value')
    >>> at(positions=[[10, 11], [40]])
    at(positions=((10, 11), (40,)))
    """
    ways = part if step is None else step, positions, span, prompt_text
    if sum(way is not None for way in ways) > 1:
        raise InterpError("Give a place by one of: step and part, positions, span, or prompt_text.")
    if operand is not None:
        if part not in _OPERAND_PARTS:
            raise InterpError("`operand` goes with the part 'before_operands' or 'operands'.")
        if not isinstance(operand, Integral) or operand < 1:
            raise InterpError(f"`operand` is one number, counted from 1, not {operand!r:.60}.")
        operand = int(operand)
    if prompt_text is not None:
        several = isinstance(prompt_text, Iterable) and not isinstance(prompt_text, str)
        texts: tuple[Any, ...] = tuple(prompt_text) if several else (prompt_text,)
        if not texts or not all(text and isinstance(text, str) for text in texts):
            raise InterpError(f"`prompt_text` takes some text, not {prompt_text!r:.60}.")
        return Place(prompt_texts=texts)
    if positions is not None:
        return Place(positions=_nested("positions", positions) or ((),))
    if span is not None:
        spans = _nested("span", span)
        if any(len(pair) != 2 or _is_backward(*pair) for pair in spans):
            raise InterpError(f"A span is (start, end), in characters, not {span!r:.60}.")
        return Place(spans=tuple((start, end) for start, end in spans))
    if part is not None and part not in STEP_PARTS + WHOLE_PARTS:
        raise InterpError(f"There is no part {part!r}. Use {', '.join(STEP_PARTS + WHOLE_PARTS)}.")
    if step is None:
        return Place(part=part, operand=operand)
    if part in WHOLE_PARTS:
        raise InterpError(f"The part {part!r} belongs to no step. Leave `step` out.")
    steps = _integers("step", step)
    if any(number < (part != "boundary") for number in steps):
        raise InterpError(f"Steps are numbered from 1, so there is no step {min(steps)}.")
    return Place(steps, part, operand=operand)


def _plain(given: Any) -> Any:
    """A tensor or an array as Python's own numbers."""
    return given.tolist() if hasattr(given, "tolist") else given


def _integers(name: str, given: Any) -> tuple[int, ...]:
    given = _plain(given)
    items = [_plain(item) for item in given] if isinstance(given, Iterable) else [given]
    # A mask of truth values would pass for the numbers 0 and 1.
    if not all(isinstance(item, Integral) and not isinstance(item, bool) for item in items):
        raise InterpError(f"`{name}` takes whole numbers, not {given!r:.60}.")
    return tuple(map(int, items))


def _nested(name: str, given: Any) -> tuple[tuple[int, ...], ...]:
    """A list of lists of numbers. A flat list is one such list."""
    given = _plain(given)
    items = [_plain(item) for item in given] if isinstance(given, Iterable) else [given]
    flat = items and not isinstance(items[0], Iterable)
    return tuple(_integers(name, group) for group in ([items] if flat else items))


def _is_backward(start: int, end: int) -> bool:
    return start > end and not end < 0 <= start


def _overlapping(trace: Trace, start: int, end: int) -> range:
    """The tokens that overlap `trace.text[start:end]`."""
    start, end, _ = slice(start, end).indices(len(trace.text))
    return trace.tokens.overlapping(start, end) if start < end else range(0)


def _in_prompt(trace: Trace, text: str) -> range:
    if (start := trace.prompt.rfind(text)) < 0:
        raise InterpError(f"The prompt of problem {trace.problem.id} does not hold {text!r:.60}.")
    start -= len(trace.prompt)
    return trace.tokens.overlapping(start, start + len(text))


def _within(positions: tuple[int, ...], length: int) -> list[int]:
    if outside := [position for position in positions if not -length <= position < length]:
        raise InterpError(f"Position {outside[0]} is outside a trace of {length} tokens.")
    return [position % length for position in positions]


def _whole_part(trace: Trace, part: str | None) -> range:
    tokens, answer = trace.tokens, trace.reading.answer
    if part == "prompt":
        return range(tokens.before(0) + 1)
    if part == "response":
        return range(tokens.before(0), len(tokens.ids))
    return _predicting(trace, answer.start, answer.end) if answer else range(0)


def _instructions(trace: Trace) -> dict[int, Iterable[int]]:
    spans, origin = trace._instruction_spans, len(trace.prompt)
    return {
        number: trace.tokens.overlapping(start - origin, end - origin)
        for number, (start, end) in sorted(spans.items())
    }


def _predicting(trace: Trace, start: int, end: int) -> range:
    holding = trace.tokens.overlapping(start, end)
    return range(holding.start - 1, holding.stop - 1)


def _step_part(trace: Trace, step: WrittenStep, place: Place) -> Iterable[int]:
    tokens, part = trace.tokens, place.part
    if part is None:
        return _predicting(trace, step.start, step.end)
    if part == "boundary":
        steps = trace.reading.steps
        # After the last step, white space beyond the usual gap is already part of the stop.
        around = steps[-2:] if step is steps[-1] else [step]
        gaps = [_SPACE.match(trace.text, written.end) for written in around]
        return [tokens.before(step.end + len(commonprefix([gap[0] for gap in gaps if gap])))]
    spans = place.stated(step)
    if part in _TEXT_PARTS:
        return dict.fromkeys(position for span in spans for position in tokens.overlapping(*span))
    return [tokens.before(start) for start, _ in spans[:1]]
