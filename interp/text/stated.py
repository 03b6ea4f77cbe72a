"""The number, label or option that a short stretch of text states."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from interp.text.asked import Asked
from interp.text.numbers import MINUS, Literal, find_numbers
from interp.text.values import Number, apply

# How far back the latest calculation is looked for.
_NEAR = 400

_EQUALS = re.compile(r"[=≈]|\\approx")
_OPERATOR = re.compile(rf"[\s()]*+(?:[{MINUS}+*/×÷^x]|\\times|\\cdot|\\div|\}}\{{)[\s($\\]*")
_SYMBOLIC = re.compile(rf"[\s)]*[{MINUS}+*/×÷]\s*(?:[Ss]_?\{{?[0-9]|$)")
_AFTER_NAME = re.compile(rf"[Ss]_?\{{?[0-9]+\}}?\s*[{MINUS}+*/×÷]\s*$")
_SPACED_MINUS = re.compile(rf"[\s$]*([{MINUS}]) ")
_REMARK = re.compile(r"(?<=[\w*$]) \([^()]*+\)[ .*]*$|,? (?:since|because)\b")
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_SPELLED += " fifteen sixteen seventeen eighteen nineteen twenty"
_LONE_WORD = re.compile(r"[\s*(\[]*+([A-Za-z]+)[\s*)\].]*")
_ALTERNATIVE = re.compile(r"[*)\"']*(?:,? or |, | ?[/|] ?)[*(\"']*")
_WORD = re.compile(r"(?<![\\a-z])[a-z]{2}", re.I)
_NEGATION = re.compile(
    r"(?:\bnot|n't|\bnor|\bneither|\bthan|\binstead of|\brules? out|\bruling out|\bexclud\w+"
    r"|\beliminat\w+|\bunlike|\bnon-)\s*(?:(?:an?|the|be|option|choice|very|really) )*[*(\"' ]*$",
    re.I,
)
_REJECTED = re.compile(
    r"[*)\"']* (?:is|are|seems|can be) (?:not|incorrect|wrong|unlikely|less|ruled|excluded)", re.I
)
_OPTION_LINE = re.compile(r"^\(?([A-Z])[.):] +(.+?)[.\s]*$", re.M)
# The article, as in "A fever", and names such as "vitamin D" or "B cells" are not options.
_LETTER = (
    r"(?<![\w'’°/-])(?<!(?i:vitamin) )(?<!(?i:hepatitis) )(?<!(?i:group) )(?<!(?i:type) )"
    r"(?<!(?i:protein) )(?![AI] (?!(?:is|and|or|because|since|as|seems|would|fits)\b)[a-z0-9])"
    r"(?:{})(?![\w'’/-]|\. (?:coli|diff|aureus)| cells?\b)"
)


class Stated(NamedTuple):
    """A value, written as `text[start:end]`."""

    value: Number | str
    start: int
    end: int


def stated_value(asked: Asked, text: str, start: int, end: int) -> Stated | None:
    """The answer in `text[start:end]`, where one has been announced."""
    lone = _LONE_WORD.fullmatch(text, start, end)
    if asked.kind == "number":
        if lone and lone[1].lower() in _SPELLED.split():
            return Stated(_SPELLED.split().index(lone[1].lower()), *lone.span(1))
        numbers = results(text, start, end)
        if not numbers:
            return None
        first = numbers[0]
        worded = _WORD.search(text, start, first.start) and _WORD.search(text, first.end, end)
        if worded and asked.procedure and not _EQUALS.search(text, start, end):
            return None  # "cannot be found after 3 steps"
        if len(numbers) == 1 or _WORD.search(text, start, first.start):
            return Stated(*likeliest(asked, text, numbers))
        # "Answer: 3 loaves cost $4 more" opens with a number from the question.
        subject = text.startswith(" ", first.end) and first.value in _given_numbers(asked)
        calculated = _latest_result(text, first.start) if subject else None
        return Stated(*next((n for n in numbers if n.value == calculated), first))
    if lone and lone[1].upper() in asked.labels:
        return Stated(lone[1].upper(), *lone.span(1))
    return next(iter(mentions(asked, text, start, end)), None)


def results(text: str, start: int, end: int) -> list[Literal]:
    """The numbers that are not operands. After an equals sign, only those of the last one.

    A closing remark, such as `(9 × 2)` or `because ...`, counts only if nothing else has a number.
    """
    remark = _REMARK.search(text, start, end)
    return (remark and _results(text, start, remark.start())) or _results(text, start, end)


def _results(text: str, start: int, end: int) -> list[Literal]:
    start = max((match.end() for match in _EQUALS.finditer(text, start, end)), default=start)
    numbers = find_numbers(text, start, end)
    if len(numbers) == 2 and (fraction := _spaced_fraction(text, *numbers)):
        return [fraction]
    if len(numbers) == 1 and (minus := _SPACED_MINUS.fullmatch(text, start, numbers[0].start)):
        return [Literal(-numbers[0].value, minus.start(1), numbers[0].end)]
    operands = set()
    for index, number in enumerate(numbers):
        if index and text[numbers[index - 1].end : number.start] == ":":
            operands.add(index)  # the minutes of a time
        elif index and _OPERATOR.fullmatch(text, numbers[index - 1].end, number.start):
            operands |= {index - 1, index}
        elif _SYMBOLIC.match(text, number.end, end) or _AFTER_NAME.search(
            text, max(start, number.start - 16), number.start
        ):
            operands.add(index)
    return [number for index, number in enumerate(numbers) if index not in operands]


def _spaced_fraction(text: str, top: Literal, bottom: Literal) -> Literal | None:
    whole = isinstance(top.value, int) and isinstance(bottom.value, int)
    if whole and text[top.end : bottom.start].strip() == "/":
        return Literal(apply("/", top.value, bottom.value), top.start, bottom.end)
    return None


def likeliest(asked: Asked, text: str, numbers: list[Literal]) -> Literal:
    """Which of a sentence's numbers it is about.

    In order: one in bold, the result of the latest calculation, one that the question did not give,
    the last one.
    """
    if len(numbers) == 1:
        return numbers[0]
    given = _given_numbers(asked)
    calculated = _latest_result(text, numbers[0].start)

    def rank(number: Literal) -> tuple[bool, ...]:
        bold = text[max(0, number.start - 4) : number.start].rstrip("$\\").endswith("**")
        return bold, number.value == calculated, number.value not in given

    return max(reversed(numbers), key=rank)


def _latest_result(text: str, end: int) -> Number | None:
    signs = list(_EQUALS.finditer(text, max(0, end - _NEAR), end))
    numbers = find_numbers(text, signs[-1].end(), end) if signs else []
    return numbers[0].value if numbers else None


def _given_numbers(asked: Asked) -> set[Number]:
    return set() if asked.procedure else {number.value for number in find_numbers(asked.question)}


def mentions(asked: Asked, text: str, start: int, end: int) -> list[Stated]:
    """The labels or options that `text[start:end]` names and does not reject."""
    options = asked.question if asked.kind == "choice" else None
    pattern, values = _names(asked.labels, options)
    found = [
        Stated(values[match.lastindex - 1], *match.span())
        for match in pattern.finditer(text, start, end)
        if match.lastindex
        and not _NEGATION.search(text, max(start, match.start() - 32), match.start())
        and not _REJECTED.match(text, match.end(), end)
    ]
    letters = [one for one in found if options and text[one.start : one.end] == one.value]
    named = letters or found
    # "positive or negative" and "A, B, C or D" only list what could be said.
    listed = {
        one
        for a, b in pairwise(named)
        if a.value != b.value and _ALTERNATIVE.fullmatch(text, a.end, b.start)
        for one in (a, b)
    }
    return [one for one in named if one not in listed]


def bare_mention(asked: Asked, text: str, start: int, end: int) -> str | None:
    """The label or option that `text[start:end]` names with no other word, as in a list."""
    options = asked.question if asked.kind == "choice" else None
    pattern, values = _names(asked.labels, options)
    match = pattern.search(text, start, end)
    if match and match.lastindex and not _WORD.search(pattern.sub("", text[start:end])):
        return values[match.lastindex - 1]
    return None


@lru_cache(maxsize=64)
def _names(labels: tuple[str, ...], question: str | None) -> tuple[re.Pattern[str], list[str]]:
    """A pattern with one group for each way to name an answer, and the answer of each group."""
    if question is None:
        names = {label: label for label in labels}
    else:
        names = {name: key for key, name in _OPTION_LINE.findall(question) if key in labels}
    ordered = sorted(names, key=len, reverse=True)
    groups = [rf"(?<![^\W_])(?i:{_loosely(name)})(?![^\W_])" for name in ordered]
    letters = labels if question is not None else ()
    groups += [_LETTER.format(re.escape(letter)) for letter in letters]
    pattern = re.compile("|".join(f"({group})" for group in groups))
    return pattern, [*(names[name] for name in ordered), *letters]


def _loosely(name: str) -> str:
    """`Sci/Tech` also matches `Sci / Tech` and `sci-tech`."""
    return "[ /_-]{1,3}".join(map(re.escape, re.split(r"(?<=\w)[ /_-](?=\w)", name)))
