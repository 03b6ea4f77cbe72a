"""Answers that nothing announces: one that opens the response, and the one that concludes it."""

import re
from collections.abc import Iterator

from interp.text.asked import Asked
from interp.text.frames import IS, VERDICT, Found, announced_by, framed
from interp.text.free_text import concluding_text
from interp.text.options import bare_mention, mentions
from interp.text.quantities import likeliest, results
from interp.text.reading import Answer
from interp.text.sentences import Span, sentences

_ASSERTED = re.compile(rf"\b{IS}(?: an?| option| choice)?[ *(\"']*$")
_LEADING = re.compile(r"[\s*(\"']*")
_SET_APART = re.compile(r"\*?\*?(?:[.):,]|[ \t\r]*(?:\n|\Z))")


def leading(asked: Asked, text: str, start: int) -> Iterator[Answer]:
    """A label or an option that opens the response and stands apart, as in `B. Because ...`."""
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
    """The value of the last sentence that has one."""
    if asked.kind == "text":
        if value := concluding_text(text, start):
            yield framed(text, value, max(start, text.rfind("\n", 0, value.start) + 1))
        return
    for begin, end in reversed(_claims(asked, text, start)):
        if not asked.labels:
            if numbers := results(asked, text, begin, end):
                yield framed(text, likeliest(asked, text, begin, numbers), begin)
                return
        elif named := mentions(asked, text, begin, end):
            asserted = [n for n in named if _ASSERTED.search(text, max(0, n.start - 32), n.start)]
            yield framed(text, (asserted or named)[-1], begin)
            return


def _claims(asked: Asked, text: str, start: int) -> list[Span]:
    """The sentences from `start`, without those that only repeat the list of possible answers."""
    spans = list(sentences(text, start))
    if not asked.labels:
        return spans
    bare, size = tuple(bare_mention(asked, text, *span) for span in spans), len(asked.labels)
    lists = [first for first in range(len(spans)) if bare[first : first + size] == asked.labels]
    listed = {index for first in lists for index in range(first, first + size)}
    return [span for index, span in enumerate(spans) if index not in listed]
