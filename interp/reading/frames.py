"""Answers that something announces: a JSON field, a tag, a box or a phrase."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from interp.reading.asked import Asked
from interp.reading.quantities import given_numbers
from interp.reading.response import Answer, Stated
from interp.reading.sentences import CONTROL_TAG, sentences, trim
from interp.reading.stated import declines, stated_value


class NonAnswer(NamedTuple):
    """An announcement, ending at `end`, of something that is no answer.

    It is `final` if it declines to answer and no calculation comes after it.
    """

    end: int
    final: bool


Found = Answer | NonAnswer
#: Finds what a text announces, from an offset on.
Finder = Callable[[Asked, str, int], Iterator[Found]]

# The longest stretch that is searched for the value after a box or a phrase.
_REACH = 5000

_FIELD = re.compile(r"""(?<![\\\w])(["'])(?:final[_ ]?)?answer\1 ?: ?""", re.I)
_OBJECT = re.compile(r"\s*+(?:```[a-z]*\s*+)?\{\s*[\"']")
_JSON_TOKEN = re.compile(r""""(?:\\.|[^"\\])*+"?|[\[\]{}]""")
# Under these names a long value is the working.
_RESULT = re.compile(
    r""""(?:final[_ ]?)?(?:result|output|solution|prediction|choice|option|label)" ?: ?"""
    r"""(?=\s*(?:"[^"]{1,40}"|[-0-9]))""",
    re.I,
)
_FIELD_VALUE = re.compile(
    r"""\s*(?:"((?:\\.|[^"\\])*+)"|'([^'\n]*)'"""
    r"""|(\{[^{}]*\}|\[.*?\](?=\s*[,}]\s*(?:["'`]|\Z))|[^,}\n]+))"""
)
_OPENS_TAG = r"<\s?answer\s?>|(?-i:\[ANSWER\])"
_TAG = re.compile(_OPENS_TAG, re.I)
_TAG_END = re.compile(
    rf"(?P<closed><\s?/\s?answer\s?(?:>|\Z)|\[/ANSWER\])|{_OPENS_TAG}|{CONTROL_TAG}|\Z", re.I
)
_PLACEHOLDER = re.compile(r"answer|number|value|result|letter|label|\A[\W_]*\Z|\Aand\Z", re.I)
_NO_TEXT = re.compile(r"\.+|…|and|\[?(?:your |the |final )*answer(?: here)?\]?", re.I)
_BOX = re.compile(r"\\(?:boxed|fbox)\s?\{")
_BRACE = re.compile(r"\\(?:boxed|fbox)\s?\{|[{}]")
_VARIABLES = re.compile(r"[-+*/^(){} ]*+(?:\\[a-z]++[ {]*+)?(?:[A-Za-z]{1,2}\b[-+*/^(){} ]*+)++")
_CLOSING = re.compile(r"[*_$%)\]}\"'.`]{0,6}")

IS = r"(?:is|would be|should be|must be|will be|(?:seems|appears|has) to be)\b"
_DENIED = r"(?= can(?:not|'t| not) be\b)"
_BOLD = r"\*?\*?"
HASHES = re.compile(r"####(?=[ \t]*[^\s#]+(?: [a-z]+)?[ \t\r]*$)", re.M)
FINAL = re.compile(
    rf"{_BOLD}(?:\b(?:the|my|our) )?\bfinal answer\b{_BOLD}"
    rf"(?:[^.:\n]{{0,40}}? {IS}:?| ?[:=]|(?=\r?\n)|{_DENIED}){_BOLD}",
    re.I,
)
ANSWER = re.compile(
    rf"{_BOLD}(?:\b(?:the|my|our) )?(?P<graded>(?:correct|right|best) )?\banswer\b{_BOLD}"
    rf"(?:(?: to [^.:\n]{{1,40}}?| here| therefore| then)? {IS}:?"
    rf"|\"? ?[:=]|(?<=\*)(?=\r?\n)|{_DENIED}){_BOLD}",
    re.I,
)
A_COLON = re.compile(r"^A:(?=[ \t]*\S+[ \t\r]*$)", re.M)
VERDICT = re.compile(
    rf"{_BOLD}(?:\b(?:sentiment|label|category|topic|classification|class|diagnosis"
    rf"|(?:correct|right|best) (?:option|choice))\b{_BOLD}"
    rf"(?:[^.:,\n]{{0,40}}? {IS}:?|\"? ?:)|\bclassif(?:y|ied)\b[^.\n]{{0,30}}? as\b"
    rf"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b){_BOLD}",
    re.I,
)
# "Each right answer" and "wrong answer" are things in the question's story.
_SOME_ANSWER = re.compile(
    r"\b(?:(?:(?-i:a|(?<![^\n.] )A)|an|one|each|every|per|any) (?:[a-z]+ )?"
    r"|wrong |incorrect |blank |skipped |in)\Z",
    re.I,
)
# "The answer is correct" speaks of an answer that was given before.
_COMMENT = re.compile(
    r"\W*(?:\w+ly |indeed |also |still )?(?:correct|right|clear|helpful|reasonable|consistent|valid"
    r"|accurate|\w+ed|the same|as|in|an?|see|above)\b",
    re.I,
)
_NEGATIVE = re.compile(r"\b(?:no|not|without|missing|depends)\b|n['’]t\b", re.I)
_WORDS = re.compile(r"[A-Za-z] [A-Za-z]|[a-z]{3} ")
_CALCULATION = re.compile(r"= ?\$?-?[0-9]")


def field(asked: Asked, text: str, start: int) -> Iterator[Found]:
    """The last `"answer"` field of a JSON object. Earlier ones belong to its steps.

    A reply that is one object may have it under another name, such as `"result"`.
    """
    for opening in (list(_FIELD.finditer(text, start)) or _result_fields(text, start))[-1:]:
        given = _in_field(asked, text, opening)
        yield from (one for one in given if isinstance(one, Answer) or opening.re is _FIELD)


def _result_fields(text: str, start: int) -> list[re.Match[str]]:
    if not _OBJECT.match(text, start):
        return []
    fields: list[re.Match[str]] = []
    depth = 0
    for token in _JSON_TOKEN.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return [] if text[token.end() :].strip("` \r\n") else fields
        if depth == 1 and (opening := _RESULT.match(text, token.start())):
            fields.append(opening)
    return []


def tagged(asked: Asked, text: str, start: int) -> Iterator[Found]:
    """Values in `<answer>` tags. The closing tag may be missing, as after a stop string."""
    for opening in _TAG.finditer(text, start):
        yield from _in_tag(asked, text, opening)


def boxed(asked: Asked, text: str, start: int) -> Iterator[Found]:
    """Boxed values, but not the partial results that some models box, as in `= \\boxed{4}`."""
    boxes = [one for box in _BOX.finditer(text, start) for one in _in_box(asked, text, box)]
    for box in boxes:
        start = box.frame_start if isinstance(box, Answer) else 0
        if box is boxes[-1] or not text[max(0, start - 4) : start].rstrip().endswith("="):
            yield box


def announced_by(pattern: re.Pattern[str]) -> Finder:
    """The finder of what follows a phrase."""

    def find(asked: Asked, text: str, start: int) -> Iterator[Found]:
        phrases = list(pattern.finditer(text, start))
        limits = [*(phrase.start() for phrase in phrases[1:]), len(text)]
        last_calculation = max((c.start() for c in _CALCULATION.finditer(text)), default=-1)
        for phrase, limit in zip(phrases, limits, strict=False):
            near = max(0, phrase.start() - 24)
            if pattern is ANSWER and _SOME_ANSWER.search(text, near, phrase.start()):
                continue
            answer = _after(asked, text, *phrase.span(), limit)
            if answer is None:
                yield from _instead(asked, text, phrase, limit)
            elif answer.end > last_calculation or not _is_working(asked, phrase, answer, limit):
                yield answer

    return find


def cued(asked: Asked, text: str, cue_end: int) -> Answer | None:
    """The answer that follows the cue `text[:cue_end]`, whose last token may run on."""
    for pattern, read in (_TAG, _in_tag), (_BOX, _in_box), (_FIELD, _in_field):
        openings = [match for match in pattern.finditer(text) if match.start() < cue_end]
        for opening in openings[-1:]:
            ends_cue = opening.end() >= len(text[:cue_end].rstrip())
            again = _announced_again(asked, text, opening.end()) if ends_cue else None
            if again and asked.kind == "text":  # Any words would pass for a text.
                return again
            answer = next(read(asked, text, opening), None)
            if isinstance(answer, Answer) and answer.end > cue_end:
                return answer
            if ends_cue:
                return again
    # A formula's opening delimiter is part of the cue.
    start = len(text[:cue_end].rstrip("$\\([")) if asked.kind == "symbolic" else cue_end
    return _after(asked, text, 0, start, len(text))


def _announced_again(asked: Asked, text: str, start: int) -> Answer | None:
    """The answer of a model that meets a cue with a phrase of its own: `The answer is 40.`"""
    end = closing.start() if (closing := _TAG_END.search(text, start)) else len(text)
    first = next(sentences(text, start, end), None)
    phrase = first and (FINAL.search(text, *first) or ANSWER.search(text, *first))
    return _after(asked, text, *phrase.span(), end) if phrase else None


def framed(text: str, value: Stated, frame_start: int) -> Answer:
    """The value as an answer whose frame ends with the punctuation after it."""
    closing = _CLOSING.match(text, value.end)
    return Answer(*value, frame_start, closing.end() if closing else value.end)


def _in_field(asked: Asked, text: str, opening: re.Match[str]) -> Iterator[Found]:
    content = _FIELD_VALUE.match(text, opening.end(), opening.end() + _REACH)
    if content is None:
        return
    start, end = content.span(content.lastindex or 0)
    if value := stated_value(asked, text, start, end, "tag"):
        if content[1] and isinstance(value.value, str):
            value = value._replace(value=_unescaped(value.value))
        yield Answer(*value, opening.start(), max(value.end, content.end()))
    elif not _PLACEHOLDER.search(text[start:end]):
        yield NonAnswer(content.end(), final=True)


def _unescaped(written: str) -> str:
    try:
        # A model that writes `\frac` with one backslash does not mean a form feed.
        return written if re.search(r"(?<!\\)\\[a-z]{3}", written) else json.loads(f'"{written}"')
    except ValueError:
        return written


def _in_tag(asked: Asked, text: str, opening: re.Match[str]) -> Iterator[Found]:
    closing = _TAG_END.search(text, opening.end())
    assert closing is not None
    closed = closing["closed"]
    start, end = trim(text, opening.end(), closing.start())
    line_end = text.find("\n", start, end)
    if not closed or (line_end >= 0 and asked.kind not in ("text", "symbolic")):
        # Such a tag may be a mere mention, or hold the whole trace: the value has to come first.
        line = text[start : end if line_end < 0 else line_end]
        if asked.kind == "number" and not _starts_with_value(line, closed):
            return
        if asked.kind in ("text", "symbolic") and not closed and re.match(r"tags?\b|and\b", line):
            return
        end = start + len(line)
    placeholder = _PLACEHOLDER.search(text[start:end])
    value = stated_value(asked, text, start, min(end, start + _REACH), "tag")
    if value and not (asked.kind == "text" and _NO_TEXT.fullmatch(str(value.value))):
        yield Answer(*value, opening.start(), closing.end() if closed else value.end)
    elif closed and line_end < 0 and (not placeholder or declines(asked, text, start, end)):
        yield _non_answer(asked, text, start, end)


def _starts_with_value(line: str, closed: str | None) -> bool:
    return bool(re.match(r"[^\w,.]*(?:\.?\d|\\|∞|nan|inf)(?!\.\s+\S)", line, re.I)) or (
        not closed and bool(re.fullmatch(r"\w+ ?= ?\S+\s*", line))
    )


def _in_box(asked: Asked, text: str, opening: re.Match[str]) -> Iterator[Found]:
    depth, end = 1, min(len(text), opening.end() + _REACH)
    for brace in _BRACE.finditer(text, opening.end(), end):
        depth += -1 if brace[0] == "}" else 1
        if depth == 0 or len(brace[0]) > 1:
            end = brace.start()
            break
    if depth:
        end = opening.end() + len(text[opening.end() : end].partition("\n")[0])
    if value := stated_value(asked, text, opening.end(), end, "box"):
        yield Answer(*value, opening.start(), value.end if depth else end + 1)
    elif declines(asked, text, opening.end(), end):
        yield _non_answer(asked, text, opening.end(), end)
    elif asked.kind == "number" and _VARIABLES.fullmatch(text, opening.end(), end):
        yield NonAnswer(end, final=False)


def _after(asked: Asked, text: str, frame_start: int, start: int, end: int) -> Answer | None:
    """The value in the first sentence of `text[start:end]`."""
    end = min(end, start + _REACH)
    # Brackets alone make no sentence, and a full stop inside a string ends none.
    span = (start, end) if asked.kind == "text" else next(sentences(text, start, end), None)
    value = span and stated_value(asked, text, *span)
    return framed(text, value, frame_start) if value else None


def _instead(asked: Asked, text: str, phrase: re.Match[str], limit: int) -> Iterator[NonAnswer]:
    """What a phrase with no value announces, unless it is a heading or a comment."""
    span = next(sentences(text, phrase.end(), min(limit, phrase.end() + _REACH)), None)
    if span is None:
        return
    meant = len(text[slice(*span)].split()) <= 4 or _NEGATIVE.search(text, *span)
    stands = meant and phrase.re in (FINAL, ANSWER) and not _COMMENT.match(text, *span)
    if stands or declines(asked, text, *span):
        yield _non_answer(asked, text, *span)


def _non_answer(asked: Asked, text: str, start: int, end: int) -> NonAnswer:
    goes_on = _CALCULATION.search(text, end, end + _REACH)
    return NonAnswer(end, final=declines(asked, text, start, end) and not goes_on)


def _is_working(asked: Asked, phrase: re.Match[str], answer: Answer, limit: int) -> bool:
    """Whether a phrase that a calculation follows announces the working, and not its result."""
    text = phrase.string
    # "Correct answer: 4 points" repeats the question.
    graded = phrase.re is ANSWER and phrase["graded"] and not isinstance(answer.value, str)
    if graded and answer.value in given_numbers(asked):
        return True
    # "Answer: She has 9 eggs. So 9 * 2 = 18."
    worded = _WORDS.search(text, phrase.end(), answer.start)
    return bool(worded and _CALCULATION.search(text, answer.end, limit))
