"""A kind of procedure: how to sample and execute one, and how its steps are written and read."""

from __future__ import annotations

import inspect
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from interp.errors import InterpError
from interp.families.instructions import instruction_spans
from interp.families.named import read_named_steps
from interp.families.settings import Configurable
from interp.families.steps import Step
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span
from interp.reading.values import Value

if TYPE_CHECKING:  # a problem holds its family, whose methods take problems
    from interp.families.problem import Problem

#: The token budget of a response whose length we cannot foresee.
FREE_BUDGET = 512

_EXAMPLE_DRAWS = 30


class Family(Configurable):
    """Subclass this to bring your own procedure.

    Write `sample` and `execute`. Write `write` and `read` too, unless a step is a line like
    `c = 7`. Every other method has a default that is built on those four. Annotated attributes are
    the family's settings, which `--setting NAME=VALUE` changes; `--look-back` sets `look_back`.

    >>> from interp import Problem, Step
    >>> class Doubling(Family):
    ...     largest: int = 9
    ...
    ...     def sample(self, rng, steps):
    ...         x = rng.randint(1, self.largest)
    ...         chain = [Step(f"d{n}", x * 2**n, [f"d{n - 1}"]) for n in range(1, steps + 1)]
    ...         question = f"d0 is {x}, and each d is twice the last. What is d{steps}?"
    ...         return Problem(question, chain, inputs={"d0": x}, family=self)
    ...
    ...     def execute(self, problem, given):
    ...         values = dict(problem.inputs)
    ...         for step in problem.steps:
    ...             values[step.name] = given.get(step.name, 2 * values[step.reads[0]])
    ...         return values
    >>> Doubling(largest=1).sample(random.Random(0), 3).execute({2: 10})
    Execution(values={1: 2, 2: 10, 3: 20}, answer=20)
    """

    #: What `--family` and the `family` column call it. By default, the class's name.
    name: ClassVar[str] = "steps"
    #: What the model is told before the first question, when it is asked for a trace.
    instruction: ClassVar[str] = (
        "Work this out. Write every step in order with its value, then put the answer between "
        "<answer> and </answer>."
    )
    #: What it is told instead, by format, or under "answer" when it is asked for no trace.
    other_instructions: ClassVar[Mapping[str, str]] = {}
    #: The values of `--format` that `write` and `read` know. See `problem.prompter.format`.
    formats: ClassVar[tuple[str, ...]] = ("working",)
    #: The default of `--steps`.
    lengths: ClassVar[tuple[int, ...]] = (3, 5, 8)
    #: What ends a response that follows worked examples.
    stop: ClassVar[tuple[str, ...]] = ("</answer>\n\n",)
    #: Words that the worked examples should have between them, so that every kind of step is shown.
    example_words: ClassVar[tuple[str, ...]] = ()
    #: Whether an extra step can stand anywhere, and so does not show that the model passed the end.
    strays: ClassVar[bool] = False
    #: With the stem v, the inputs and then the steps are v1, v2, ..., and labels count steps.
    stem: ClassVar[str] = ""
    #: Pairs of another name that a response may use, and the name that it stands for.
    aliases: ClassVar[tuple[tuple[str, str], ...]] = ()
    #: Whether this is a public task, whose files may hold responses to prompts that are not ours.
    published: ClassVar[bool] = False
    #: Whether a model is asked to reason in its own words, which no executor can foresee.
    free_form: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        for setting in inspect.get_annotations(cls):
            if callable(getattr(Family, setting, None)):
                raise InterpError(f"A setting cannot be called {setting!r}, as a method is.")

    def sample(self, rng: random.Random, steps: int) -> Problem:
        """A new problem of `steps` steps, with `family=self`. Draw from `rng` alone.

        Keep what `execute` needs in the problem's `inputs` and, as plain JSON, its `data`.
        """
        raise InterpError(f"The family {self.name} cannot make problems. Give some with --data.")

    def execute(self, problem: Problem, given: Mapping[str, Value]) -> Mapping[str, Value]:
        """Every step's value by name, where a step in `given` takes that value as its own.

        Leave out a step that no longer runs, or whose value cannot be computed.
        """
        raise InterpError(f"Problem {problem.id} has true values for its steps, but no executor.")

    def write(self, problem: Problem, step: Step, values: Mapping[str, Value]) -> str:
        """The line for `step`. `values` holds the inputs, the earlier steps and this one."""
        return f"{step.name} = {values[step.name]}"

    def read(self, problem: Problem, text: str) -> Iterable[WrittenStep]:
        """The steps that `text` gives a value, in its order. A step's first value counts.

        The default reads `b = 3`, `b is 3`, `b: 3`, `b = a = 3` and `c = a + b = 3 + 4 = 7`, also
        in Markdown or LaTeX. For a format of your own, see `WrittenStep.of`. A step with no value
        counts as attempted but unread.
        """
        return read_named_steps(problem.naming, text)

    def parse(self, question: str) -> Problem:
        """The problem that `question` states. With it, `interp trace` takes a typed problem."""
        raise InterpError(f"The family {self.name} cannot read a problem from its question.")

    def answer(self, problem: Problem, values: Mapping[str, Value]) -> Value | None:
        """The answer, given the inputs and what `execute` returned."""
        return values.get(problem.returns or "")

    def words(self, problem: Problem) -> Sequence[str]:
        """The words that a value could be: what a reader looks for, and an edit chooses from."""
        return list(dict.fromkeys(v for v in problem.values.values() if isinstance(v, str)))

    def next_problem(self, problem: Problem, text: str) -> int | None:
        """Where a response goes on to a problem that it makes up, as a base model may."""
        return None

    # What a built-in family may do in its own way.

    def examples(self, lengths: Sequence[int]) -> list[Problem]:
        """The worked examples of these lengths, which are the same in every study."""
        rng = random.Random("worked examples")
        for _ in range(_EXAMPLE_DRAWS):
            examples = [self.draw(rng, length) for length in lengths]
            if all(any(word in one.question for one in examples) for word in self.example_words):
                break
        return examples

    def template_fields(self, problem: Problem) -> dict[str, Any]:
        """What a template's placeholders stand for."""
        return {"question": problem.question}

    def instruction_spans(self, problem: Problem, prompt: str) -> dict[int, Span]:
        """Where the prompt asks for each step."""
        return instruction_spans(problem.naming, problem.question, prompt)

    def budget(self, problem: Problem) -> int:
        """The tokens that a response may take."""
        if not self.can("sample"):
            return max(FREE_BUDGET, 2 * len(problem.solution()))
        # A token is seldom shorter than two characters, and a model may run past the last step.
        return 64 + len(problem.solution())

    def counterfactual(self, problem: Problem, rng: random.Random) -> Problem | None:
        """The same procedure on another input, where `with_other_input` cannot make it."""
        return None

    # How the package calls the methods above.

    def can(self, method: str) -> bool:
        """Whether the family has its own method of this name."""
        return getattr(type(self), method) is not getattr(Family, method)

    def draw(self, rng: random.Random, steps: int) -> Problem:
        """`sample`, with the problem marked as this family's."""
        problem = self.sample(rng, steps)
        if not getattr(problem, "steps", None):
            raise InterpError(f"{self.name}.sample must return an interp.Problem that has steps.")
        return problem if problem.family is self else replace(problem, family=self)

    def run(self, problem: Problem, given: Mapping[str, Value]) -> dict[str, Value]:
        """`execute`, with the inputs. A model can write what no executor expects."""
        try:
            return {**problem.inputs, **self.execute(problem, given)}
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InterpError(f"{self.name}.execute failed with {error!r:.200}.") from error
