"""The numbers that procedures compute: Python ints and floats, never rounded."""

import math
import operator

from interp.errors import InterpError

Number = int | float
#: What a step or an answer can be: a number or a word.
Value = Number | str

# Python refuses to print an int of more than 4,300 digits.
MAX_DIGITS = 4000
_TOO_LARGE = 10**MAX_DIGITS

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def apply(symbol: str, left: Number, right: Number) -> Number:
    """One arithmetic step. Division by zero gives NaN, and a float overflow gives infinity."""
    try:
        value = OPERATIONS[symbol](left, right)
    except ZeroDivisionError:
        return math.nan
    except OverflowError:
        return apply(symbol, to_float(left), to_float(right))
    if isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise InterpError(f"A value grows past the limit of {MAX_DIGITS:,} digits.")
    return value


def to_float(value: Number) -> float:
    """The nearest float, which is infinite for an int beyond float64."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def is_finite(value: Number) -> bool:
    return isinstance(value, int) or math.isfinite(value)


def to_text(value: Number | str | None) -> str | None:
    """The lossless form in which tables store a value."""
    return None if value is None else str(value)


def from_text(text: str) -> Number:
    """Undo `to_text`. Raises ValueError for anything that is not a number."""
    try:
        return int(text)
    except ValueError:
        return float(text)
