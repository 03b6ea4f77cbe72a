"""From a question about boxes, in English, to its story."""

import re
import textwrap
from functools import lru_cache

from interp.errors import InterpError
from interp.families.boxes.story import NOTHING, Story
from interp.reading.sentences import Span

MAX_CHARACTERS = 50_000

_MARKER = r"(?:[-*•]|\d{1,4}[.)]|step \d{1,4}[.:])[ \t]+"
_SENTENCE = re.compile(rf"(?:{_MARKER})?([^\s.?!](?:[^\n.?!]*[^\s.?!])?)", re.I)
_FILLER = re.compile(r"^(?:first|then|next|now|finally|at first|at the (?:start|end)),? ", re.I)
_NEXT_CLAUSE = re.compile(r"(?:[,;] (?:and )?| and )(?=box \w+ )", re.I)
_PARTS = {
    "box": r"box (?P<box>\w+)",
    "other": r"(?:box )?(?P<other>\w+)",
    "thing": r"(?:the |an? )?(?P<thing>(?:(?! and )[\w' -]){1,60}?)",
    "inside": r"(?:the contents of|what is in|the things? in)",
}
_FORMS = [
    (kind, re.compile(form.format(**_PARTS), re.I))
    for kind, form in [
        ("start", "{box} is empty"),
        ("start", "{box} (?:holds|contains|has) {thing}"),
        ("ask", "what is in {box}(?: now| at the end)?"),
        ("ask", "what does {box} (?:hold|contain|have)(?: now| at the end)?"),
        ("swap", r"swap (?:{inside} )?box(?:es)? (?P<box>\w+) (?:and|with) (?:{inside} )?{other}"),
        ("move", "move {inside} {box} (?:to|into) {other}"),
        ("move", "move {thing} (?:from|in) {box} (?:to|into) {other}"),
        ("put", "put {thing} (?:in|into) {box}"),
        ("replace", "replace {inside} {box} with {thing}"),
        ("empty", "empty {box}"),
        ("empty", "(?:remove|take) {thing} (?:from|out of) {box}"),
        ("start", "{thing} is in {box}"),
    ]
]
_HELP = (
    'Sentences are like "Box A holds the key", "Box B is empty", "Move the contents of box A to '
    'box B", "Put the pen in box A", "Swap box A and box B" and "What is in box B?". A box holds '
    "one thing at most."
)


@lru_cache(maxsize=1024)
def parse_story(text: str) -> Story:
    """Read what the boxes hold at first, what is done to them, and which one is asked about.

    >>> story = parse_story("Box A holds the key. Box B is empty. Swap boxes A and B. "
    ...                     "What is in box B?")
    >>> [(change.holder, change.thing) for change in story.changes]
    [('box B', 'key'), ('box A', 'nothing')]
    """
    if len(text) > MAX_CHARACTERS:
        raise InterpError(f"It has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    story = Story()
    acted = False
    for sentence in _SENTENCE.finditer(text):
        words = _FILLER.sub("", " ".join(sentence[1].split()))
        clauses = _NEXT_CLAUSE.split(words) if words.lower().startswith("box ") else [words]
        try:
            for clause in clauses:
                kind, parts = _form(clause)
                if story.asked or (acted and kind == "start"):
                    raise InterpError("The start must come first, and the question last.")
                acted = kind != "start"
                _apply(story, kind, parts, sentence.span(1))
        except InterpError as error:
            raise InterpError(f"In {textwrap.shorten(words, 80)!r}: {error}") from error
    if not story.asked:
        raise InterpError(f"There is no question. {_HELP}")
    if story.now[story.asked][1] is None:
        raise InterpError(f"The question is about {story.asked}, which no step has filled again.")
    if not story.changes:
        raise InterpError(f"Nothing is put, moved or swapped. {_HELP}")
    return story


def _form(clause: str) -> tuple[str, dict[str, str]]:
    for kind, form in _FORMS:
        if match := form.fullmatch(clause):
            return kind, match.groupdict()
    raise InterpError(f"This cannot be read. {_HELP}")


def _apply(story: Story, kind: str, parts: dict[str, str], span: Span) -> None:
    box, other = (f"box {parts.get(name, '').upper()}" for name in ("box", "other"))
    thing = parts.get("thing")
    if kind == "start":
        story.begin(box, NOTHING if thing is None or thing.lower() == NOTHING else thing)
        return
    held = story.held_by(box)
    if kind in ("move", "empty") and thing and thing.casefold() != held.casefold():
        raise InterpError(f"By then {box} holds {held}.")
    filled = {"put": box, "move": other}.get(kind)
    if filled and story.held_by(filled) != NOTHING:
        raise InterpError(f"By then {filled} is not empty, and a box holds one thing at most.")
    if kind == "ask":
        story.asked = box
    elif kind == "swap":
        story.swap(box, other, span)
    elif kind == "move":
        story.move(box, other, span)
    elif kind == "empty":
        story.empty(box)
    else:
        story.put(str(thing), box, span)
