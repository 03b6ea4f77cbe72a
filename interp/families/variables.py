"""The family `variables`: chains of assignments among distractors.

Nothing is computed, so all that a model has to do is keep track of which name holds which value.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from interp.errors import InterpError
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.steps import Step, as_value
from interp.reading.values import Value

# Values of one kind are equally long, so that an edit moves no text.
NUMBERS = range(10, 100)
WORDS = (
    *("apple", "beach", "bread", "brick", "chair", "clock", "cloud", "coral", "crown", "eagle"),
    *("field", "flame", "fruit", "glass", "grape", "grass", "heart", "honey", "horse", "house"),
    *("juice", "knife", "lemon", "money", "mouse", "ocean", "paper", "piano", "plant", "river"),
    *("sheep", "shirt", "snake", "stone", "sugar", "table", "tiger", "train", "water", "wheel"),
)

# The share of dead steps that start a chain of their own. The rest copy a variable in reach.
_NEW_CHAINS = 0.2
_EXAMPLE_DRAWS = 100

_ASSIGNMENT = re.compile(r"\s*([^\W\d]\w*)\s*=\s*([^\W\d]\w*|-?\d+(?:\.\d+)?)\s*")
_QUESTION = re.compile(r"\bwhat is (\w+)\s*\??\s*\Z", re.I)


class Variables(Family):
    """Each step gives a new variable a value, or copies one of the last `look_back` variables.

    The steps that lead to the answer are 1 to `look_back` apart. The first `look_back` steps each
    start a chain, and any of them is as likely to be the one that is asked for. No value is stated
    twice, so a wrong fetch gives a wrong value. With a `pool`, a problem draws its values from that
    many, and dead steps often hold the answer too.

    >>> problem = Variables().parse("a = 17; c = 42; b = a. What is b?")
    >>> print(problem.solution())
    a = 17
    c = 42
    b = a = 17
    <answer>17</answer>
    """

    name = "variables"
    instruction = (
        "Follow these assignments. Write each one in order with its value, then put the value that "
        "is asked for between <answer> and </answer>."
    )
    formats = ("working", "values")

    look_back: PositiveInt = 3
    values: Literal["numbers", "words"] = "numbers"
    pool: Annotated[int | None, Field(ge=1, le=len(WORDS))] = None

    def sample(self, rng: random.Random, steps: int) -> Problem:
        alike: Sequence[Value] = WORDS if self.values == "words" else NUMBERS
        values = rng.sample(alike, self.pool or len(alike))
        names = _names(rng, steps)
        starts = 1 if self.pool else max(1, min(self.look_back, steps - 1, len(alike)))
        chain = _chain(rng, steps, min(self.look_back, steps), None if self.pool else starts)
        sources = dict(zip(chain, [None, *chain], strict=False))
        made: list[Step] = []
        for index, name in enumerate(names):
            in_reach = range(max(0, index - self.look_back), index)
            if index in sources:
                source = sources[index]
            elif index < starts or (values and rng.random() < _NEW_CHAINS):
                source = None
            elif self.pool or not values:
                source = rng.choice(in_reach)
            else:
                # Dead steps that copied live ones would make the answer the commonest value.
                dead = [earlier for earlier in in_reach if earlier not in sources]
                source = rng.choice(dead) if dead else None
            if source is None:
                made.append(_assign(name, rng.choice(values) if self.pool else values.pop()))
            else:
                made.append(_assign(name, made[source]))
        asked = names[chain[-1]]
        lines = [*(str(step.instruction) for step in made), f"What is {asked}?"]
        return Problem("\n".join(lines), made, returns=asked, family=self)

    def parse(self, question: str) -> Problem:
        if not (asked := _QUESTION.search(question)):
            raise InterpError("A problem of variables ends with a question such as `What is b?`.")
        clauses = filter(str.strip, re.split(r"[\n;,]|\.(?!\d)", question[: asked.start()]))
        assignments = []
        for clause in clauses:
            if not (match := _ASSIGNMENT.fullmatch(clause)):
                raise InterpError(f"{clause.strip()!r:.60} is not like `a = 17` or `b = a`.")
            assignments.append((match[1], match[2], clause.strip()))
        names = {name for name, _, _ in assignments}
        made: dict[str, Step] = {}
        for name, right, text in assignments:
            if name in made:
                raise InterpError(f"{name} is assigned twice. The family `program` allows that.")
            if right in names and right not in made:
                raise InterpError(f"`{text}` reads {right} before it is assigned.")
            made[name] = replace(_assign(name, made.get(right, as_value(right))), instruction=text)
        if asked[1] not in made:
            raise InterpError(f"The question asks for {asked[1]}, which is never assigned.")
        return Problem(question, list(made.values()), returns=asked[1], family=self)

    def execute(self, problem: Problem, given: Mapping[str, Value]) -> dict[str, Value]:
        values: dict[str, Value] = {}
        for step in problem.steps:
            due = values[step.reads[0]] if step.reads else step.value
            values[step.name] = given.get(step.name, due)
        return values

    def write(self, problem: Problem, step: Step, values: Mapping[str, Value]) -> str:
        working = step.reads if problem.prompter.format == "working" else ()
        return " = ".join([step.name, *working, str(values[step.name])])

    def words(self, problem: Problem) -> Sequence[str]:
        used = super().words(problem)
        return list(dict.fromkeys([*used, *WORDS])) if used else ()

    def examples(self, lengths: Sequence[int]) -> list[Problem]:
        """Examples that mostly copy, and of which every second asks for its last variable.

        After examples that mostly assign values, a small model repeats the question's lines.
        """
        rng = random.Random("worked examples")
        pooled = type(self)(**self.settings | {"pool": self.pool or 3})
        examples: list[Problem] = []
        for index, length in enumerate(lengths):
            for _ in range(_EXAMPLE_DRAWS):
                problem = pooled.draw(rng, length)
                values = [step.value for step in problem.steps if not step.reads]
                copies = len(values) == len(set(values)) == (2 if length > 4 else 1)
                if copies and len(problem.live) > 1 and (length in problem.live) == index % 2:
                    break
            examples.append(problem)
        return examples

    def counterfactual(self, problem: Problem, rng: random.Random) -> Problem | None:
        """The same assignments, with another value at the start of the live chain."""
        first = problem.steps[min(problem.live) - 1]
        alike: Sequence[Value] = WORDS if isinstance(first.value, str) else NUMBERS
        unused = [value for value in alike if value not in problem.values.values()]
        if not unused:
            return None
        _, end = self.instruction_spans(problem, problem.question)[min(problem.live)]
        before = problem.question[:end].removesuffix(str(first.value))
        if len(before) == end:
            return None
        other = self.parse(f"{before}{rng.choice(unused)}{problem.question[end:]}")
        return replace(other, id=problem.id, tags=problem.tags, prompter=problem.prompter)


def _assign(name: str, right: Step | Value) -> Step:
    if isinstance(right, Step):
        return Step(name, right.value, (right.name,), instruction=f"{name} = {right.name}")
    return Step(name, right, instruction=f"{name} = {right}")


def _names(rng: random.Random, count: int) -> list[str]:
    """Letters in a random order, so that a name says nothing of its place. Past z come a1, b1..."""
    rounds = range(-(-count // len(ascii_lowercase)))
    return rng.sample([f"{letter}{n or ''}" for n in rounds for letter in ascii_lowercase], count)


def _chain(rng: random.Random, steps: int, reach: int, starts: int | None) -> list[int]:
    """The indices of the live steps. With `starts`, just one of that many first steps is live."""
    if starts is None:
        # These weights start the walk as if it had long been under way, so no index is favoured.
        chain = rng.choices(range(reach), weights=range(reach, 0, -1))
    else:
        first = rng.randrange(starts)
        copies = range(starts, min(steps, first + reach + 1))
        chain = [first, rng.choice(copies)] if copies else [first]
    while (following := chain[-1] + rng.randint(1, reach)) < steps:
        chain.append(following)
    return chain
