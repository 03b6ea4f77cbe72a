"""Finding answers by what announces them, from `<answer>` tags down to a concluding sentence."""

import re
from collections.abc import Callable, Iterator

from interp.text.asked import Asked
from interp.text.reading import Answer
from interp.text.sentences import CONTROL_TAG, sentences, trim
from interp.text.stated import Stated, bare_mention, likeliest, mentions, results, stated_value

# Finds the answers in a text, from an offset on.
Finder = Callable[[Asked, str, int], Iterator[Answer]]

# The longest stretch that is searched for the value after a box or a phrase.
_REACH = 5000

_TAG = re.compile(r"<\s?answer\s?>", re.I)
_TAG_END = re.compile(rf"(?P<closed><\s?/\s?answer\s?>)|<\s?answer\s?>|{CONTROL_TAG}|\Z", re.I)
_BOX = re.compile(r"\\(?:boxed|fbox)\s?\{")
_BRACE = re.compile(r"\\(?:boxed|fbox)\s?\{|[{}]")
_CLOSING = re.compile(r"[*_$%)\]}\"'.]{0,6}")
_IS = r"(?:is|would be|should be|must be|will be|(?:seems|appears|has) to be)\b"
_BOLD = r"\*?\*?"
_HASHES = re.compile(r"####(?=[ \t]*[^\s#]+(?: [a-z]+)?[ \t\r]*$)", re.M)
_FINAL = re.compile(
    rf"{_BOLD}(?:\b(?:the|my|our) )?\bfinal answer\b{_BOLD}"
    rf"(?:[^.:\n]{{0,40}}? {_IS}:?| ?[:=]|(?=\r?\n)){_BOLD}",
    re.I,
)
_ANSWER = re.compile(
    rf"{_BOLD}(?:\b(?:the|my|our) )?(?:(?:correct|right|best) )?\banswer\b{_BOLD}"
    rf"(?:(?: to [^.:\n]{{1,40}}?| here| therefore| then)? {_IS}:?"
    rf"|\"? ?[:=]|(?<=\*)(?=\r?\n)){_BOLD}",
    re.I,
)
_A_COLON = re.compile(r"^A:(?=[ \t]*\S+[ \t\r]*$)", re.M)
_VERDICT = re.compile(
    rf"{_BOLD}(?:\b(?:sentiment|label|category|topic|classification|class|diagnosis"
    rf"|(?:correct|right|best) (?:option|choice))\b{_BOLD}"
    rf"(?:[^.:,\n]{{0,40}}? {_IS}:?|\"? ?:)|\bclassif(?:y|ied)\b[^.\n]{{0,30}}? as\b"
    rf"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b){_BOLD}",
    re.I,
)
_WORDS = re.compile(r"[A-Za-z] [A-Za-z]|[a-z]{3} ")
_CALCULATION = re.compile(r"= ?\$?-?[0-9]")
_ASSERTED = re.compile(rf"\b{_IS}(?: an?| option| choice)?[ *(\"']*$")
_LEADING = re.compile(r"[\s*(\"']*")
_SET_APART = re.compile(rf"{_BOLD}(?:[.):,]|[ \t\r]*(?:\n|\Z))")


def tagged(asked: Asked, text: str, start: int = 0) -> Iterator[Answer]:
    """Values in `<answer>` tags. The closing tag may be missing, as after a stop string."""
    for opening in _TAG.finditer(text, start):
        if answer := _in_tag(asked, text, opening):
            yield answer


def boxed(asked: Asked, text: str, start: int = 0) -> Iterator[Answer]:
    """Boxed values, but not the partial results that some models box, as in `= \\boxed{4}`."""
    boxes = [a for box in _BOX.finditer(text, start) if (a := _in_box(asked, text, box))]
    for box in boxes:
        calculated = text[max(0, box.frame_start - 4) : box.frame_start].rstrip().endswith("=")
        if not calculated or box is boxes[-1]:
            yield box


def cued(asked: Asked, text: str, cue_end: int) -> Answer | None:
    """The answer that follows the cue `text[:cue_end]`, whose last token may run on."""
    for pattern, read in (_TAG, _in_tag), (_BOX, _in_box):
        openings = [match for match in pattern.finditer(text) if match.start() < cue_end]
        if openings and (answer := read(asked, text, openings[-1])) and answer.end > cue_end:
            return answer
        if openings and openings[-1].end() >= len(text[:cue_end].rstrip()):
            return None
    return _after(asked, text, 0, cue_end, len(text))


def _in_tag(asked: Asked, text: str, opening: re.Match[str]) -> Answer | None:
    closing = _TAG_END.search(text, opening.end())
    assert closing is not None
    start, end = trim(text, opening.end(), closing.start())
    line_end = text.find("\n", start, end)
    if line_end >= 0 or not closing["closed"]:
        # Such a tag may be a mere mention, or hold the whole trace: the value has to come first.
        line = text[start : end if line_end < 0 else line_end]
        if asked.kind == "number" and not _starts_with_value(line, closing["closed"]):
            return None
        end = start + len(line)
    value = stated_value(asked, text, start, end)
    if value is None:
        return None
    return Answer(*value, opening.start(), closing.end() if closing["closed"] else value.end)


