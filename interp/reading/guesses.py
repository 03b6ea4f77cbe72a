"""Answers that nothing announces: one that opens the response, and the one that concludes it."""

import re
from collections.abc import Iterator

from interp.reading.asked import Asked
from interp.reading.formulas import math_spans
from interp.reading.frames import IS, VERDICT, Found, announced_by, framed
from interp.reading.free_text import concluding_text
from interp.reading.options import bare_mention, mentions
from interp.reading.quantities import likeliest, results, rivals
from interp.reading.response import Answer, Stated
from interp.reading.sentences import Span, sentences
from interp.reading.stated import cannot_say, hedges, stated_value

_ASSERTED = re.compile(rf"\b{IS}(?: an?| option| choice)?[ *(\"']*$")
_LEADING = re.compile(r"[\s*(\"']*")
_LETTER = re.compile(r"[\s*(]*+([a-z])[\s*).]*+")
_SET_APART = re.compile(r"\*?\*?(?:[.):,]|[ \t\r]*(?:\n|\Z))")


def leading(asked: Asked, text: str, start: int) -> Iterator[Answer]:
    """A label or an option that opens the response and stands apart, as in `B. Because ...`."""
    if (letter := _LETTER.fullmatch(text, start)) and letter[1].upper() in asked.labels:
        yield framed(text, Stated(letter[1].upper(), *letter.span(1)), letter.start(1))
        return
    spans = _claims(asked, text, start)
    named = mentions(asked, text, *spans[0]) if spans else []
    if not named or not _LEADING.fullmatch(text, spans[0][0], named[0].start):
        return
    # A walk through the options opens in the same way.
    walks = any(text.startswith(("B.", "B)", "B:", "(B)"), begin) for begin, _ in spans[1:])
    if _SET_APART.match(text, named[0].end) and not (walks and named[0].value == "A"):
        yield framed(text, named[0], spans[0][0])


def verdict(asked: Asked, text: str, start: int) -> Iterator[Found]:
    """The last phrase such as `I pick` or `The sentiment is`."""
    return iter(list(announced_by(VERDICT)(asked, text, start))[-1:])


def concluding(asked: Asked, text: str, start: int) -> Iterator[Answer]:
    """The value of the last sentence that has one, unless the response ends by declining."""
    if asked.kind == "text":
        if value := concluding_text(text, start, asked.question):
            yield framed(text, value, max(start, text.rfind("\n", 0, value.start) + 1))
        return
    for place, (begin, end) in enumerate(reversed(_claims(asked, text, start))):
        if value := _conclusion(asked, text, begin, end):
            yield framed(text, value, begin)
            return
        if place == 0 and (cannot_say(text, begin, end) or hedges(asked, text, begin, end)):
            return


def _conclusion(asked: Asked, text: str, start: int, end: int) -> Stated | None:
    if asked.labels:
        named = mentions(asked, text, start, end)
        asserted = [n for n in named if _ASSERTED.search(text, max(0, n.start - 32), n.start)]
        return (asserted or named)[-1] if named else None
    if numbers := results(asked, text, start, end):
        return None if rivals(text, numbers) else likeliest(asked, text, start, numbers)
    spans = math_spans(text, start, end) if asked.kind == "symbolic" else []
    return stated_value(asked, text, *spans[-1], "box") if spans else None


def _claims(asked: Asked, text: str, start: int) -> list[Span]:
    """The sentences from `start`, without those that only repeat the list of possible answers."""
    spans = list(sentences(text, start))
    if not asked.labels:
        return spans
    bare, size = tuple(bare_mention(asked, text, *span) for span in spans), len(asked.labels)
    lists = [first for first in range(len(spans)) if bare[first : first + size] == asked.labels]
    listed = {index for first in lists for index in range(first, first + size)}
    return [span for index, span in enumerate(spans) if index not in listed]
