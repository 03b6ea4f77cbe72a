"""Places in a trace, named by step and not by token position."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from interp.errors import InterpError
from interp.model.trace import Trace
from interp.reading.response import WrittenStep

STEP_PARTS = ("before_value", "value", "before_operands", "instruction", "boundary")
WHOLE_PARTS = ("answer", "prompt", "response")

_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, repr=False)
class Place:
    """What `at` returns. In a trace it is a list of groups of positions, such as one per step."""

    steps: tuple[int, ...] | None = None
    part: str | None = None
    positions: tuple[tuple[int, ...], ...] | None = None
    spans: tuple[tuple[int, int], ...] | None = None

    def __repr__(self) -> str:
        named = {"step": self.steps, "positions": self.positions, "span": self.spans}
        given = {name: each[0] if len(each) == 1 else each for name, each in named.items() if each}
        fields = given | ({"part": self.part} if self.part else {})
        return f"at({', '.join(f'{name}={value!r:.60}' for name, value in fields.items())})"

    def groups(self, trace: Trace) -> list[list[int]]:
        """The positions of each group. A step that the trace does not have gives none."""
        tokens = trace.tokens
        if self.positions is not None:
            return [_within(group, len(tokens.ids)) for group in self.positions]
        if self.spans is not None:
            return [list(_overlapping(trace, *span)) for span in self.spans]
        if self.part in WHOLE_PARTS:
            return [list(_whole_part(trace, self.part))]
        if self.part == "instruction":
            by_step = _instructions(trace)
        else:
            asked = [s for s in trace.reading.steps if s.number in (self.steps or ())]
            steps = trace.steps if self.steps is None else asked
            by_step = {step.number: _step_part(trace, step, self.part) for step in steps}
        if self.steps is None:
            return [list(positions) for positions in by_step.values()]
        if self.part == "boundary":
            by_step[0] = [tokens.before(0)]
        return [list(by_step.get(number, ())) for number in self.steps]

    def predictors(self, trace: Trace) -> list[list[int]]:
        """For each group, the positions that predict the tokens for which it stands."""
        is_text = self.spans is not None or self.part in ("value", "instruction", "prompt")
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
    positions: int | Iterable[int] | Iterable[Iterable[int]] | None = None,
    span: tuple[int, int] | Iterable[tuple[int, int]] | None = None,
) -> Place:
    """A place to read, score or hook, which means the same in every trace.

    `at(step=3)` is the positions that predict step 3's tokens: from the last token before it until
    the step is complete. `step` may be a list, or be left out for all steps. `part` narrows it:

    - `before_value`, `before_operands`: the one position that predicts the start of the step's
      value, or of the first operand value that it restates.
    - `value`: the tokens of the value. `instruction`: those of the step's line in the prompt.
    - `boundary`: the position at which the model chooses what follows the step. That of step 0 is
      the prompt's last token.
    - With no step, `answer`: the positions that predict the answer. `prompt`: all of its tokens.
      `response`: every position from the prompt's last token on.

    In place of steps, give `positions`, which index `trace.ids`, or a `span` of characters in
    `trace.text`, which stands for the tokens that overlap it. Negative numbers count from the end.

    `score` and `attention` give one result per group: per step, per span, or per list of positions.

    >>> at(step=[2, 3], part="before_value")
    at(step=(2, 3), part='before_value')
    >>> at(positions=[[10, 11], [40]])
    at(positions=((10, 11), (40,)))
    """
    if (positions is not None) + (span is not None) + (step is not None or part is not None) > 1:
        raise InterpError("Give a place by one of: step and part, positions, or span.")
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
        return Place(part=part)
    if part in WHOLE_PARTS:
        raise InterpError(f"The part {part!r} belongs to no step. Leave `step` out.")
    steps = _integers("step", step)
    if any(number < (part != "boundary") for number in steps):
        raise InterpError(f"Steps are numbered from 1, so there is no step {min(steps)}.")
    return Place(steps, part)


def _plain(given: Any) -> Any:
    """A tensor or an array as Python's own numbers."""
    return given.tolist() if hasattr(given, "tolist") else given


def _integers(name: str, given: Any) -> tuple[int, ...]:
    given = _plain(given)
    try:
        return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))
    except TypeError:
        raise InterpError(f"`{name}` takes whole numbers, not {given!r:.60}.") from None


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
    spans, origin = trace.problem.instruction_spans(trace.prompt), len(trace.prompt)
    return {
        number: trace.tokens.overlapping(start - origin, end - origin)
        for number, (start, end) in sorted(spans.items())
    }


def _predicting(trace: Trace, start: int, end: int) -> range:
    holding = trace.tokens.overlapping(start, end)
    return range(holding.start - 1, holding.stop - 1)


def _step_part(trace: Trace, step: WrittenStep, part: str | None) -> Iterable[int]:
    tokens = trace.tokens
    if part is None:
        return _predicting(trace, step.start, step.end)
    if part == "boundary":
        steps = trace.reading.steps
        # After the last step, white space beyond the usual gap is already part of the stop.
        around = steps[-2:] if step is steps[-1] else [step]
        gaps = [_SPACE.match(trace.text, written.end) for written in around]
        return [tokens.before(step.end + len(commonprefix([gap[0] for gap in gaps if gap])))]
    if part == "before_operands":
        starts = [operand.start for operand in step.operands if operand.start is not None]
        return [tokens.before(min(starts))] if starts else []
    if step.value_start is None or step.value_end is None:
        return []
    if part == "value":
        return tokens.overlapping(step.value_start, step.value_end)
    return [tokens.before(step.value_start)]
