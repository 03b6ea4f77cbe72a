"""Deciding, while a model writes, at which positions its hooks apply.

Each decision rests on the tokens up to that position alone. So it is the same whether the token
was drafted or not, and however the passes were batched.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from interp.errors import InterpError
from interp.families.drafts.cursor import Cursor
from interp.model.growth import Growth
from interp.model.hooks import Hook, ReadyHook, make_tap
from interp.model.places import Place
from interp.model.taps import Tap
from interp.model.tokens import Tokens
from interp.model.trace import Trace

_OPEN_ANSWER = re.compile(r"(?:<answer>[^<]*|\\boxed\{[^}]*)(?P<closed>.)?", re.S)


@dataclass(frozen=True)
class _View:
    """What is known at one position. The cursor expects the text to go on as `foreseen`."""

    length: int
    foreseen: str
    cursor: Cursor


class Watcher(Growth):
    """Call it with the ids so far. `start` is the trace before the model writes anything."""

    def __init__(self, hooks: Sequence[Hook], start: Trace, index: int):
        assert start._tokenizer is not None
        super().__init__(start, index)
        self._tokenizer, self._first = start._tokenizer, start.tokens.before(0)
        #: A hook that reads the trace so far must not meet a guess in it.
        self.allows_drafts = all(hook._parameters < 3 for hook in hooks)
        places = [hook.where for hook in hooks]
        for place in places:
            if self.known(place) is None and (reason := _why_unforeseen(place, start)):
                raise InterpError(f"{place} cannot be known in time while generating: {reason}")
        keys = [hook.keys for hook in hooks if isinstance(hook, ReadyHook) and hook.keys]
        places += [p for p in keys if self.known(p) is None and not _why_unforeseen(p, start)]
        self._fired: dict[Place, list[int]] = {place: [] for place in places}
        known = [self.known(place) for place in self._fired]
        self._fixed = [None if positions is None else set(positions) for positions in known]
        self._needs_cursor = any(
            self.known(place) is None and place.part not in ("answer", "response")
            for place in places
        )
        self._cursor = start.problem.cursor()
        self._written = start.text, start.tokens
        self._ids: list[int] = []
        self._views: list[_View] = []
        self._failures: dict[int, Exception] = {}
        self._taps = [make_tap(hook, self._fired[hook.where], self) for hook in hooks]

    def __call__(self, ids: Sequence[int]) -> list[Tap]:
        shared = self._shared_length(ids)
        if (failed := min(self._failures, default=shared)) < shared:
            raise self._failures[failed]
        if not shared == len(ids) == len(self._ids):
            self._forget_from(shared)
            self._spell(ids, shared)
        for position in range(len(self._ids), len(ids)):
            self._ids.append(ids[position])
            text = self._look(position) if position >= self._first else None
            for (place, fired), fixed in zip(self._fired.items(), self._fixed, strict=True):
                if fixed is not None:
                    applies = position in fixed
                else:
                    applies = text is not None and self._applies(place, text)
                if applies:
                    fired.append(position)
        return self._taps

    @property
    def ids(self) -> list[int]:
        return self._ids

    def written(self) -> tuple[str, Tokens]:
        return self._written

    def seen_from(self, position: int, place: Place) -> Sequence[int]:
        if (known := self.known(place)) is not None:
            return known
        # Finished lines are read. In the open one, the place is foreseen as a hook's own is.
        so_far, foreseen = self.up_to(position), self._fired.get(place, [])
        first_open = so_far.tokens.before(len(so_far.reading.text))
        return [*so_far.positions(place), *foreseen[bisect_left(foreseen, first_open) :]]

    def ask(self, function: Callable[[Trace], Any], position: int) -> Any:
        try:
            return super().ask(function, position)
        except Exception as error:  # It counts only if the next call shows that this was no guess.
            self._failures[position] = error
            return None

    def _find(self, place: Place) -> list[int] | None:
        if any(index < 0 for group in place.positions or place.spans or () for index in group):
            raise InterpError(f"{place} counts from the end, which is not known while generating.")
        if place.positions is not None:
            return [position for group in place.positions for position in group]
        in_prefill = place.spans and all(end <= len(self.trace.text) for _, end in place.spans)
        in_prompt = place.prompt_texts or place.part in ("prompt", "instruction")
        return self.trace.positions(place) if in_prefill or in_prompt else None

    def _shared_length(self, ids: Sequence[int]) -> int:
        length = min(len(ids), len(self._ids))
        written = range(len(self.trace.ids), length)
        return next((p for p in written if ids[p] != self._ids[p]), length)

    def _spell(self, ids: Sequence[int], shared: int) -> None:
        """Decode again from the last of the `shared` tokens that starts a character."""
        (text, tokens), first = self._written, len(self.trace.ids)
        anew = max(first, shared - 1)
        while anew > first and tokens.starts[anew] < tokens.ends[anew - 1]:
            anew -= 1
        origin = tokens.starts[anew] if anew > first else len(self.trace.text)
        kept = Tokens(tokens.ids[:anew], tokens.starts[:anew], tokens.ends[:anew])
        later = self._tokenizer.encode("", "", ids[anew:])
        self._written = (
            text[:origin] + self._tokenizer.decode(ids, anew),
            kept.followed_by(later, origin),
        )

    def _forget_from(self, position: int) -> None:
        del self._ids[position:], self._views[max(0, position - self._first) :]
        for fired in self._fired.values():
            del fired[bisect_left(fired, position) :]
        self._failures.clear()
        self.memo.clear()

    def _look(self, position: int) -> str:
        """The response up to and including this position."""
        text = self.text_to(position)
        if self._needs_cursor:
            self._views.append(self._view(text))
        return text

    def _view(self, text: str) -> _View:
        # Reading the text is slow, and tells nothing new while a step goes on as foreseen.
        last = self._views[-1] if self._views else None
        step = last.cursor.expected if last else None
        if last and step and len(text) <= step.end and last.foreseen.startswith(text):
            return _View(len(text), last.foreseen, last.cursor)
        cursor = self._cursor(text)
        return _View(len(text), text + cursor.ahead, cursor)

    def _applies(self, place: Place, text: str) -> bool:
        if place.part == "response":
            return True
        if place.part == "answer":
            if opened := _OPEN_ANSWER.search(text):
                return not opened["closed"]
            return text.endswith("<answer") and self._comes_next(f">{self.trace.problem.answer}", 1)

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


def _why_unforeseen(place: Place, start: Trace) -> str | None:
    """Why a place in the text that is still to be written would show only once it is past."""
    if place.spans is not None:
        return "it reaches past the prefill."
    if place.part in (None, "answer", "response"):
        return None
    if start.problem.foresees("operands" if "operands" in str(place.part) else "value"):
        return None
    return (
        f"the steps of problem {start.problem.id} have no form that announces it. Use it in read "
        "or score."
    )
