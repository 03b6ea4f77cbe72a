"""The default reader: steps that a text gives by name, as in `b = 3` or `**b** is a + 1 = 3`."""

from collections.abc import Iterator
from dataclasses import replace

from interp.families.named.operands import Working
from interp.families.named.spans import step_spans
from interp.families.named.values import Naming, ValueReader
from interp.reading.equalities import Chain, group
from interp.reading.response import WrittenStep
from interp.reading.tokens import tokenize

__all__ = ["Naming", "read_named_steps"]


def read_named_steps(naming: Naming, text: str) -> Iterator[WrittenStep]:
    """The steps that get a value, in the text's order, and then those whose value is unread."""
    tokens = tokenize(text, naming.vocabulary)
    parts = group(tokens)
    reader = ValueReader(naming, text)
    reader.read(parts)
    working = Working([part for part in parts if isinstance(part, Chain)])
    stops = [token for token in tokens if token.kind == "stop"]
    for step in step_spans(text, reader.results, stops, reader.attempts):
        yield replace(step, operands=working.operands(step))
    for number, start in reader.unread.items():
        yield WrittenStep(number, start, start)
