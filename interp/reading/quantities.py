"""The numbers that a stretch of text gives as results, and which of them it is about."""

import re
from functools import lru_cache
from itertools import pairwise

from interp.reading.answers import same_answer
from interp.reading.asked import Asked
from interp.reading.formulas import formulas
from interp.reading.numbers import EQUALS_SIGN, INDEX, MINUS, Literal, find_numbers, spelled_numbers
from interp.reading.phrases import in_full, joined_numbers
from interp.reading.response import Stated
from interp.reading.values import Number, apply

# How far back the latest calculation is looked for.
_NEAR = 400

EQUALS = re.compile(EQUALS_SIGN)
_OPERATOR = re.compile(rf"[\s()]*+(?:[{MINUS}+*/×÷^x]|\\times|\\cdot|\\div|\}}\{{)[\s($\\]*")
_SYMBOLIC = re.compile(rf"[\s)]*[{MINUS}+*/×÷]\s*(?:[A-Za-z]{INDEX}|$)")
_AFTER_NAME = re.compile(rf"\b[A-Za-z]{INDEX}\s*[{MINUS}+*/×÷]\s*$")
_SPACED_MINUS = re.compile(rf"[\s$]*([{MINUS}]) ")
_REMARK = re.compile(r"(?<=[\w*$]) \([^()]*+\)[ .*]*$|,? (?:since|because)\b")
_OR = re.compile(r"( [a-z]+)?[ *$]*(?:\\text\{ ?)?\bor\b(?: maybe| possibly| perhaps)?[ *$}\\]*")

_BETWEEN = re.compile(r"\bbetween [*$\\]*\Z")
_DENIED = re.compile(r"(?:\bnot|n['’]t) [*$\\]*\Z")

_DRESS = r"(?: (?:about|approximately|roughly|exactly|only|just|us|her|him|them))*[ \\(*$€£]*\Z"
_YIELDS = re.compile(
    r"\b(?:giv(?:es|ing)|leav(?:es|ing)|yield(?:s|ing)|(?:to|we) get|equals|equal to|totals"
    r"|totall?ing|result(?:s|ing) in|(?:comes|amounts|rounds(?: up| down)?) to|that makes|a total)"
    rf"(?:(?: [a-z]+){{0,3}}? (?:of|with))?{_DRESS}"
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|for|over|after|on|at|per|by|from|to|among|each|every|the|all|those|these|his|her"
    rf"|their|than|of|with|into|within|during|plus|minus|times|counting|including){_DRESS}",
    re.I,
)
_AFTER_VERB = re.compile(rf"[a-z](?<!ing)(?<!\band)(?<!\bbut) ?{_DRESS}")
_ARRIVES = re.compile(
    rf"\b(?:bring(?:s|ing)|rais(?:es|ing)|tak(?:es|ing))(?: [\w']+){{1,3}} to{_DRESS}"
)
_PREDICATE = re.compile(r"[*$]*(?: [a-z]+)? (?:is|are|remains?|will)\b")
_CONSEQUENCE = re.compile(r".*(?:,|\band) (?:so|therefore|thus|hence)\b")
_PREMISE = re.compile(
    r"[\W_]*(?:(?:so|thus|therefore|hence),? )?(?:because|since|as|after|if|when|given|with|at)\b"
    r".*?,(?= )",
    re.I,
)
_RESTATEMENT = re.compile(r",? or\b| \((?![^()]*\)[^.]*[0-9])|, which\b(?! rounds)|, i\.e\.")
_ASKED_UNIT = re.compile(r"\bhow many (?:more |total |fewer )?([a-z]+?)(?:e?s)?\b", re.I)


def results(asked: Asked, text: str, start: int, end: int, enclosed: bool = False) -> list[Stated]:
    """The numbers and formulas that are not operands. After an equals sign, those of the last one.

    A closing remark, such as `(9 × 2)` or `because ...`, counts only if nothing else has a number.
    """
    remark = _REMARK.search(text, start, end)
    before = remark and _results(asked, text, start, remark.start(), enclosed)
    return before or _results(asked, text, start, end, enclosed)


def _results(asked: Asked, text: str, start: int, end: int, enclosed: bool) -> list[Stated]:
    start = max((match.end() for match in EQUALS.finditer(text, start, end)), default=start)
    numbers = _plain_results(text, start, end)
    # Two integers with a slash between them are one number, though they look like a formula.
    whole = {(number.start, number.end) for number in numbers}
    spans = [span for span in formulas(text, start, end, enclosed=enclosed) if span not in whole]
    covered = {index for span in spans for index in range(*span)}
    plain = [Stated(*number) for number in numbers if number.start not in covered]
    if asked.procedure:
        return plain
    plain = [n for n in plain if not _DENIED.search(text, max(0, n.start - 10), n.start)]
    stated = [in_full(asked, text, number) for number in plain]
    # "7 to the power of 2" has taken in its 2.
    stated = stated[:1] + [one for before, one in pairwise(stated) if before.end < one.end]
    stated += [Stated(text[begin:stop], begin, stop) for begin, stop in spans]
    return sorted(stated, key=lambda one: one.start)


