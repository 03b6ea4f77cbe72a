"""Numbers as models write them: `-1,250.00`, `12{,}400`, `3 × 10^4`, `7/11`, `\\frac{1}{2}`."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

from interp.text.values import MAX_DIGITS, Number, apply

MINUS_SIGNS = "-−–‐‑"
MINUS = re.escape(MINUS_SIGNS)  # for character classes

_SEPARATOR = r"(?:,(?:\\!)?|\{,\}|\\,|[_\u2009\u202f])"
# One space does not join digits: "3 100-pound bags".
_GROUPS = rf"(?:(?:{_SEPARATOR}[0-9]{{3}})+|(?:[ ][0-9]{{3}}){{2,}})"
_DIGITS = rf"(?:[1-9][0-9]{{0,2}}{_GROUPS}(?![0-9])|[0-9]++)"
_SIGNED = rf"[{MINUS}+]?[0-9]+"
_POWER = (
    rf"10(?:(?:\^|\*\*)(?:\{{{_SIGNED}\}}|\({_SIGNED}\)|{_SIGNED})"
    r"|[⁻⁺]?[⁰¹²³⁴-⁹]+)"
)
# In `48/2 = 24` the slash is a division that is about to be worked out.
_NOT_WORKED_OUT = r"(?![ ]?(?:[=≈]|\\approx))"

# A number without its sign. Other patterns embed it, and pass their match to `unsigned_value`.
UNSIGNED = rf"""(?:
    (?:(?P<whole>[0-9]{{1,9}})(?:[ ]?(?=\\[dt]?frac)|[ ](?=[0-9]{{1,2}}/)))?
    (?P<fraction>
        \\[dt]?frac(?:\{{[{MINUS}]?{_DIGITS}\}}\{{[{MINUS}]?{_DIGITS}\}}|[0-9]{{2}})
        | {_DIGITS}/{_DIGITS}(?![.,]?[0-9]|[e^/])
    ){_NOT_WORKED_OUT}
    | (?P<power>{_POWER})
    | (?P<mantissa>{_DIGITS}(?:\.[0-9]++)?|(?<![\w.])\.[0-9]++)
      (?: \.?\\overline\{{(?P<repeating>[0-9]{{1,20}})\}}
        | [eE](?P<exponent>{_SIGNED})
        | [ ]?(?:[×x*·⋅]|\\times|\\cdot)[ ]?(?P<scale>{_POWER})
      )?
)"""
NON_FINITE = r"(?P<non_finite>(?i:(?<![a-z])(?:nan|inf(?:inity)?)|\\infty)(?![A-Za-z])|∞)"
VARIABLE = (
    r"(?<![A-Za-z0-9'’])[Ss]"
    r"(?:\}?\\?_\{[0-9]{1,9}\}|\}?\\?_[0-9]{1,9}|[0-9]{1,9}|[₀-₉]{1,9}"
    r"|\[[0-9]{1,9}\]|<sub>[0-9]{1,9}</sub>)(?![0-9])"
)
STEP_LABEL = r"(?<![A-Za-z])(?i:step)(?:\"[ ]?:)?[ _]?\#?[0-9]{1,9}(?![0-9]|\.[0-9])"
LIST_MARKER = r"(?m:^)[ \t>*\#]{0,12}\(?[0-9]{1,4}[.)](?=\**[ \t]+[^\s=])"

_NAMES = rf"""{STEP_LABEL} | {LIST_MARKER} | {VARIABLE}
    | (?<=[A-Za-z}}])[_^]\{{?[0-9]+
    | (?<=[A-Za-z])(?<![0-9 ]x)(?<!\\times)(?<!\\div)(?<!\\cdot)(?<!\\approx)[0-9]+"""
_SIGN = rf"(?P<sign>(?<![\w)\]}}%{MINUS}])(?<![0-9)][ ])[{MINUS}](?:\\?[$€£])?)?"
_NUMBER = re.compile(rf"{_NAMES} | (?P<number>{_SIGN}(?:{UNSIGNED}|{NON_FINITE}))", re.X)
_PLAIN = str.maketrans(f"{MINUS_SIGNS}⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-" * len(MINUS_SIGNS) + "-+0123456789")
_SEPARATORS = re.compile(f"{_SEPARATOR}| ")
_INTEGER = re.compile(r"-?[0-9]+")


class Literal(NamedTuple):
    """A number, written as `text[start:end]`."""

    value: Number
    start: int
    end: int


def find_numbers(text: str, start: int = 0, end: int | None = None) -> list[Literal]:
    """The numbers in `text[start:end]`. Digits of names, step labels and list markers are none.

    >>> [n.value for n in find_numbers("Step 2: S4 = 1,200 - 1500 = -3 × 10^2")]
    [1200, 1500, -300.0]
    """
    return [
        Literal(-unsigned_value(match) if match["sign"] else unsigned_value(match), *match.span())
        for match in _NUMBER.finditer(text, start, len(text) if end is None else end)
        if match["number"]
    ]


def unsigned_value(match: re.Match[str]) -> Number:
    """The value of a match of `UNSIGNED` or `NON_FINITE`."""
    if match["non_finite"]:
        return math.nan if match["non_finite"].lower() == "nan" else math.inf
    if match["fraction"]:
        return apply("+", int(match["whole"] or 0), _fraction(match["fraction"]))
    if match["power"]:
        return _scaled("1", _exponent(match["power"][2:]))
    mantissa = _SEPARATORS.sub("", match["mantissa"])
    if match["repeating"]:
        return float(mantissa + ("" if "." in mantissa else ".") + match["repeating"] * 20)
    if match["exponent"] or match["scale"]:
        return _scaled(mantissa, _exponent(match["exponent"] or match["scale"][2:]))
    return float(mantissa) if "." in mantissa else _integer(mantissa)


def last_digit_unit(written: str) -> float:
    """What one unit of a number's last digit is worth: 0.01 for `2.58`, 0 for a fraction."""
    match = _NUMBER.search(written)
    if match is None or not match["mantissa"] or match["repeating"]:
        return 0.0
    exponent = _exponent(match["exponent"] or (match["scale"] or "100")[2:])
    return float(f"1e{exponent - len(match['mantissa'].partition('.')[2])}")


def _integer(digits: str) -> Number:
    return int(digits) if len(digits) <= MAX_DIGITS else float(digits)


def _fraction(written: str) -> Number:
    parts = _INTEGER.findall(_SEPARATORS.sub("", written).translate(_PLAIN))
    top, bottom = parts if len(parts) == 2 else parts[0]  # \frac12 has no braces
    return apply("/", _integer(top), _integer(bottom))


def _exponent(written: str) -> int:
    exponent = float(_INTEGER.findall(written.translate(_PLAIN))[0])
    return int(max(-1e9, min(exponent, 1e9)))


def _scaled(mantissa: str, exponent: int) -> Number:
    """A float where one can hold it, else an int, else infinity."""
    value = float(f"{mantissa}e{exponent}")
    if math.isinf(value) and len(mantissa) + abs(exponent) <= MAX_DIGITS:
        return int(Decimal(f"{mantissa}e{exponent}"))
    return value
