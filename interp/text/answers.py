"""Whether two answers are the same."""

import math
from fractions import Fraction

from interp.text.values import Number, is_finite, to_float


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
