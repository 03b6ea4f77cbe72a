"""Whether two answers are the same."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from interp.errors import notify
from interp.reading import algebra
from interp.reading.asked import Asked
from interp.reading.free_text import same_text
from interp.reading.numbers import last_digit_unit
from interp.reading.response import Answer, WrittenStep
from interp.reading.values import Number, Value, is_finite, to_float, to_text

TOLERANCE = 1e-3
#: How near a step must be to what the model's own earlier values give.
CONSISTENT_WITHIN = 0.001
# An answer that is not whole must also be within this share of the reference. Where references are
# formulas they are exact, and 1/2004 is not 1/2003.
_SHARE = 0.01
_SHARE_OF_FORMULA = 1e-5
# A procedure's result can be too large to give to three decimals, so this share of it is enough.
_SHARE_OF_RESULT = 1e-4
# What floating point adds to a whole number, and the size past which any float may look whole.
_RESIDUE, _LARGEST_WHOLE_FLOAT = 1e-12, 1e12
# Each formula can take seconds, so a response that loops has only this many answers compared.
_COMPARED_FORMULAS = 8


def matches(
    asked: Asked,
    answer: Number | str,
    reference: Number | str,
    *,
    tolerance: float = TOLERANCE,
    relative: float = 0.0,
    strict: bool = False,
) -> bool:
    """Whether an answer is the same as the reference, or as an earlier answer.

    A formula past the limits of `algebra` is an error if `strict`, and otherwise differs.

    >>> matches(Asked(), 0.333, 1 / 3), matches(Asked(), 0, 1.6e-19), matches(Asked(), 5.0004, 5)
    (True, False, False)
    """
    if asked.kind == "text":
        return same_text(str(answer), str(reference))
    if asked.kind in ("label", "choice"):
        return same_answer(answer, reference)
    try:
        if isinstance(reference, str):
            return algebra.equivalent(str(answer), reference)
        if isinstance(answer, str):
            if (evaluated := algebra.evaluate(answer)) is None:
                return False
            answer = evaluated.value
    except algebra.Undecided as error:
        if strict:
            raise
        notify(str(error))
        return False
    # What the user has widened is meant as it stands.
    widened = tolerance if tolerance > TOLERANCE else 0
    if same_answer(answer, reference, tolerance=widened, relative=relative):
        return True
    if asked.procedure and tolerance == TOLERANCE and is_close(answer, reference, _SHARE_OF_RESULT):
        return True
    share = _SHARE_OF_FORMULA if asked.kind == "symbolic" else _SHARE
    is_near = same_answer(answer, reference, tolerance=tolerance)
    return is_near and is_close(answer, reference, share)


def is_close(written: Value, reference: Value, share: float) -> bool:
    """Whole numbers and words must be equal, and other numbers within `share` of the reference.

    A reference that is whole but was computed in floating point may be reached by rounded steps.

    >>> is_close(504, 500, 0.01), is_close(504, 500.0, 0.01), is_close(9.999, 10 / 3 * 3, 0.01)
    (False, False, True)
    """
    if isinstance(reference, int):
        share = _RESIDUE if isinstance(written, float) and not written.is_integer() else 0
    elif _looks_whole(reference) and _looks_whole(written):
        share = 0
    return same_answer(written, reference, tolerance=0, relative=share)


def follows(step: WrittenStep, result: Value, text: str) -> bool:
    """Whether a step of `text` has the value `result`, allowing for rounding or dropped digits."""
    assert step.value is not None
    if is_close(step.value, result, CONSISTENT_WITHIN):
        return True
    if isinstance(step.value, str) or isinstance(result, str) or step.value_start is None:
        return False
    unit = last_digit_unit(text[step.value_start : step.value_end])
    if not all(map(is_finite, (step.value, result, unit))):
        return False
    # A whole unit off, as in 7 + 3 = 11, is no rounding.
    return abs(exact(step.value) - exact(result)) < exact(unit) * exact(1 - 1e-9)


def _looks_whole(value: Value) -> bool:
    return not isinstance(value, str) and abs(value) < _LARGEST_WHOLE_FLOAT and value % 1 == 0


def answer_columns(
    asked: Asked, answers: Sequence[Answer], expected: Value, **tolerances: float
) -> dict[str, Any]:
    """The columns of the `problems` table that depend only on a response's answers."""
    first = answers[0] if answers else None
    values = list(dict.fromkeys(answer.value for answer in answers))
    has_formula = any(isinstance(value, str) for value in (*values, expected))
    if has_formula and asked.kind in ("number", "symbolic"):
        values = values[:_COMPARED_FORMULAS]
    right = [
        matches(asked, value, expected, strict=not place, **tolerances)
        for place, value in enumerate(values)
    ]
    return {
        "first_answer": to_text(first.value) if first else None,
        "answer_start": first.start if first else None,
        "answer_end": first.end if first else None,
        "answer_rule": first.rule if first else None,
        "correct": any(right[:1]),
        "correct_any": any(right),
        "answered": first is not None,
        "self_corrected": any(right) and not right[0],
    }


def same_answer(
    a: Number | str, b: Number | str, *, tolerance: float = 1e-3, relative: float = 0.0
) -> bool:
    """Whether `a` and `b` are within `tolerance`, or within `relative` times the size of `b`.

    NaN equals NaN, labels ignore case, and integers of any size are compared exactly.
    """
    if isinstance(a, str) or isinstance(b, str):
        return str(a).strip().casefold() == str(b).strip().casefold()
    if not (is_finite(a) and is_finite(b)):
        return a == b or (math.isnan(to_float(a)) and math.isnan(to_float(b)))
    if a == b:
        return True
    gap = abs(exact(a) - exact(b))
    return gap <= exact(tolerance) or gap <= exact(relative) * abs(exact(b))


def exact(value: Number) -> Fraction:
    """A finite value as it is printed, so that 1.001 - 1 is 0.001 and 1e23 is a power of ten."""
    return Fraction(value) if isinstance(value, int) else Fraction(str(value))
