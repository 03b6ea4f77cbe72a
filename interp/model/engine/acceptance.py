"""Acceptance rates: how far a draft is worth computing, from where earlier drafts went wrong.

A model departs from a guess at some places of a line, such as an operand's name, and hardly ever
at others. A draft that ends just before such a place wastes nothing, and gets the model's own
token there.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from interp.model.engine.decoding import Generation

#: The shape of a line so far, and that of the token that is guessed to follow.
Spot = tuple[str, str]

_LONGEST_SHAPE = 32
# How many tokens' worth of trust a wider record gets, before a narrower one has its own.
_PRIOR_WEIGHT = 3.0
# About how many tokens a row gains in a pass, where guesses are worth weighing at all.
_TOKENS_PER_PASS = 14
_NUMBER, _WORD = re.compile(r"\d+"), re.compile(r"[^\W\d]+")


def shape(text: str) -> str:
    """A text with every number as 0 and every word as a.

    >>> shape("Step 12: S14 = S2 +")
    'a 0: a0 = a0 +'
    """
    return _WORD.sub("a", _NUMBER.sub("0", text))


class AcceptanceRates:
    """How often one source's guesses were right: for a token's shape, at a spot, and in a row."""

    def __init__(self, prior: float):
        self._prior = prior
        self._shapes: dict[int, str] = {}
        self._counts: dict[Hashable, list[int]] = defaultdict(lambda: [0, 0])

    def worthwhile(self, row: Generation, draft: Sequence[int], overhead: float) -> int:
        """How many tokens of a draft to compute. A row costs `overhead` tokens in each pass.

        A right guess saves its share of that overhead, and a wrong one costs a token.
        """
        chance, least = 1.0, _TOKENS_PER_PASS / (_TOKENS_PER_PASS + overhead)
        for length, spot in enumerate(self._spots(row, draft)):
            chance *= self._rate(row, spot)
            if chance < least:
                return length
        return len(draft)

    def record(self, row: Generation, draft: Sequence[int], chosen: Sequence[int]) -> None:
        """Learn from the model's choices, before the row takes them."""
        for spot, guess, token in zip(self._spots(row, draft), draft, chosen, strict=False):
            for key in _keys(row, spot):
                self._counts[key][0] += guess == token
                self._counts[key][1] += 1
            if guess != token:
                return

    def _rate(self, row: Generation, spot: Spot) -> float:
        rate = self._prior
        for key in _keys(row, spot):
            right, tried = self._counts[key]
            rate = (right + _PRIOR_WEIGHT * rate) / (tried + _PRIOR_WEIGHT)
        return rate

    def _shape(self, row: Generation, token: int) -> str:
        if token not in self._shapes:
            self._shapes[token] = shape(row.tokenizer.decode([token]))
        return self._shapes[token]

    def _spots(self, row: Generation, draft: Sequence[int]) -> Iterator[Spot]:
        if not draft:
            return
        line = "".join(self._shape(row, token) for token in row.ids[-_LONGEST_SHAPE:])
        line = shape(line.rpartition("\n")[2])
        for token in (self._shape(row, guess) for guess in draft):
            yield line[-_LONGEST_SHAPE:], token
            joined = line[-1:] == token[:1] and token[:1] in "0a"
            line = (line + token[joined:]).rpartition("\n")[2]


def _keys(row: Generation, spot: Spot) -> tuple[Hashable, ...]:
    return spot[1], spot, (row, spot)