def _plain_results(text: str, start: int, end: int) -> list[Literal]:
    numbers = joined_numbers(text, start, end)
    if len(numbers) == 2 and all(isinstance(number.value, int) for number in numbers):
        top, bottom = numbers
        if text[top.end : bottom.start].strip() == "/":
            return [Literal(apply("/", top.value, bottom.value), top.start, bottom.end)]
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


def rivals(text: str, numbers: list[Stated]) -> bool:
    """Whether the first two numbers are rivals, as in `42 or 13`, and not as in `0.5 or 50%`."""
    if len(numbers) < 2:
        return False
    (a, start, after), (b, before, end) = numbers[:2]
    if not (gap := _OR.fullmatch(text, after, before)):
        ranges = len(numbers) == 2 and text[after:before].strip(" *$\\") == "and"
        return ranges and bool(_BETWEEN.search(text, max(0, start - 16), start))
    other_unit = text.startswith(("%", "\\%"), end) or not text.startswith(gap[1] or "", end)
    return not other_unit and not same_answer(a, b, tolerance=0, relative=0.01)


def likeliest(asked: Asked, text: str, start: int, numbers: list[Stated]) -> Stated:
    """Which of its numbers the sentence that begins at `start` is about."""
    if len(numbers) == 1:
        return numbers[0]
    given = given_numbers(asked)
    calculated = latest_result(text, numbers[0].start)
    unit = _asked_unit(asked)
    last = numbers[-1]
    premise = _CONSEQUENCE.match(text, start, last.start) or _PREMISE.match(text, start, last.start)
    restated = _RESTATEMENT.search(text, numbers[0].end, last.start)
    main = range(premise.end() if premise else start, restated.start() if restated else last.end)

    def before(number: Stated) -> str:
        return text[max(start, number.start - 48) : number.start]

    # "... plus 90, which equals 250" is a result, and "135 minutes, which equals 2 hours" is none.
    yielded = [
        number
        for place, number in enumerate(numbers)
        if _YIELDS.search(before(number)) and (place > 1 or number.start in main)
    ]

    # A sentence that claims something new has gone on from the latest calculation.
    earlier = {n.value for n in find_numbers(text, max(0, last.start - _NEAR), numbers[0].start)}

    def is_claim(number: Stated) -> bool:
        lead = before(number)
        if number.value in earlier or number.value in given:
            return False
        if _ARRIVES.search(lead):
            return True
        opens = number is numbers[0] and _PREDICATE.match(text, number.end)
        return bool(opens or _AFTER_VERB.search(lead)) and not _CIRCUMSTANCE.search(lead)

    # "She makes $18 and needs 2 bags" only restates 18, unless it does so in passing.
    restates = any(n.value == calculated and not _CIRCUMSTANCE.search(before(n)) for n in numbers)

    def rank(number: Stated) -> tuple[bool, ...]:
        central, new = not _CIRCUMSTANCE.search(before(number)), number.value not in given
        counted = bool(unit and unit.match(text, number.end))
        superseded = number.value == calculated and number.start < main.start
        return (
            before(number).rstrip("$\\").endswith("**"),
            [number] == yielded[-1:],
            counted and (central or (new and number is last)) and not superseded,
            number.start in main,
            is_claim(number) and (number is last or not restates),
            number.value == calculated and central,
            new,
            number.value == calculated,
        )

    return max(reversed(numbers), key=rank)


def latest_result(text: str, end: int) -> Number | None:
    """The number after the last equals sign that is shortly before `end`."""
    signs = list(EQUALS.finditer(text, max(0, end - _NEAR), end))
    numbers = find_numbers(text, signs[-1].end(), end) if signs else []
    return numbers[0].value if numbers else None


@lru_cache(maxsize=64)
def given_numbers(asked: Asked) -> frozenset[Number]:
    """The numbers in a question, in digits or in words."""
    question = "" if asked.procedure else asked.question
    return frozenset(n.value for n in (*find_numbers(question), *spelled_numbers(question)))


@lru_cache(maxsize=64)
def _asked_unit(asked: Asked) -> re.Pattern[str] | None:
    """What follows a number of the things that the question counts."""
    units = _ASKED_UNIT.findall(asked.question)
    return re.compile(rf"[*\\)$]* (?:more )?{units[-1]}", re.I) if units else None
