"""The kinds of error of a step that applies one operator to two operands."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from interp.errors import InterpError
from interp.families.steps import Operation
from interp.reading.answers import CONSISTENT_WITHIN, follows, is_close, same_answer
from interp.reading.equalities import read_chains
from interp.reading.response import WrittenStep
from interp.reading.values import OPERATIONS, Number, Value, apply, to_float
from interp.reading.vocabulary import Vocabulary

# A bare wrong value is tried against the inputs and this many recent variables. With more, some
# operand would fit by chance.
_INPUTS, _RECENT = 2, 8


def result_of(symbol: str, left: Any, right: Any) -> Number:
    try:
        return apply(symbol, left, right)
    except InterpError:  # a model's own integers can outgrow the limit that the reference keeps
        return apply(symbol, to_float(left), to_float(right))


def error_kind(
    step: Operation,
    written: WrittenStep,
    values: dict[str, Value],
    text: str,
    vocabulary: Vocabulary,
) -> tuple[str, str | None]:
    """The kind of an inconsistent step's error and, for a wrong operand, which half went wrong.

    `values` are the inputs and then the model's own values for the earlier steps.
    """
    working = text[written.start : written.value_start]
    kind = _by_working(step, working, values, vocabulary) or _by_slip(step, written, values, text)
    names = [operand.name for operand in written.operands if operand.name]
    if kind != "wrong_operand":
        return kind, None
    if len(names) == 2:
        return kind, "wrong_value" if sorted(names) == sorted(step.reads) else "wrong_name"
    return kind, "wrong_name" if set(names) - set(step.reads) else None


def _by_working(
    step: Operation, working: str, values: dict[str, Value], vocabulary: Vocabulary
) -> str | None:
    """Judge by the step's first operation on two names, and then by its first on two numbers."""
    terms = (term for chain in read_chains(working, vocabulary) for term in chain.terms)
    operations = [one for term in terms if (one := term.operation) and one[1] in OPERATIONS]
    for kind, due in ("name", step.reads), ("number", [values[name] for name in step.reads]):
        alike = [one for one in operations if one[0].kind == kind == one[2].kind]
        for left, symbol, right in alike[:1]:
            if symbol != step.symbol:
                return "wrong_operation"
            if not _same_pair([left.value, right.value], due):
                if not _same_pair([right.value, left.value], due):
                    return "wrong_operand"
                if symbol in "-/":
                    return "operands_swapped"
            if kind == "number":
                return "arithmetic"
    return None


def _by_slip(step: Operation, written: WrittenStep, values: dict[str, Value], text: str) -> str:
    """Judge by which slip would give the step's value."""
    left, right = (values[name] for name in step.reads)
    others = [*islice(values.values(), _INPUTS), *islice(reversed(values.values()), _RECENT)]
    slips = {
        "operands_swapped": [(step.symbol, right, left)],
        "wrong_operation": [(symbol, left, right) for symbol in OPERATIONS],
        "wrong_operand": [(step.symbol, *pair) for v in others for pair in ((v, right), (left, v))],
    }
    assert written.value is not None
    for kind, operations in slips.items():
        for value in (result_of(*operation) for operation in operations):
            rounded = isinstance(written.value, float) and follows(written, value, text)
            if rounded or same_answer(written.value, value, tolerance=0):
                return kind
    return "arithmetic"


def _same_pair(shown: Sequence[Value], due: Sequence[Value]) -> bool:
    return all(is_close(a, b, CONSISTENT_WITHIN) for a, b in zip(shown, due, strict=True))