def _starts_with_value(line: str, closed: str | None) -> bool:
    return bool(re.match(r"[^\w,.]*(?:\.?\d|\\|∞|nan|inf)(?!\.\s+\S)", line, re.I)) or (
        not closed and bool(re.fullmatch(r"\w+ ?= ?\S+\s*", line))
    )


def _in_box(asked: Asked, text: str, opening: re.Match[str]) -> Answer | None:
    depth, end = 1, min(len(text), opening.end() + _REACH)
    for brace in _BRACE.finditer(text, opening.end(), end):
        depth += -1 if brace[0] == "}" else 1
        if depth == 0 or len(brace[0]) > 1:
            end = brace.start()
            break
    if depth:
        end = opening.end() + len(text[opening.end() : end].partition("\n")[0])
    value = stated_value(asked, text, opening.end(), end)
    return value and Answer(*value, opening.start(), value.end if depth else end + 1)


def _announced_by(pattern: re.Pattern[str]) -> Finder:
    def find(asked: Asked, text: str, start: int) -> Iterator[Answer]:
        phrases = list(pattern.finditer(text, start))
        limits = [*(phrase.start() for phrase in phrases[1:]), len(text)]
        for phrase, limit in zip(phrases, limits, strict=False):
            answer = _after(asked, text, *phrase.span(), limit)
            # "Answer: She has 9 eggs. So 9 * 2 = 18." announces the working, not the result.
            worded = answer and _WORDS.search(text, phrase.end(), answer.start)
            if answer and not (worded and _CALCULATION.search(text, answer.end, limit)):
                yield answer

    return find


def _after(asked: Asked, text: str, frame_start: int, start: int, end: int) -> Answer | None:
    """The value in the first sentence of `text[start:end]`."""
    sentence = next(sentences(text, start, min(end, start + _REACH)), None)
    value = sentence and stated_value(asked, text, *sentence)
    return _framed(text, value, frame_start) if value else None


def _claims(asked: Asked, text: str, start: int) -> list[tuple[int, int]]:
    """The sentences from `start`, without those that only repeat the list of possible answers."""
    spans = list(sentences(text, start))
    if asked.kind == "number":
        return spans
    bare, size = tuple(bare_mention(asked, text, *span) for span in spans), len(asked.labels)
    lists = [first for first in range(len(spans)) if bare[first : first + size] == asked.labels]
    listed = {index for first in lists for index in range(first, first + size)}
    return [span for index, span in enumerate(spans) if index not in listed]


def _leading(asked: Asked, text: str, start: int) -> Iterator[Answer]:
    """A label or an option that opens the response and stands apart, as in `B. Because ...`."""
    spans = _claims(asked, text, start)
    named = mentions(asked, text, *spans[0]) if spans else []
    if not named or not _LEADING.fullmatch(text, spans[0][0], named[0].start):
        return
    # A walk through the options opens in the same way.
    walks = any(text.startswith(("B.", "B)", "B:"), begin) for begin, _ in spans[1:])
    if _SET_APART.match(text, named[0].end) and not (walks and named[0].value == "A"):
        yield _framed(text, named[0], spans[0][0])


def _concluding(asked: Asked, text: str, start: int) -> Iterator[Answer]:
    """The value of the last sentence that has one."""
    for begin, end in reversed(_claims(asked, text, start)):
        if asked.kind == "number":
            if numbers := results(text, begin, end):
                yield _framed(text, Stated(*likeliest(asked, text, numbers)), begin)
                return
        elif named := mentions(asked, text, begin, end):
            asserted = [n for n in named if _ASSERTED.search(text, max(0, n.start - 32), n.start)]
            yield _framed(text, (asserted or named)[-1], begin)
            return


def _framed(text: str, value: Stated, frame_start: int) -> Answer:
    closing = _CLOSING.match(text, value.end)
    return Answer(*value, frame_start, closing.end() if closing else value.end)


def phrase_finders(asked: Asked) -> list[Finder]:
    """Ways to announce a free-form answer without a tag or a box, the surest first."""
    short = [_A_COLON] if asked.kind == "number" else []
    return [_announced_by(pattern) for pattern in (_HASHES, _FINAL, _ANSWER, *short)]


def guess_finders(asked: Asked) -> list[Finder]:
    """Ways to find a free-form answer that nothing announces."""
    if asked.kind == "number":
        return [_concluding]
    return [_leading, _last(_announced_by(_VERDICT)), _concluding]


def _last(finder: Finder) -> Finder:
    return lambda asked, text, start: iter(list(finder(asked, text, start))[-1:])
