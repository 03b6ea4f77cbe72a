"""Which change of a story each of a response's remarks is about."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from interp.families.boxes.story import NOTHING, Change, Story
from interp.families.named import undressed
from interp.families.steps import as_value
from interp.families.written import share_of_line
from interp.reading.response import Operand, WrittenStep

_HAS = r"""(?:(?:now|will|then|still|also|finally)[ ]+)*
    (?: has | have | holds? | contains? | gets? | got | receives? | takes? | ends[ ]up[ ]with
      | (?:is|be)(?:[ ]+now)?(?:[ ](?:(?:dancing|partnered|paired|left)[ ]with|playing|holding))?
      | plays? | [:=→←–—|] | ->? )(?:[ ]+now)?"""
# In "Ann got Emma, so Bo got Emma", the first is what Ann had.
_HAD = r"""(?: had | held | contained | was(?:[ ](?:dancing[ ]with|playing|holding))?
    | got(?=[^,.\n]{1,60},[ ]so\b) )"""
_LABEL = re.compile(r"\W{0,8}(?:step )?(\d{1,4})\b", re.I)
_NOW = re.compile(r"\bnow\b", re.I)
_NO_THING = "contents?|things?|items?|objects?|same|new|other|box|swap|following|answer|one"


@lru_cache(maxsize=256)
def _pattern(holders: frozenset[str], things: frozenset[str]) -> re.Pattern[str]:
    """Matches a remark. Groups that differ only in their number play the same part."""

    def any_of(names: list[str]) -> str:
        ordered = sorted(set(names), key=len, reverse=True)
        return "|".join(r"[ ]+".join(map(re.escape, name.split())) for name in ordered)

    letters = [name[4:] for name in holders if re.fullmatch(r"box [A-Z]", name)]
    who = rf"(?<![\w'])(?a:{any_of([*holders])}|(?-i:{any_of(letters) or '(?!)'}))(?![\w'’])"
    known = any_of([*things, *(re.sub("^The ", "", thing) for thing in things), NOTHING, "empty"])

    def thing(group: str, any_word: bool = True) -> str:
        # Only an article shows that a word which the question lacks is meant as a thing.
        other = rf"|(?:(?<=the[ ])|(?<=\ba[ ]))(?!(?:{_NO_THING})\b)[^\W\d]+" * any_word
        return rf"(?:(?:the|an?)[ ]+)??(?<!\w)(?P<{group}>{known}{other})(?!\w|-\w)"

    # A known thing is tried before any word, so that "The Odyssey" is read whole.
    return re.compile(
        rf"""(?P<holder1>{who})[ ]*{_HAS}[ ]+what[ ](?P<source1>{who})[ ]+{_HAD}
                [ :,(=]+(?:which[ ]is[ ])?{thing("thing1")}
        | (?P<former>{who})[ ]+{_HAD}[ ]+{thing("formerly")}
        | (?P<holder2>{who})[ ]*{_HAS}[ ]*{thing("thing2")}
                (?:[ (]+from[ ]+(?P<source2>{who})\)?)?
        | {thing("thing3", False)}[ ]+(?:(?:is|goes|moves|moved|now|will|be|placed|put)[ ]+)*
                (?:from[ ]+(?P<source3>{who})[ ]+)?(?:in|into|to)[ ]+(?P<holder3>{who})
        | (?P<first>{who})[ ]+(?:and|with|to|into|↔|<->)[ ]+(?P<second>{who})
        | replace[ a-z]{{1,20}}?(?P<refilled>{who})""",
        re.X | re.I,
    )


def read_changes(story: Story, text: str, usual: Iterable[str]) -> Iterator[WrittenStep]:
    """The steps that `text` gives a value. A change that the story lacks is an extra step.

    `usual` are more things to look for. Stories that have no others share one pattern.
    """
    things = (*usual, *story.start.values(), *(change.thing for change in story.changes))
    reader = _Reader(story, text, {_folded(thing): thing for thing in (*things, NOTHING)})
    pattern = _pattern(frozenset(story.start), frozenset(things))
    for remark in pattern.finditer(undressed(text)):
        if step := reader.read(remark):
            yield step


def _folded(name: str) -> str:
    return re.sub(r"^(?:the|box) ", "", " ".join(name.lower().split()))


@dataclass
class _Reader:
    story: Story
    text: str
    things: dict[str, str]
    #: The event that the text has come to, and where it last repeated an instruction.
    event: int = 0
    instructed: int = 0
    #: Where its last remark about what a holder has ended.
    floor: int = 0
    #: The last "box A had the key", which the next change may draw on.
    former: Operand | None = None
    said: dict[str, str] = field(init=False)
    waiting: list[int] = field(init=False)
    extra: int = field(init=False)

    def __post_init__(self) -> None:
        self.said, self.extra = dict(self.story.start), len(self.story.changes)
        self.waiting = list(range(1, self.extra + 1))
        self.holders = {_folded(name): name for name in self.story.start}

    def read(self, remark: re.Match[str]) -> WrittenStep | None:
        if remark["first"] or remark["refilled"]:
            self.go_to(remark)
            return None
        if remark["former"]:
            self.former = self.operand(remark, "formerly", "former")
            return None
        form = next(form for form in "123" if remark[f"holder{form}"])
        holder = self.holders[_folded(remark[f"holder{form}"])]
        value = self.operand(remark, f"thing{form}", f"source{form}")
        start, end = share_of_line(self.text, self.floor, *remark.span())
        on_line = self.former and (self.former.name_start or 0) >= start
        source = value if value.name else self.former if on_line else None
        before, self.said[holder] = self.said[holder], str(value.value)
        follows_instruction = self.floor < self.instructed >= start
        self.floor, self.former = end, None
        is_due = any((c.holder, c.event) == (holder, self.event) for c in self.unwritten())
        # Models list what every holder has after each event, and say that a box is now empty.
        if source is None and before == value.value and not (is_due and self.says_now(remark)):
            return None
        strays = source is None and follows_instruction and not is_due
        number = 0 if strays else self.step_for(holder, source.name if source else None)
        if source is None and value.value == NOTHING and not self.swaps_in_nothing(number):
            return None
        if number:
            self.waiting.remove(number)
            self.event = self.story.changes[number - 1].event
        else:
            number = self.extra = self.extra + 1
        operands = (replace(source, name=self.step_behind(str(source.name))),) if source else ()
        thing = as_value(value.value)
        return WrittenStep(number, start, end, thing, value.start, value.end, operands)

    def operand(self, remark: re.Match[str], thing: str, holder: str) -> Operand:
        written = _folded(remark[thing]).replace("empty", NOTHING)
        value = self.things.get(written, remark[thing]), *remark.span(thing)
        if remark[holder] is None:
            return Operand(*value)
        return Operand(*value, self.holders[_folded(remark[holder])], *remark.span(holder))

    def go_to(self, remark: re.Match[str]) -> None:
        """The text repeats an instruction, which shows the event that it has come to."""
        named = {self.holders[_folded(w)] for w in remark.group("first", "second", "refilled") if w}
        events = [c.event for c in self.unwritten() if {c.holder, c.source} - {None} == named]
        start = max(self.floor, self.text.rfind("\n", self.floor, remark.start()))
        label = _LABEL.match(self.text, start)
        labelled = [event for event in events if label and event == int(label[1])]
        if fitting := labelled or [event for event in events if event >= self.event]:
            self.event, self.instructed = fitting[0], remark.end()

    def unwritten(self) -> list[Change]:
        return [self.story.changes[number - 1] for number in self.waiting]

    def says_now(self, remark: re.Match[str]) -> bool:
        """Whether the remark is plainly about the time after the instruction."""
        line = self.text.rfind("\n", self.instructed, remark.start())
        return bool(_NOW.search(self.text, max(self.instructed, line), remark.end()))

    def step_for(self, holder: str, source: str | None) -> int:
        """The change of `holder` that is nearest and, if a source is named, most alike."""
        own = [(n, c) for n in self.waiting if (c := self.story.changes[n - 1]).holder == holder]
        later = [(n, c) for n, c in own if c.event >= self.event]
        if source is None:
            return later[0][0] if later else 0
        same = [n for n, c in later + own if c.source == source]
        now, next_up = ([n for n, c in own if c.event == self.event + k] for k in (0, 1))
        return next(iter([n for n in now + next_up if n in same] or now or same or next_up), 0)

    def swaps_in_nothing(self, number: int) -> bool:
        change = self.story.changes[number - 1] if number else None
        return change is not None and change.thing == NOTHING and change.event <= self.event + 1

    def step_behind(self, holder: str) -> str:
        """The name of the step or input that gave a holder what it had before this event."""
        held = {c.holder: c.name for c in self.story.changes if c.event < self.event}
        return held.get(holder, holder)
