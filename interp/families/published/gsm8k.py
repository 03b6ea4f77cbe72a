"""GSM8K's graph, from the marks `<<a*b=c>>` in its worked solutions."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.published.calculations import Calculations, calculate, tidy
from interp.families.steps import Step
from interp.reading.answers import same_answer
from interp.reading.numbers import find_numbers, spelled_numbers, whole_number
from interp.reading.references import classify
from interp.reading.values import Number, from_text

MAX_MARKS = 100

_MARK = re.compile(r"<<([^<>=\n]{1,500})=([^<>=\n]{1,100})>>")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d*)?|\.\d+")
_IMPLIED: dict[Number, str] = {2: "twice|double|half|pair", 3: "thrice|triple|third"}
_IMPLIED |= {4: "fourth|quarter", 12: "dozen", 100: "hundred"}


class GSM8K(Calculations):
    """Each mark is a step. It reads an earlier one if it has that one's result as an operand.

    The prompt is the one that `--task gsm8k` has without this family.

    >>> solution = "3 * 4 = <<3*4=12>>12 eggs, less 5 is <<12-5=7>>7.\\n#### 7"
    >>> problem = GSM8K().from_row({"question": "3 hens lay 4 eggs; 5 break.", "answer": solution})
    >>> problem.operands(2), problem.execute({1: 20}).answer
    ((1,), 15)
    """

    name = "gsm8k"
    free_form = True

    def from_row(self, fields: Mapping[str, Any]) -> Problem:
        """A row whose marks do not lead to its answer stays a question with no true steps."""
        question, solution = str(fields.get("question") or ""), str(fields.get("answer", ""))
        (answer,) = classify([solution], [question]).values
        if not question or isinstance(answer, str):
            raise InterpError("A row needs a question, and a solution that ends like `#### 18`.")
        marks = _MARK.findall(solution)
        if len(marks) > MAX_MARKS:
            raise InterpError(f"A solution can have at most {MAX_MARKS} marks.")
        graph = _Graph(question)
        sound = all(graph.add(*mark) for mark in marks)
        giving = [step.name for step in graph.steps if same_answer(step.value, answer)]
        if not (sound and giving):
            return Problem(question, answer=answer)
        return Problem(
            question,
            graph.steps,
            answer,
            returns=giving[-1],
            inputs=graph.inputs,
            family=self,
            data={"formulas": graph.formulas, "guesses": graph.guesses},
        )

    def notice(self, problems: Sequence[Problem]) -> str:
        graphs = [problem for problem in problems if problem.steps]
        if not graphs:
            raise InterpError(
                "No row's answer has marks like <<3*4=12>> that lead to its result. The family "
                "gsm8k needs the worked solutions, as GSM8K publishes them."
            )
        steps = sum(len(problem.steps) for problem in graphs)
        edges = sum(len(p.operands(number)) for p in graphs for number in p.numbers.values())
        return (
            f"The marks of {len(graphs):,} of {len(problems):,} solutions give a graph, with "
            f"{steps:,} steps and {edges:,} edges. Any other row is studied without true steps. "
            f"The source of {sum(p.data['guesses'] for p in graphs):,} operands is ambiguous and "
            "was guessed: see `ambiguous` in the steps table. "
            f"{steps - sum(len(p.live) for p in graphs):,} steps count as dead, which a "
            "calculation with no mark can cause."
        )

    def counterfactual(self, problem: Problem, rng: random.Random) -> None:
        """There is none: the marks do not say everywhere that a number of the question is used."""


@dataclass
class _Graph:
    """The marks so far. `guesses` counts the operands that could have had another source."""

    question: str
    inputs: dict[str, Number] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    formulas: list[str] = field(default_factory=list)
    guesses: int = 0

    def add(self, expression: str, result: str) -> bool:
        """Add a mark's step, or say that the mark is no true calculation."""
        operands = [tidy(from_text(n.replace(",", ""))) for n in _NUMBER.findall(expression)]
        places = count()
        formula = _NUMBER.sub(lambda _: f"n{next(places)}", expression).strip()
        value = whole_number(result.strip())
        try:
            if value is None or not same_answer(value, calculate(formula, operands), relative=0.01):
                return False
        except InterpError:
            return False
        reads: list[str] = []
        guesses = self.guesses
        for operand in operands:
            reads.append(self._source(operand, reads))
        name = f"step {len(self.steps) + 1}"
        self.steps.append(Step(name, tidy(value), reads, ambiguous=self.guesses > guesses))
        self.formulas.append(formula)
        return True

    def _source(self, value: Number, reads: list[str]) -> str:
        sources = [step.name for step in self.steps if step.value == value]
        stated = bool(sources) and _states(self.question, value)
        self.guesses += len(sources) + stated > 1
        # A solution seldom computes what it does not use, so an unused result is the likelier.
        used = {*reads, *(name for step in self.steps for name in step.reads)}
        if unused := [name for name in sources if name not in used]:
            return unused[-1]
        if sources and not stated:
            return sources[-1]
        self.inputs[name := f"number {value}"] = value
        return name


def _states(question: str, value: Number) -> bool:
    """Whether the question has the number, in digits or in words."""
    if value in _IMPLIED and re.search(rf"\b(?:{_IMPLIED[value]})s?\b", question, re.I):
        return True
    return any(n.value == value for n in (*find_numbers(question), *spelled_numbers(question)))
