"""The `program` family: a step is an executed line of a small Python program."""

import ast
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from interp.errors import InterpError
from interp.families.family import Family
from interp.families.instructions import TAGS, spans_in_prompt
from interp.families.problem import Problem
from interp.families.program.code import Code, parse_program
from interp.families.program.executor import MAX_STEPS, Executed, follow
from interp.families.program.reading import read_lines
from interp.families.program.sampling import sample_source
from interp.families.steps import Step, as_value
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span
from interp.reading.values import Number, Value

_TRUTHS = {"True": True, "False": False}


class Program(Family):
    """Python with reassignment, `if` and bounded loops. It is parsed, and never run.

    Operands come from the `look_back` variables that were set last. `control` is the chance that a
    statement is an `if` or a loop.

    >>> problem = Program().parse("a = 4\\nif a > 5:\\n    a = 0\\nprint(a + 1)")
    >>> print(problem.solution())
    if a > 5: 4 > 5 is False
    print(a + 1): 4 + 1 = 5
    <answer>5</answer>
    >>> problem.execute({1: "True"}).answer
    1
    """

    name = "program"
    instruction = (
        "Trace this Python program. Write every line that runs, in order, with its value, then put "
        f"the printed value {TAGS}"
    )
    strays = True
    example_words = ("if ", "for ")

    look_back: Annotated[int, Field(ge=1)] = 3
    control: Annotated[float, Field(ge=0, le=1)] = 0.4

    def sample(self, rng: random.Random, steps: int) -> Problem:
        if steps > MAX_STEPS:
            raise InterpError(f"A program can have at most {MAX_STEPS} steps.")
        return self.parse(sample_source(rng, steps, self.look_back, self.control))

    def parse(self, question: str) -> Problem:
        code, executed = _followed(question)
        lines = {line: question[slice(*span)] for line, span in code.spans(question).items()}
        steps = [
            Step(step.name, step.value, step.reads, instruction=lines[step.line])
            for step in executed.values()
        ]
        return Problem(question, steps, inputs=code.inputs, family=self)

    def execute(self, problem: Problem, given: Mapping[str, Value]) -> Mapping[str, Value]:
        return {name: as_value(step.value) for name, step in _rerun(problem, given).items()}

    def write(self, problem: Problem, step: Step, values: Mapping[str, Value]) -> str:
        executed = _followed(problem.question)[1][step.name]
        if any(values.get(name) != problem.values[name] for name in step.reads):
            # Other values can take another branch, whose lines are no steps but set variables.
            executed = _rerun(problem, values).get(step.name, executed)
        line, value = executed.line, str(values[step.name])
        held = {name: str(number) for name, number in executed.held.items()}
        filled = re.sub(r"(?<![\w.])\w+", lambda word: held.get(word[0], word[0]), line.code)
        # `b = a = 7` shows its operand and its value at once.
        copies = isinstance(line.expressions[0], ast.Name) or not held
        working = value if copies else f"{filled} = {value}"
        if line.kind == "assign":
            shown = f"{line.code} = " if line.code != value else ""
            return f"{line.target} = {shown}{working}"
        if line.kind == "print":
            return f"print({line.code}): {working}"
        if line.kind == "for":
            return f"for {line.target} in range({line.code}): {line.target} = {value}"
        return f"{line.kind} {line.code}: {filled} is {value}"

    def read(self, problem: Problem, text: str) -> Iterable[WrittenStep]:
        code, executed = _followed(problem.question)
        return read_lines(code, list(executed.values()), text)

    def words(self, problem: Problem) -> Sequence[str]:
        return list(_TRUTHS)

    def instruction_spans(self, problem: Problem, prompt: str) -> dict[int, Span]:
        code, executed = _followed(problem.question)
        spans = code.spans(problem.question)
        return spans_in_prompt(
            problem.question, prompt, [spans[step.line] for step in executed.values()]
        )


@lru_cache(maxsize=1024)
def _followed(question: str) -> tuple[Code, dict[str, Executed]]:
    """The program, and its executed lines by their names."""
    try:
        code = parse_program(question)
        run = follow(code)
        if run.failure:
            raise run.failure
    except InterpError as error:
        raise InterpError(f"Cannot follow the program. {error}") from error
    return code, {step.name: step for step in run.steps}


def _rerun(problem: Problem, given: Mapping[str, Value]) -> dict[str, Executed]:
    """The steps that still run when those in `given` take these values."""
    code, executed = _followed(problem.question)
    overrides = {step.moment: _number(given[n]) for n, step in executed.items() if n in given}
    ran = {step.moment: step for step in follow(code, overrides).steps}
    return {name: ran[step.moment] for name, step in executed.items() if step.moment in ran}


def _number(value: Value) -> Number:
    if isinstance(value, str) and value.title() not in _TRUTHS:
        raise InterpError(f"A line of a program cannot have the value {value!r:.60}.")
    return _TRUTHS[value.title()] if isinstance(value, str) else value
