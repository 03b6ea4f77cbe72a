"""Answers that are text: a word, a list of words, brackets or a Python literal."""

import ast
import re
import warnings
from itertools import islice

from interp.reading.numbers import whole_number
from interp.reading.response import Stated
from interp.reading.sentences import CONTROL_TAG, sentences, trim

_LONGEST_LITERAL = 10_000
_TRIED_ENDS = 20
_NO_LITERAL = object()

_OPENING = re.compile(
    r"(?:```[a-z]*\n|\\(?:boxed|text[a-z]*|mathrm)\{|\\\(|\*\*|[\s`$])*+"
    r"(?:assert \w+\(.*?\) == |[A-Za-z]\w{0,20} = )?"
)
_STRING = re.compile(r"""b?(['"])(?:\\.|(?!\1)[^\\\n])*+\1(?![\w'"]|,? ?['"])""")
_CLOSING = re.compile(rf"\*\*|`|\\\)|\$(?![0-9])|{CONTROL_TAG}")
_LITERAL_END = re.compile(r"[\])}](?=[.,*`]| [a-z]|\Z)")
_REMARK = re.compile(r",? (?:since|because)\b|, (?:as|which)\b|(?<=\w) \([a-z][^()]*\)\.?\Z")
_SET_APART = re.compile(r"\*\*([^*\n]*[^*\n:])\*\*(?!:)|`([^`\n]+)`")
_LEAD_IN = re.compile(r".*(?:\b(?:is|are|be|contains|holds|has|returns)\b:?|:| =)(?= )")
_CLAIM = re.compile(r"(?!The |It |That |This )((?:[\w'-]+ ){1,4}?)(?:is|was) (the \w+ [^.]+)\.?")
_BRACKETS = re.compile(r"[\[\](){}<>\s]+")


def stated_text(text: str, start: int, end: int, enclosed: bool) -> Stated | None:
    """The text that `text[start:end]` gives, without its markup and any remark after it."""
    opening = _OPENING.match(text, start, end)
    assert opening is not None
    start = opening.end()
    if not enclosed and (line_end := text.find("\n", start, end)) >= 0:
        end = line_end
    if string := _STRING.match(text, start, end):
        return Stated(string[0], *string.span())
    for bracket in islice(_LITERAL_END.finditer(text, start, end), _TRIED_ENDS):
        written = text[start : bracket.end()]
        if literal(written) is not _NO_LITERAL:
            return Stated(written, start, bracket.end())
    for closing in (_CLOSING, _REMARK) if literal(text[start:end]) is _NO_LITERAL else ():
        if closer := closing.search(text, start, end):
            end = closer.start()
    if not enclosed and text[start : start + 1].isalnum():
        end = next(sentences(text, start, end), (start, end))[1]
    value = text[start:end].rstrip().removesuffix(".")
    for _ in range(opening[0].count("{")):
        value = value.removesuffix("}")
    start, end = trim(text, start, start + len(value))
    return Stated(text[start:end], start, end) if start < end else None


def concluding_text(text: str, start: int, question: str) -> Stated | None:
    """What the last line sets apart, else what follows its last verb or colon, else all of it.

    In `Lima is the capital of Peru`, what follows only repeats the question, so the subject counts.
    """
    end = len(text.rstrip().removesuffix("```").rstrip())
    start = max(start, text.rfind("\n", 0, end) + 1, end - _LONGEST_LITERAL)
    if start >= end:
        return None
    if apart := list(_SET_APART.finditer(text, start, end)):
        return stated_text(text, *apart[-1].span(), enclosed=True)
    quoted = text.startswith(tuple("'\"[{("), start)
    lead_in = None if quoted else _LEAD_IN.match(text, start, end)
    if (claim := _CLAIM.fullmatch(text, start, end)) and claim[2].lower() in question.lower():
        return stated_text(text, *claim.span(1), enclosed=False)
    return stated_text(text, lead_in.end() if lead_in else start, end, enclosed=False)


def same_text(answer: str, reference: str) -> bool:
    """Whether two texts are the same answer.

    Python literals are compared by value, so case and spaces inside a string count. Between words,
    commas, spacing and an opening `the` do not, nor does case unless the reference mixes it.

    >>> same_text('"AB"', "'AB'"), same_text("'ab'", "'AB'"), same_text("Ant, bee", "ant bee")
    (True, False, True)
    """
    if _BRACKETS.fullmatch(answer) or _BRACKETS.fullmatch(reference):
        return "".join(answer.split()) == "".join(reference.split())
    given, wanted = literal(answer), literal(reference)
    if isinstance(wanted, str):
        return wanted == (answer if given is _NO_LITERAL else given)
    if (number := whole_number(reference)) is not None:
        return number == whole_number(answer)
    if given is not _NO_LITERAL and wanted is not _NO_LITERAL:
        return type(given) is type(wanted) and given == wanted
    if isinstance(given, list):
        answer = " ".join(map(str, given))
    given_words, wanted_words = _words(answer), _words(reference)
    # A reference such as `aBcD` is about its letters' case. `Paris` and `ant bee` are not.
    if all(word[1:].islower() or word.isupper() or not word[1:].isalpha() for word in wanted_words):
        return [word.casefold() for word in given_words] == [w.casefold() for w in wanted_words]
    return given_words == wanted_words


def literal(text: str) -> object:
    """The value of a Python literal. It is parsed, and never run."""
    if len(text) > _LONGEST_LITERAL:
        return _NO_LITERAL
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as '\d'
            return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _NO_LITERAL


def _words(text: str) -> list[str]:
    words = re.findall(r"\w+|[^\w\s,]", text.strip().removesuffix(".").strip("'\""))
    return words[1:] if words[1:] and words[0].lower() == "the" else words
