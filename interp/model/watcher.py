"""Deciding, while a model writes, at which positions its hooks apply.

Each decision rests on the tokens up to that position alone. So it is the same whether the token
was drafted or not, and however the passes were batched.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from interp.errors import InterpError
from interp.families.drafts.cursor import Cursor
from interp.model.hooks import Hook, make_tap
from interp.model.places import Place
from interp.model.taps import Tap
from interp.model.trace import Trace

_OPEN_ANSWER = re.compile(r"(?:<answer>[^<]*|\\boxed\{[^}]*)(?P<closed>.)?", re.S)


@dataclass(frozen=True)
class _View:
    """What is known at one position. The cursor expects the text to go on as `foreseen`."""

    length: int
    foreseen: str
    cursor: Cursor


class Watcher:
    """Call it with the ids so far. `start` is the trace before the model writes anything."""

    def __init__(self, hooks: Sequence[Hook], start: Trace, index: int):
        assert start._tokenizer is not None
        self._start, self._tokenizer = start, start._tokenizer
        self._places = [hook.where for hook in hooks]
        self._fixed = [_fixed_positions(place, start) for place in self._places]
        self._first = start.tokens.before(0)
        self._needs_cursor = any(
            fixed is None and place.part not in ("answer", "response")
            for place, fixed in zip(self._places, self._fixed, strict=True)
        )
        self._ids: list[int] = []
        self._views: list[_View] = []
        self._fired: list[list[int]] = [[] for _ in hooks]
        self._taps = [
            make_tap(hook, fired, self._ids, index, start.problem)
            for hook, fired in zip(hooks, self._fired, strict=True)
        ]

    def __call__(self, ids: Sequence[int]) -> list[Tap]:
        self._forget_from(self._shared_length(ids))
        for position in range(len(self._ids), len(ids)):
            self._ids.append(ids[position])
            text = self._look(position) if position >= self._first else None
            for place, fixed, fired in zip(self._places, self._fixed, self._fired, strict=True):
                if fixed is not None:
                    applies = position in fixed
                else:
                    applies = text is not None and self._applies(place, text)
                if applies:
                    fired.append(position)
        return self._taps

    def _shared_length(self, ids: Sequence[int]) -> int:
        length = min(len(ids), len(self._ids))
        written = range(len(self._start.ids), length)
        return next((p for p in written if ids[p] != self._ids[p]), length)

    def _forget_from(self, position: int) -> None:
        del self._ids[position:], self._views[max(0, position - self._first) :]
        for fired in self._fired:
            del fired[bisect_left(fired, position) :]

    def _look(self, position: int) -> str:
        """The response up to and including this position."""
        start = self._start
        if position < len(start.ids):
            text = start.text[: max(0, start.tokens.ends[position])]
        else:
            text = start.text + self._tokenizer.decode(self._ids, len(start.ids))
        if self._needs_cursor:
            self._views.append(self._view(text))
        return text

    def _view(self, text: str) -> _View:
        # Reading the text is slow, and tells nothing new while a step goes on as foreseen.
        last = self._views[-1] if self._views else None
        step = last.cursor.expected if last else None
        if last and step and len(text) <= step.end and last.foreseen.startswith(text):
            return _View(len(text), last.foreseen, last.cursor)
        cursor = self._start.problem.cursor(text)
        return _View(len(text), text + cursor.ahead, cursor)

    def _applies(self, place: Place, text: str) -> bool:
        if place.part == "response":
            return True
        if place.part == "answer":
            if opened := _OPEN_ANSWER.search(text):
                return not opened["closed"]
            return text.endswith("<answer") and self._comes_next(
                f">{self._start.problem.answer}", 1
            )

        view = self._views[-1]
        before = self._views[-2] if len(self._views) > 1 else None
        number, step = view.cursor.step, view.cursor.expected
        if place.part == "boundary":
            if before is None:
                return 0 in (place.steps or ())
            done = view.cursor.done
            return done != before.cursor.done and text[-1:].isspace() and _has(place, done)
        if not _has(place, number):
            return False
        if place.part is None:
            return True
        if step is None or not (spans := place.stated(step)):
            return False
        if place.part in ("value", "operands"):
            token_start = before.length if before else 0
            return any(start < len(text) and token_start < end for start, end in spans)
        return self._comes_next(view.foreseen[len(text) :], spans[0][0] - len(text))

    def _comes_next(self, rest: str, index: int) -> bool:
        """Whether `rest[index]` would be in the next token. A space may have one of its own."""
        if index <= 0:
            return index == 0
        if any(character.isalnum() for character in rest[:index]):
            return False
        following = self._tokenizer.following(self._ids, rest)
        return len(self._tokenizer.decode(self._ids + following[:1], len(self._ids))) > index


def _has(place: Place, number: int | None) -> bool:
    return number is not None and (place.steps is None or number in place.steps)


def _fixed_positions(place: Place, start: Trace) -> set[int] | None:
    """The positions of a place that does not depend on what is written. Refuses unknowable ones."""
    if any(index < 0 for group in place.positions or place.spans or () for index in group):
        raise InterpError(f"{place} counts from the end, which is not known while generating.")
    if place.positions is not None:
        return {position for group in place.positions for position in group}
    if place.spans is not None and any(end > len(start.text) for _, end in place.spans):
        raise InterpError(f"{place} reaches past the prefill, so it is not known while generating.")
    if place.spans is not None or place.prompt_texts or place.part in ("prompt", "instruction"):
        return set(start.positions(place))
    if place.part in (None, "answer", "response"):
        return None
    if not start.problem.foresees("operands" if "operands" in str(place.part) else "value"):
        raise InterpError(
            f"{place} cannot be known in time while generating: the steps of problem "
            f"{start.problem.id} have no form that announces it. Use it in read or score."
        )
    return None
