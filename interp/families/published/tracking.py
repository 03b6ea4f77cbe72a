"""BIG-Bench Hard's `tracking_shuffled_objects`: people swap things, and an option is chosen."""

import random
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import Annotated, Any

from pydantic import Field

from interp.errors import InterpError
from interp.families.boxes.family import StoryFamily
from interp.families.boxes.parsing import MAX_CHARACTERS
from interp.families.boxes.sampling import THINGS
from interp.families.boxes.story import Story
from interp.families.instructions import TAGS
from interp.families.problem import Problem
from interp.families.records import PublishedFamily
from interp.reading.values import Value

_PEOPLE = ("Nora", "Omar", "Pia", "Raj", "Sue", "Tom", "Uma")
_NAME = r"\b[A-Z][a-z]+"
_HOLDS = r"(?:gets|has|is dancing with|is playing)"
_START = re.compile(rf"({_NAME}) {_HOLDS} (?:an? )?([^,.\n]+?)(?= and {_NAME} {_HOLDS}|[,.\n])")
_SWAP = re.compile(rf"({_NAME}) and ({_NAME}) (?:swap|switch|trade)\b[^.\n]{{0,60}}")
_ASKED = re.compile(rf"({_NAME}) {_HOLDS}(?: the)?[\s.:?]+Options:")
_OPTION = re.compile(r"^\(([A-Z])\) (.*[^\s.,;])", re.M)


class Tracking(StoryFamily, PublishedFamily):
    """Each swap is two steps, one for each person. `people` is for problems that are sampled."""

    name = "tracking_shuffled_objects"
    lengths = (4, 6, 10)
    instruction = f"Repeat each swap and say what it changes. Then put the option's letter {TAGS}"

    people: Annotated[int, Field(ge=2, le=len(_PEOPLE))] = 3

    def sample(self, rng: random.Random, steps: int) -> Problem:
        if steps % 2:
            raise InterpError(f"A swap is two steps, so {self.name} needs even --steps.")
        people, things = _PEOPLE[: self.people], rng.sample(THINGS, self.people)
        start = ", ".join(map("{} gets {}".format, people, things))
        pairs = [rng.sample(people, 2) for _ in range(steps // 2)]
        swaps = " Then, ".join(f"{first} and {second} swap cards." for first, second in pairs)
        options = (f"({ascii_uppercase[i]}) {thing}" for i, thing in enumerate(things))
        return self.parse(
            f"Some friends each draw a card with a word on it: {start}.\n"
            f"First, {swaps} In the end, {rng.choice(rng.choice(pairs))} has\n"
            + "\n".join(["Options:", *options])
        )

    def examples(self, lengths: Sequence[int]) -> list[Problem]:
        return super().examples([length + length % 2 for length in lengths])

    def story(self, question: str) -> Story:
        return _story(question)

    def parse(self, question: str) -> Problem:
        story, letters = self.story(question), _letters(question)
        answer = letters[story.held_by(story.asked).casefold()]
        labels = tuple(letters.values())
        return self.problem(question, answer, labels=labels, answer_type="choice")

    def from_row(self, fields: Mapping[str, Any]) -> Problem:
        letter = str(fields.get("answer") or "").strip("() ")
        return super().from_row({**fields, "answer": letter})

    def answer(self, problem: Problem, values: Mapping[str, Value]) -> Value | None:
        return _letters(problem.question).get(str(super().answer(problem, values)).casefold())


def _letters(question: str) -> dict[str, str]:
    return {text.casefold(): letter for letter, text in _OPTION.findall(question)}


@lru_cache(maxsize=1024)
def _story(question: str) -> Story:
    if len(question) > MAX_CHARACTERS:
        raise InterpError(f"The question is longer than {MAX_CHARACTERS:,} characters.")
    swaps, asked = list(_SWAP.finditer(question)), _ASKED.search(question)
    if not swaps or asked is None:
        raise InterpError(
            'The question needs swaps like "Alice and Bob swap books", and an ending like "Alice '
            'has", with "Options:" on the next line.'
        )
    story = Story(asked=asked[1])
    for person, thing in _START.findall(question, 0, swaps[0].start()):
        story.begin(person, thing)
    if sorted(map(str.casefold, story.start.values())) != sorted(_letters(question)):
        raise InterpError("The options are not the things that people have at the start.")
    # A sentence that is passed over could be one that changes the answer.
    if question.count(".", swaps[0].start(), asked.start()) != len(swaps):
        raise InterpError("Between the first swap and the question is a sentence that is no swap.")
    for swap in swaps:
        story.swap(swap[1], swap[2], swap.span())
    return story
