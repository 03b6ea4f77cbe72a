"""What a short stretch of text states, once something has announced it as the answer."""

import re
from typing import Literal

from interp.reading import options, quantities
from interp.reading.asked import Asked
from interp.reading.formulas import has_words, math_spans
from interp.reading.free_text import stated_text
from interp.reading.numbers import spelled_numbers, whole_number
from interp.reading.response import Stated
from interp.reading.sentences import trim

#: What holds the stretch: a sentence, a box, or a tag or JSON field.
Holder = Literal["sentence", "box", "tag"]

_LONE_WORD = re.compile(r"[\s*(\[]*+([A-Za-z]+)[\s*)\].]*")
_LONE_CAPITAL = re.compile(r"(?:\\text[a-z]*|[Oo]ption|[\W_])*+[A-Z](?:[.):] .*|[\W_]*)")
_WORD = re.compile(r"(?<![\\a-z])[a-z]{2}", re.I)
_MARKUP = re.compile(r"(?:\\text[a-z]*|[\W_])*+")
_APPROXIMATION = re.compile(r"≈|\\approx")
_CANNOT_SAY = re.compile(
    r"\b(?:can(?:not|['’]t| not)|unable to|impossible to|not possible to|do(?: not|n['’]t)"
    r"|no way (?:to|of))"
    r" (?:be )?(?:determin|answer|say|tell|know|solv|calculat|comput|decide|f[io]u?nd"
    r"|(?:give|provide) (?:an|a \w+|the) answer|choose(?:[.!]| between))"
    r"|\b(?:not enough|not sufficient|insufficient) (?:info|data)",
    re.I,
)
# These decline only where no value comes with them: "the unknown total is 42" gives one.
_NOTHING = re.compile(
    r"\b(?:insufficient|un(?:known|clear|certain|sure|defined|answerable)|[ui]ndetermin|ambiguous"
    r"|no (?:solution|answer)|none of|n/a\b)",
    re.I,
)
_ONLY_MATHEMATICS = re.compile(r"[*\s]*(\S.*?[-+/^=].*?)[*.\s]*")


def stated_value(
    asked: Asked, text: str, start: int, end: int, holder: Holder = "sentence"
) -> Stated | None:
    """The answer in `text[start:end]`, if it has one and does not decline to give one."""
    if asked.kind == "text":
        return stated_text(text, start, end, enclosed=holder != "sentence")
    if asked.kind == "number":
        value = _number(asked, text, start, end, holder)
    elif asked.kind == "symbolic":
        value = _formula(asked, text, start, end, holder)
    elif (lone := _LONE_WORD.fullmatch(text, start, end)) and lone[1].upper() in asked.labels:
        value = Stated(lone[1].upper(), *lone.span(1))
    else:
        value = next(iter(options.mentions(asked, text, start, end, holder == "box")), None)
    return None if value is None or cannot_say(text, start, value.start) else value


def cannot_say(text: str, start: int, end: int) -> bool:
    """Whether a stretch says in so many words that there is no telling."""
    return bool(_CANNOT_SAY.search(text, start, end))


def declines(asked: Asked, text: str, start: int, end: int) -> bool:
    """Whether a stretch with no answer says so: `unknown`, `A or B`, or a letter of no option."""
    outside = asked.kind == "choice" and _LONE_CAPITAL.fullmatch(text, start, end)
    said = outside or cannot_say(text, start, end) or _NOTHING.search(text, start, end)
    return bool(said) or hedges(asked, text, start, end)


def hedges(asked: Asked, text: str, start: int, end: int) -> bool:
    """Whether a stretch offers several answers, as `A or B` does."""
    if asked.labels:
        return options.offers_several(asked, text, start, end)
    return quantities.rivals(text, quantities.results(asked, text, start, end))


def _number(asked: Asked, text: str, start: int, end: int, holder: Holder) -> Stated | None:
    numbers = quantities.results(asked, text, start, end, enclosed=holder != "sentence")
    if not numbers:
        return _in_words(asked, text, start, end)
    if not asked.procedure and quantities.rivals(text, numbers):
        return None
    first = numbers[0]
    introduced = _WORD.search(text, start, first.start)
    worded = introduced and _WORD.search(text, first.end, end)
    if worded and asked.procedure and not quantities.EQUALS.search(text, start, end):
        return None  # "stopped after 3 steps"
    if len(numbers) == 1 or introduced:
        return quantities.likeliest(asked, text, start, numbers)
    # "Answer: 3 loaves cost $4 more" opens with a number from the question.
    subject = text.startswith(" ", first.end) and first.value in quantities.given_numbers(asked)
    calculated = quantities.latest_result(text, first.start) if subject else None
    return next((number for number in numbers if number.value == calculated), first)


def _in_words(asked: Asked, text: str, start: int, end: int) -> Stated | None:
    """A spelled number that opens the stretch, with at most its unit after it."""
    for value, begin, stop in spelled_numbers(text[start:end])[:1]:
        words_after = len(re.findall(r"\w+", text[start + stop : end]))
        if _MARKUP.fullmatch(text, start, start + begin) and words_after <= (not asked.procedure):
            return Stated(value, start + begin, start + stop)
    return None


def _formula(asked: Asked, text: str, start: int, end: int, holder: Holder) -> Stated | None:
    """All that a box, a tag or the first delimiters hold. In plain prose, as for a number."""
    delimited = [] if holder == "box" else math_spans(text, start, end)
    if len(delimited) == 1 and _MARKUP.fullmatch(text, start, delimited[0][0]):
        start, end = delimited[0]
    elif holder == "sentence" or has_words(text, start, end):
        if value := _number(asked, text, start, end, holder):
            return value
        if holder == "sentence":
            bare = _LONE_WORD.fullmatch(text, start, end) or (
                not has_words(text, start, end)
                and _ONLY_MATHEMATICS.fullmatch(text, start, min(end, start + 200))
            )
            return Stated(bare[1], *bare.span(1)) if bare else None
    rounded = _APPROXIMATION.search(text, start + 1, end)
    start, end = trim(text, start, rounded.start() if rounded else end)
    if start == end:
        return None
    number = whole_number(text[start:end])
    return Stated(text[start:end] if number is None else number, start, end)
