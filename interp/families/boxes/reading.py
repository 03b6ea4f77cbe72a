"""Which change of a story each of a response's remarks is about.

The instructions that a response repeats cut it into passages. A passage that says anything about a
holder attempts all the changes of its instruction, so those that it gets wrong are not skipped.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from interp.families.boxes.remarks import Instruction, MaskedText, Remark
from interp.families.boxes.story import NOTHING, Story
from interp.families.steps import as_value
from interp.reading.response import WrittenStep
from interp.reading.tokens import ANSWER_MARK
from interp.reading.traces import share_of_line


class _Passage(NamedTuple):
    """The remarks that follow the instruction for `event`. The first passage has no instruction."""

    event: int
    instruction: Instruction | None
    remarks: list[Remark]


def read_changes(story: Story, text: str, usual_things: Iterable[str]) -> Iterator[WrittenStep]:
    """The steps that `text` attempts. A change that the story lacks is an extra step."""
    things = {*usual_things, *story.start.values(), *(change.thing for change in story.changes)}
    passages = _passages(story, MaskedText(text, story.start, things - {NOTHING}))
    reader = _Reader(story)
    for passage, following in zip(passages, [*passages[1:], None], strict=True):
        # A text that goes back, or starts again from the top, may have come to the end before.
        resumes = following.event if following else 0
        stop = resumes if resumes > max(passage.event, 1) else len(story.changes) + 1
        # Until an answer follows, the last passage may still go on.
        reader.read(passage, stop, is_whole=following is not None or ANSWER_MARK in text)
    # With no instruction repeated, half of a swap still shows that the swap was attempted.
    begun = {c.event: reader.steps[n] for n, c in enumerate(story.changes, 1) if n in reader.steps}
    for number, change in reader.unwritten.items():
        if (half := begun.get(change.event)) and (change.event < max(begun) or ANSWER_MARK in text):
            yield WrittenStep(number, half.start, half.start)
    floor = 0
    for step in sorted(reader.steps.values(), key=lambda step: step.start):
        if step.value is not None:
            start, floor = share_of_line(text, floor, max(floor, step.start), max(floor, step.end))
            step = replace(step, start=start, end=floor)
        yield step


def _passages(story: Story, text: MaskedText) -> list[_Passage]:
    holders: dict[int, set[str]] = {}
    for change in story.changes:
        holders.setdefault(change.event, set()).update(filter(None, (change.holder, change.source)))
    remarks, instructions = text.remarks(), list(text.instructions())
    numbered = list(text.numbered_lines())
    if not instructions and [line.label for line in numbered] == list(holders):
        instructions = numbered  # One number for each instruction is as good as repeating it.
    starts = [remark.start for remark in remarks]
    cuts = [*(bisect_left(starts, one.start) for one in instructions), len(remarks)]
    passages = [_Passage(0, None, remarks[: cuts[0]])]
    unanswered, only_copied = dict(holders), None
    for instruction, first, stop in zip(instructions, cuts, cuts[1:], strict=False):
        said = [remark for remark in remarks[first:stop] if _answers(remark, instruction)]
        fitting = [event for event, named in unanswered.items() if named == instruction.holders]
        later = [event for event in fitting if event > passages[-1].event]
        labelled = [instruction.label] if instruction.label in unanswered else []
        events = [e for e in labelled if e in fitting] or later or fitting or labelled
        # The last of a list of instructions does not head what follows the list.
        ends_list = only_copied not in (None, instruction.holders)
        only_copied = None if said else instruction.holders
        if said and events and not (ends_list and events[0] > passages[-1].event + 1):
            passages.append(_Passage(events[0], instruction, said))
            del unanswered[events[0]]
        else:
            passages[-1].remarks.extend(said)
    return passages


def _answers(remark: Remark, instruction: Instruction) -> bool:
    """Copying an instruction says nothing yet, but "move the key to box B" does."""
    is_move = remark.holder is not None and remark.thing.start == remark.start
    return remark.end > instruction.end or (is_move and remark.end == instruction.end)


class _Reader:
    def __init__(self, story: Story) -> None:
        self.story = story
        self.steps: dict[int, WrittenStep] = {}
        self.unwritten = dict(enumerate(story.changes, 1))
        #: What the text last said that each holder has, and all that it has ever said.
        self.held = dict(story.start)
        self.ever_held = set(story.start.items())
        self.event = 0

    def read(self, passage: _Passage, stop: int, is_whole: bool) -> None:
        """Give the passage's remarks to the changes from its event up to the event `stop`."""
        strays, repeats = [], []
        for remark in passage.remarks:
            if remark.holder is None:
                continue
            thing = str(remark.thing.value)
            # Models list what every holder has after each event, and say that a box is now empty.
            is_news = remark.source is not None or thing != self.held[remark.holder]
            number = self.change_for(remark, passage.event, stop) if is_news else None
            if number:
                self.write(number, remark)
            elif is_news and thing != NOTHING and (remark.holder, thing) not in self.ever_held:
                strays.append(remark)
            else:
                repeats.append(remark)
            self.held[remark.holder] = thing
            self.ever_held.add((remark.holder, thing))
        for number, change in list(self.unwritten.items()):
            if change.event == passage.event:
                self.write_failed_attempt(number, passage, strays, repeats, is_whole)
        for remark in strays:
            self.write(len(self.steps) + len(self.unwritten) + 1, remark)

    def change_for(self, remark: Remark, first: int, stop: int) -> int | None:
        """The next change of the remark's holder, if the remark can be about it."""
        # Until an instruction has been answered, nothing is about a later one.
        if any(change.event == first for change in self.unwritten.values()):
            stop = first + 1
        thing, source = remark.thing.value, remark.source and remark.source.name
        changes = [
            (number, change)
            for number, change in self.unwritten.items()
            if change.holder == remark.holder and first <= change.event < stop
            if thing != NOTHING or (change.thing == NOTHING and change.event <= self.event + 2)
        ]
        same_source = [n for n, change in changes if source and change.source == source]
        same_thing = [n for n, change in changes[:1] if change.thing == thing]
        later = [n for n, change in changes if change.event >= self.event]
        return next(iter(same_source or same_thing or later), None)

    def write_failed_attempt(
        self,
        number: int,
        passage: _Passage,
        strays: list[Remark],
        repeats: list[Remark],
        is_whole: bool,
    ) -> None:
        """Write a change that the passage attempts, though it gives the holder nothing new."""
        assert passage.instruction is not None
        holder = self.unwritten[number].holder
        unchanged = [remark for remark in repeats if remark.holder == holder]
        unclear = [remark for remark in passage.remarks if remark.holder is None]
        elsewhere = strays or (repeats if len(passage.remarks) == 1 and not unchanged else [])
        if elsewhere:
            remark = elsewhere.pop(0)
            misplaced = f"{remark.thing.value} in {remark.holder}"
            self.write(number, replace(remark, thing=replace(remark.thing, value=misplaced)))
        elif unclear:
            self.steps[number] = WrittenStep(number, unclear[0].start, unclear[0].end)
        elif unchanged:
            self.write(number, unchanged[-1])
        elif is_whole:
            start, end = passage.instruction.start, passage.instruction.end
            self.steps[number] = WrittenStep(number, start, end, as_value(self.held[holder]))
        self.unwritten.pop(number, None)

    def write(self, number: int, remark: Remark) -> None:
        if change := self.unwritten.pop(number, None):
            self.event = change.event
            is_move = sum(other.event == change.event for other in self.story.changes) == 1
            if change.source and is_move:
                self.held[change.source] = NOTHING
        thing, source = remark.thing, remark.source
        operands = (replace(source, name=self.step_behind(str(source.name))),) if source else ()
        value = as_value(thing.value), thing.start, thing.end
        self.steps[number] = WrittenStep(number, remark.start, remark.end, *value, operands)

    def step_behind(self, holder: str) -> str:
        """The name of the step or input that gave a holder what it had before this event."""
        names = {c.holder: c.name for c in self.story.changes if c.event < self.event}
        return names.get(holder, holder)
