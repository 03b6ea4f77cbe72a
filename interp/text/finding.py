"""Finding the answers in a response. `docs/reading-responses.md` has the order of evidence."""

import re

from interp.text import frames
from interp.text.asked import Asked
from interp.text.reading import Answer
from interp.text.samples import own_answers
from interp.text.sentences import THINK_CLOSE, THINK_OPEN

_THINK_OPEN = re.compile(THINK_OPEN)
_THINK_CLOSE = re.compile(THINK_CLOSE)
_OPENS_THOUGHT = re.compile(rf"(?:{THINK_OPEN})\Z")


def find_answers(asked: Asked, text: str, prompt: str = "", cut_off: bool = False) -> list[Answer]:
    """The answers of the surest kind that the text has."""
    thought_end = max((match.end() for match in _THINK_CLOSE.finditer(text)), default=0)
    if not thought_end and _OPENS_THOUGHT.search(prompt.rstrip()[-20:]):
        return []
    if unclosed := _THINK_OPEN.search(text, thought_end):
        text, cut_off = text[: unclosed.start()], False

    # A thought tries answers out, so only a tag or a box counts inside one.
    finders: list[tuple[frames.Finder, int]] = [(frames.tagged, 0), (frames.boxed, 0)]
    if not asked.procedure:
        guesses = [] if cut_off else frames.guess_finders(asked)
        finders += [(finder, thought_end) for finder in (*frames.phrase_finders(asked), *guesses)]
    # A value that runs into the cut may be the start of a longer one.
    limit = len(text.rstrip(".,")) if cut_off else len(text) + 1
    for finder, start in finders:
        found = [answer for answer in finder(asked, text, start) if answer.end < limit]
        if own := own_answers(text, prompt, found):
            return own
    return []


def cued_answer(asked: Asked, cue: str, continuation: str) -> Answer | None:
    """The answer with which a model continues a cue such as `<answer>` or `The answer is `.

    Spans are offsets in `cue + continuation`. The cue may lack its last characters, which the
    continuation then supplies, and the frame need not be closed.
    """
    return frames.cued(asked, cue + continuation, len(cue))


def thinking_end(text: str) -> int | None:
    """Where the mark that closes a thinking block starts, if the text has one."""
    closing = _THINK_CLOSE.search(text)
    return closing.start() if closing else None
