"""The `boxes` family: a step is one box getting a thing."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from interp.families.boxes.parsing import parse_story
from interp.families.boxes.reading import read_changes
from interp.families.boxes.sampling import MAX_BOXES, THINGS, sample_question
from interp.families.boxes.story import NOTHING, Story
from interp.families.family import Family
from interp.families.instructions import TAGS, spans_in_prompt
from interp.families.problem import Problem
from interp.families.steps import Step
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span
from interp.reading.values import Value

_NUMBER = re.compile(r"\b(?:step )?\d+[.):][ \t]+", re.I)


class StoryFamily(Family):
    """A family whose questions tell a `Story`, in whatever words."""

    instruction = f"Repeat each instruction and say what it changes. Then put the answer {TAGS}"
    strays = True
    #: What a model may say that a holder has, beside the things of the question.
    things: ClassVar[tuple[str, ...]] = ()

    def story(self, question: str) -> Story:
        raise NotImplementedError

    def mention(self, thing: Value) -> str:
        """How a sentence names a thing."""
        return str(thing)

    def problem(self, question: str, answer: str, **fields: Any) -> Problem:
        story = self.story(question)
        lines = [question[slice(*span)] for span in self._instructions(question)]
        steps = [
            Step(change.name, change.thing, change.origin or (), instruction=line)
            for change, line in zip(story.changes, lines, strict=True)
        ]
        returns = story.now[story.asked][1]
        return Problem(
            question, steps, answer, returns=returns, inputs=story.start, family=self, **fields
        )

    def execute(self, problem: Problem, given: Mapping[str, Value]) -> Mapping[str, Value]:
        return self.story(problem.question).replay(given)

    def write(self, problem: Problem, step: Step, values: Mapping[str, Value]) -> str:
        changes = self.story(problem.question).changes
        index = problem.numbers[step.name] - 1
        change = changes[index]
        has = f"{change.holder} has {self.mention(values[step.name])}."
        if change.source is None:
            effect = f"Now {has}"
        else:
            had = self.mention(values[change.origin] if change.origin else NOTHING)
            effect = f"{change.source[0].upper()}{change.source[1:]} had {had}, so {has}"
        if index and changes[index - 1].event == change.event:
            return effect
        # Small models keep their place only by copying the instruction and its number.
        instruction = " ".join(problem.question[slice(*change.span)].split())
        return f"{change.event}. {instruction}. {effect}"

    def read(self, problem: Problem, text: str) -> Iterable[WrittenStep]:
        recital = problem.question.strip()
        text = text.replace(recital, "\n" * len(recital))
        return read_changes(self.story(problem.question), text, self.things)

    def words(self, problem: Problem) -> Sequence[str]:
        return [word for word in super().words(problem) if word != NOTHING]

    def instruction_spans(self, problem: Problem, prompt: str) -> dict[int, Span]:
        return spans_in_prompt(problem.question, prompt, self._instructions(problem.question))

    def _instructions(self, question: str) -> list[Span]:
        """Each step's sentence with its number, by which a model keeps its place."""
        starts = {match.end(): match.start() for match in _NUMBER.finditer(question)}
        spans = (change.span for change in self.story(question).changes)
        return [(starts.get(start, start), end) for start, end in spans]


class Boxes(StoryFamily):
    """Things that are put into, moved between and swapped among boxes, in English.

    `boxes` of them hold a thing at any time, and one more is empty.

    >>> question = "Box A holds the key. Box B holds the pen. Swap boxes A and B. What is in box A?"
    >>> print(Boxes().parse(question).solution())
    1. Swap boxes A and B. Box A had the key, so box B has the key.
    Box B had the pen, so box A has the pen.
    <answer>pen</answer>
    """

    name = "boxes"
    things = THINGS
    example_words = ("Swap", "Move", "Replace")

    boxes: Annotated[int, Field(ge=2, le=MAX_BOXES)] = 3

    def sample(self, rng: random.Random, steps: int) -> Problem:
        return self.parse(sample_question(rng, steps, self.boxes))

    def story(self, question: str) -> Story:
        return parse_story(question)

    def parse(self, question: str) -> Problem:
        story = self.story(question)
        return self.problem(question, story.held_by(story.asked))

    def mention(self, thing: Value) -> str:
        return NOTHING if thing == NOTHING else f"the {thing}"

    def counterfactual(self, problem: Problem, rng: random.Random) -> Problem | None:
        """The asked-for thing becomes one that the question lacks, if it is there at the start."""
        first = problem.steps[min(problem.live) - 1].reads if problem.live else ()
        if not first or problem.answer == NOTHING:
            return None
        new = rng.choice([thing for thing in THINGS if thing not in problem.question] or THINGS)
        other = self.parse(re.sub(rf"\b{re.escape(str(problem.answer))}\b", new, problem.question))
        return replace(other, id=problem.id, tags=problem.tags, prompter=problem.prompter)
