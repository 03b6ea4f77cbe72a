"""A prompt that remembers which of its characters came from a question.

A tokenizer turns `<|im_end|>` into a control token wherever it stands. That is right for the one
that a template wrote, and wrong for one that a question happens to mention.
"""

import re
from collections.abc import Iterable, Mapping

from interp.reading.sentences import Span


class TypedText(str):
    """A string in whose `spans` no control token counts. Appending to it keeps them."""

    spans: tuple[Span, ...] = ()

    def __add__(self, other: str) -> str:
        return with_typed(str.__add__(self, other), self.spans)


def with_typed(text: str, spans: Iterable[Span]) -> str:
    """`text`, marked with the spans that were typed into it."""
    marked = TypedText(text)
    marked.spans = tuple(spans)
    return marked


def overlaps(spans: Iterable[Span], start: int, end: int) -> bool:
    return any(first < end and start < last for first, last in spans)


def fill(placeholder: re.Pattern[str], template: str, fields: Mapping[str, object]) -> str:
    """Put fields into a template, and mark them. The pattern's first group names the field.

    >>> text = fill(re.compile(r"{(\\w+)}"), "<s>{question}", {"question": "Why?"})
    >>> text, text.spans
    ('<s>Why?', ((3, 7),))
    """
    spans, shift = [], 0
    for match in placeholder.finditer(template):
        start, length = match.start() + shift, len(str(fields[match[1]]))
        spans.append((start, start + length))
        shift += length - len(match[0])
    return with_typed(placeholder.sub(lambda match: str(fields[match[1]]), template), spans)
