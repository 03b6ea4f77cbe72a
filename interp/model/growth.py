"""A trace as it stood at each of its positions, which is all that a hook there may depend on."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from interp.families.drafts.blocks import BlockReader
from interp.model.places import Place
from interp.model.tokens import Tokens
from interp.model.trace import Trace
from interp.reading.response import Reading
from interp.reading.typed import Span

_FINISHED = re.compile(r"(?:.*(?:\n|[.;!?]\s|</answer>))?", re.S)


class Growth:
    """The stages of a finished trace. `Watcher` gives those of one that is being written."""

    def __init__(self, trace: Trace, index: int):
        self.trace, self.index = trace, index
        #: What a hook has worked out at one layer for the next. It is emptied if the ids change.
        self.memo: dict[object, Any] = {}
        self._known: dict[Place, list[int] | None] = {}
        read = partial(trace.problem.read, prompt=trace.prompt, cut_off=True)
        self.read = lru_cache(8)(BlockReader(read) if trace.problem.steps else read)

    @property
    def ids(self) -> list[int]:
        return self.trace.ids

    def written(self) -> tuple[str, Tokens]:
        """The whole response that is at hand, and all tokens."""
        return self.trace.text, self.trace.tokens

    def text_to(self, position: int) -> str:
        """The response up to and including the token at `position`."""
        text, tokens = self.written()
        # A character whose bytes lie in several tokens is not there before the last of them.
        end = min([tokens.ends[position], *tokens.starts[position + 1 : position + 2]])
        return text[: max(0, end)].rstrip("\ufffd")

    def up_to(self, position: int) -> Trace:
        """The trace that ends with the token at `position`."""
        trace, text, tokens = self.trace, self.text_to(position), self.written()[1]
        first_chosen = len(trace.ids) - len(trace.response_ids or ())
        return _Unfinished(
            trace.problem,
            trace.prompt,
            text,
            "length",
            prefill=trace.prefill[: len(text)],
            response_ids=tuple(tokens.ids[first_chosen : position + 1]) or None,
            _tokenizer=trace._tokenizer,
            _source=(self, tokens, position + 1),
        )

    def known(self, place: Place) -> list[int] | None:
        """All positions of a place, or None if they depend on what is still to be written."""
        if place not in self._known:
            self._known[place] = self._find(place)
        return self._known[place]

    def _find(self, place: Place) -> list[int] | None:
        return self.trace.positions(place)

    def seen_from(self, position: int, place: Place) -> Sequence[int]:
        """The positions of a place that a query can know of. Later ones may be among them."""
        return self.known(place) or ()

    def ask(self, function: Callable[[Trace], Any], position: int) -> Any:
        """What a function makes of the trace up to `position`."""
        return function(self.up_to(position))


@dataclass(frozen=True, eq=False, repr=False)
class _Unfinished(Trace):
    """One of these is made for every position, so it shares all that is slow to work out."""

    _source: Any = None

    @cached_property
    def tokens(self) -> Tokens:
        _, tokens, length = self._source
        return Tokens(tokens.ids[:length], tokens.starts[:length], tokens.ends[:length])

    @cached_property
    def reading(self) -> Reading:
        """Of the finished lines and sentences, since half a step would be read as a wrong one."""
        finished = _FINISHED.match(self.text)
        return self._source[0].read(finished[0] if finished else "")

    @cached_property
    def _instruction_spans(self) -> dict[int, Span]:
        return self._source[0].trace._instruction_spans
