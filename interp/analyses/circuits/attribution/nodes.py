"""The nodes of a trace's graph: the tokens with which a step reads, and those that it offers."""

from collections.abc import Sequence
from typing import NamedTuple

from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span


class Node(NamedTuple):
    """A written step, or the answer, whose `step` is None."""

    step: int | None
    #: The positions that predict what it fetched.
    queries: list[int]
    #: The positions at which later steps find its result.
    keys: Sequence[int]


def nodes(trace: Trace) -> list[Node]:
    """In the order of the text. A step reads by its restated operands, or else by its value.

    A sentence of free text has no such parts, so all of it reads and all of it is offered.
    """
    found = []
    for step in trace.steps:
        result = value_span(step) if trace.problem.steps else None
        reads = operand_spans(step) if result else []
        result = result or (step.start, step.end)
        queries = predicting(trace, *(reads or [result]))
        found.append(Node(step.number, queries, trace.tokens.overlapping(*result)))
    if answer := trace.reading.answer:
        found.append(Node(None, predicting(trace, (answer.start, answer.end)), ()))
    return [node for node in found if node.queries]


def precedes(source: Node, node: Node) -> bool:
    """Whether there can be an edge. A step whose value is the answer itself is not its source."""
    return source is not node and bool(source.keys) and source.keys[-1] <= node.queries[-1]


def value_span(step: WrittenStep) -> Span | None:
    if step.value_start is None or step.value_end is None:
        return None
    return step.value_start, step.value_end


def operand_spans(step: WrittenStep) -> list[Span]:
    return [(o.start, o.end) for o in step.operands if o.start is not None and o.end is not None]


def predicting(trace: Trace, *spans: Span) -> list[int]:
    return sorted({position - 1 for span in spans for position in trace.tokens.overlapping(*span)})
