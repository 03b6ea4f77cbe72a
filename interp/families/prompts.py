"""How a problem is put to a model, before any chat template."""

from __future__ import annotations

import random
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import cycle, islice
from typing import TYPE_CHECKING, Literal

from interp.errors import InterpError
from interp.families.instructions import TAGS
from interp.reading.typed import fill

if TYPE_CHECKING:  # a problem holds its prompter, whose methods take problems
    from interp.families.family import Family
    from interp.families.problem import Problem

Messages = tuple[dict[str, str], ...]

#: How many worked examples precede a procedure by default.
EXAMPLES = 2
#: Small models stop where an example stopped, so by default none is shorter than its problem. Past
#: this many steps, such examples would crowd the problem out of a model's context.
LONGEST_EXAMPLE = 16
# The least lengths of a short problem's examples, and the sets that longer problems take in turn.
_LEAST_STEPS = (6, 4, 2, 7, 5, 3)
_ROTATED_STEPS = ((12, 7), (11, 8), (10, 9))

_PLACEHOLDER = re.compile(r"\{(question|algorithm|x|y)\}")


@dataclass(frozen=True)
class Prompter:
    """Builds the messages for a problem.

    A procedure is preceded by worked examples of the lengths `example_steps`, or else by
    `example_count` that suit its length. Problems share these, so an engine computes them once.
    With `example_range`, each problem draws its own lengths within those bounds. `template`
    replaces our wording. The `values` format asks for each step's value with no working.
    """

    trace: bool = True
    example_steps: tuple[int, ...] = ()
    template: str | None = None
    format: Literal["working", "values"] = "working"
    example_range: tuple[int, int] | None = None
    example_count: int = 0

    def __post_init__(self) -> None:
        if self.template is None:
            return
        placeholders = set(_PLACEHOLDER.findall(self.template))
        if "question" not in placeholders and placeholders != {"algorithm", "x", "y"}:
            raise InterpError("A template needs {question}, or all of {algorithm}, {x} and {y}.")

    def messages(self, problem: Problem) -> Messages:
        if problem.given_messages:
            return problem.given_messages
        if problem.prompter != self:
            problem = replace(problem, prompter=self)
        turns: list[dict[str, str]] = []
        for example in self.examples(problem):
            turns.append({"role": "user", "content": self._ask(example, first=not turns)})
            turns.append({"role": "assistant", "content": example.solution()})
        return (*turns, {"role": "user", "content": self._ask(problem, first=not turns)})

    def example_lengths(self, problem: Problem) -> tuple[int, ...]:
        """The lengths that the family is asked for."""
        count, length = self.example_count, len(problem.steps)
        if self.example_steps:
            return self.example_steps
        if self.example_range:
            low, high = self.example_range
            rng = random.Random(f"examples/{problem.id}")
            draw = rng.sample if count <= high - low + 1 else rng.choices
            return tuple(draw(range(low, high + 1), k=count))
        if length <= LONGEST_EXAMPLE:
            return tuple(max(length, least) for least in islice(cycle(_LEAST_STEPS), count))
        # By the rule of digit sums, ids that count upwards take the three sets in turn.
        turn = sum(map(ord, problem.id)) % len(_ROTATED_STEPS)
        return tuple(islice(cycle(_ROTATED_STEPS[turn]), count))

    def examples(self, problem: Problem) -> tuple[Problem, ...]:
        if problem.family is None or not problem.family.can("sample"):
            return ()
        return _examples(self, problem.family, self.example_lengths(problem))

    def _ask(self, problem: Problem, first: bool) -> str:
        family = problem.family
        if self.template is not None:
            fields = family.template_fields(problem) if family else {"question": problem.question}
            if missing := set(_PLACEHOLDER.findall(self.template)) - set(fields):
                raise InterpError(
                    f"The template's {{{min(missing)}}} is only for procedures of arithmetic."
                )
            # Not str.format: templates hold other braces, as in \boxed{}.
            return fill(_PLACEHOLDER, self.template, fields)
        if family is None or family.free_form:
            return _ask_question(problem)
        return self._ask_procedure(family, problem) if first else problem.question

    def _ask_procedure(self, family: Family, problem: Problem) -> str:
        """The first turn of the user, before any worked example has been shown."""
        wordings = {"answer": f"Write nothing but the answer, {TAGS}", **family.other_instructions}
        has_example = family.can("sample") and self.example_lengths(problem)
        if not self.trace or family.can("write") or has_example:
            wording = wordings.get(self.format if self.trace else "answer", family.instruction)
            return f"{wording}\n\n{problem.question}"
        # With no example, a model has no other way to know what the steps are called.
        names = ", ".join(step.name for step in problem.steps)
        return (
            f"{problem.question}\n\nFind these in order: {names}. Write each on a line of its own, "
            f"as name = value. Then put the answer {TAGS}"
        )


def _ask_question(problem: Problem) -> str:
    """The user's turn for a question that the model may work through in its own way."""
    answer = {
        "number": "the final number",
        "symbolic": "the final answer",
        "text": "the final answer",
        "label": f"one of these labels ({', '.join(problem.labels)})",
        "choice": f"the letter of the right option ({', '.join(problem.labels)})",
    }[problem.answer_type]
    if problem.prompter.trace:
        return f"{problem.question}\n\nReason step by step first. Then put {answer} {TAGS}"
    return f"{problem.question}\n\nGive no explanation. Write only {answer}, {TAGS}"


def raw_prompt(messages: Messages) -> str:
    """The messages as plain text, for a model that is run without a chat template."""
    endings = {"user": "\n", "assistant": "\n\n"}
    return "".join(
        m["content"].removesuffix("\n") + endings.get(m["role"], "\n\n") for m in messages
    )


@lru_cache(maxsize=512)
def _examples(prompter: Prompter, family: Family, lengths: tuple[int, ...]) -> tuple[Problem, ...]:
    return tuple(replace(example, prompter=prompter) for example in family.examples(lengths))
