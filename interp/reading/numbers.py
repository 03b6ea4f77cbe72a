"""Numbers as models write them: `-1,250.00`, `12{,}400`, `3 × 10^4`, `7/11`, `\\frac{1}{2}`."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from interp.reading.values import MAX_DIGITS, Number, apply, is_finite

MINUS_SIGNS = "-−–‐‑"
MINUS = re.escape(MINUS_SIGNS)  # for character classes
EQUALS_SIGN = r"(?:[=＝≈≃≅≡]|\\(?:approx|simeq|equiv)(?![a-z]))"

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
_NOT_WORKED_OUT = rf"(?![ ]?{EQUALS_SIGN})"

# A number without its sign. Other patterns embed it, and pass their match to `unsigned_value`.
UNSIGNED = rf"""(?:
    (?:(?P<whole>[0-9]{{1,9}})(?:(?:\\,|\\?[ ])?(?=\\[dt]?frac|[¼-¾⅐-⅞])|[ ](?=[0-9]{{1,2}}[/⁄])))?
    (?P<fraction>
        \\[dt]?frac(?:\{{[{MINUS}]?{_DIGITS}\}}\{{[{MINUS}]?{_DIGITS}\}}|[0-9]{{2}})
        | {_DIGITS}[/⁄]{_DIGITS}(?![.,]?[0-9]|[e^/])
        | [¼-¾⅐-⅞]
    ){_NOT_WORKED_OUT}
    | (?P<power>{_POWER})
    | (?P<mantissa>{_DIGITS}(?:\.[0-9]++)?|(?<![\w.])\.[0-9]++)
      (?: \.?\\overline\{{(?P<repeating>[0-9]{{1,20}})\}}
        | [eE](?P<exponent>{_SIGNED})
        | [ ]?(?:[×x*·⋅]|\\times|\\cdot)[ ]?(?P<scale>{_POWER})
      )?
)"""
NON_FINITE = r"(?P<non_finite>(?i:(?<![a-z])(?:nan|inf(?:inity)?)|\\infty)(?![A-Za-z])|∞)"
# What follows the stem of an indexed name: `3`, `_3`, `_{3}`, `₃`, `[3]` or `<sub>3</sub>`.
INDEX = (
    r"(?:\}?\\?_\{[0-9]{1,9}\}|\}?\\?_[0-9]{1,9}|[0-9]{1,9}|[₀-₉]{1,9}"
    r"|\[[0-9]{1,9}\]|<sub>[0-9]{1,9}</sub>)(?![0-9])"
)
STEP_LABEL = r"(?<![A-Za-z])(?i:step)(?:\"[ ]?:)?[ _]?\#?[0-9]{1,9}(?![0-9]|\.[0-9])"
LIST_MARKER = r"(?m:^)[ \t>*\#]{0,12}\(?[0-9]{1,4}[.)](?=\**[ \t]+[^\s=])"
# In `5 + 4 = 2 (mod 7)` the 7 says how to count, and is no result.
MODULUS = r"(?:\\[pb]?|(?<![A-Za-z]))mod(?:ulo)?(?:[ {}~]|\\[ ,;]){0,6}[0-9]+"

_NAMES = rf"""{STEP_LABEL} | {LIST_MARKER} | {MODULUS}
    | (?<![A-Za-z0-9'’])[A-Wa-wYZyz]{INDEX}
    | (?<=[A-Za-z}}])[_^]\{{?[0-9]+
    | (?<=[A-Za-z])(?<![0-9 ]x)(?<!\\times)(?<!\\div)(?<!\\cdot)(?<!\\approx)[0-9]+"""
_SIGN = rf"(?P<sign>(?<![\w)\]}}%{MINUS}])(?<![0-9)][ ])[{MINUS}](?:\\?[$€£])?)?"
_NUMBER = re.compile(rf"{_NAMES} | (?P<number>{_SIGN}(?:{UNSIGNED}|{NON_FINITE}))", re.X)
_PLAIN = str.maketrans(f"{MINUS_SIGNS}⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-" * len(MINUS_SIGNS) + "-+0123456789")
_SEPARATORS = re.compile(f"{_SEPARATOR}| ")
_INTEGER = re.compile(r"-?[0-9]+")
_UNITS = re.compile(
    r"\\?[$€£%]|\\[()]|°|\^\{?\\circ\}?"
    r"|(?<=[0-9}])(?:\\?[ ,])?\\(?:text|mbox)\{[A-Za-z ]+\}(?:\^[23])?$"
)
# In a cell, unlike in prose, nothing else can be meant by 1 250 or 1'250.
_SPACED_GROUPS = re.compile(r"[1-9][0-9]{0,2}(['’\s])[0-9]{3}(?:\1[0-9]{3})*(?:\.[0-9]+)?")
_WHOLE = re.compile(rf"(?:(?P<sign>[{MINUS}])|\+)?[ ]?(?P<rest>.+?)\.?")
_UNSIGNED = re.compile(rf"{UNSIGNED}|{NON_FINITE}", re.X)
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SPELLED = re.compile(
    rf"\b(?:(?:{_TENS.replace(' ', '|')})[- ](?:{'|'.join(_SMALL.split()[1:10])})"
    rf"|{'|'.join(_WORDS)})"
    r"\b(?![- ](?:hundred|thousand|[mb]illion|half|thirds?|quarters?|\w+ths?)\b)",
    re.I | re.A,
)


class Literal(NamedTuple):
    """A number, written as `text[start:end]`."""

    value: Number
    start: int
    end: int


def find_numbers(text: str, start: int = 0, end: int | None = None) -> list[Literal]:
    """The numbers in `text[start:end]`. Names, step labels, list markers and moduli are none.

    >>> [n.value for n in find_numbers("Step 2: S4 = 1,200 - 1500 = -3 × 10^2")]
    [1200, 1500, -300.0]
    """
    return [
        Literal(-unsigned_value(match) if match["sign"] else unsigned_value(match), *match.span())
        for match in _NUMBER.finditer(text, start, len(text) if end is None else end)
        if match["number"]
    ]


def spelled_numbers(text: str) -> list[Literal]:
    """The whole numbers below a hundred that the text has in words."""
    return [
        Literal(sum(_WORDS[word] for word in re.split("[- ]", match[0].lower())), *match.span())
        for match in _SPELLED.finditer(text)
    ]


def whole_number(text: str) -> Number | None:
    r"""The finite number that all of `text` is, with any currency, percent or degree sign.

    >>> [whole_number(cell) for cell in (r"\$6.50", "-1,250", r"\frac{5}{8}", "4x", "1,5")]
    [6.5, -1250, 0.625, None, None]
    """
    signed = len(text) <= MAX_DIGITS and _WHOLE.fullmatch(_UNITS.sub("", text.strip()).strip())
    if not signed:
        return None
    digits = signed["rest"].replace(" / ", "/")
    if grouped := _SPACED_GROUPS.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    match = _UNSIGNED.fullmatch(digits)
    if match is None or not is_finite(value := unsigned_value(match)):
        return None
    return -value if signed["sign"] else value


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
    written = unicodedata.normalize("NFKC", written) if len(written) == 1 else written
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
