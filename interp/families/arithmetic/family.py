"""Arithmetic as a family."""

import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from interp.errors import InterpError
from interp.families.arithmetic.procedure import Call, operation_name, parse_typed_procedure
from interp.families.arithmetic.sampling import balanced_call, bounded_call, value_range
from interp.families.family import Family
from interp.families.instructions import TAGS
from interp.families.problem import Problem
from interp.families.steps import CheckedSteps, Operation, Step
from interp.reading.values import Number, Value, from_text

_INPUTS = re.compile(r"\s*x\s*=\s*(\S+?),?\s+y\s*=\s*(\S+)\s*\Z")

_POSED = re.compile(r"^Final Step: Return S\d+\s+(?P<inputs>x = \S+, y = \S+)$", re.M)


class Arithmetic(Family):
    """Procedures like `Step 2: S4 = S2 * S3`. A problem's `data` is its `Call`."""

    name = "arithmetic"
    instruction = (
        "Run this procedure. Write every step in order with its value, then put the returned value "
        f"{TAGS}"
    )
    other_instructions = {  # noqa: RUF012
        "values": "Run this procedure. Write every new variable in order with its value and no "
        f"working, then put the returned value {TAGS}",
        "answer": f"Run this procedure. Write nothing but the returned value, {TAGS}",
    }
    formats = ("working", "values")
    stem = "S"
    aliases = (("x", "S1"), ("y", "S2"))
    stop = ("\nfunction(x, y):",)

    look_back: PositiveInt | None = None
    operators: Annotated[str, Field(pattern=r"^[-+*/]{1,4}$")] = "+-"
    max_value: Annotated[int | None, Field(ge=2)] = None

    def sample(self, rng: random.Random, steps: int) -> Problem:
        allowed = value_range(steps, self.look_back, self.operators, self.max_value)
        call = balanced_call(rng, steps, self.look_back, self.operators, allowed)
        return procedure_problem("", call)

    def examples(self, lengths: Sequence[int]) -> list[Problem]:
        try:
            return super().examples(lengths)
        except InterpError:  # an example can be longer than the problems, and need more room
            return Bounded().examples(lengths)

    def parse(self, question: str) -> Problem:
        if inputs := _INPUTS.search(question[-10_000:]):
            with suppress(ValueError):
                x, y = map(from_text, inputs.groups())
                procedure = parse_typed_procedure(question[: -len(inputs[0])])
                return procedure_problem("", Call(procedure, x, y))
        raise InterpError("The procedure must end with a line like 'x = 7, y = 3'.")

    def execute(self, problem: Problem, given: Mapping[str, Value]) -> dict[str, Value]:
        call = problem.data
        values = call.procedure.execute(call.x, call.y, {int(n[1:]): v for n, v in given.items()})
        return {f"S{index}": value for index, value in values.items()}

    def write(self, problem: Problem, step: Step, values: Mapping[str, Value]) -> str:
        if problem.prompter.format == "values":
            return f"{step.name} = {values[step.name]}"
        assert isinstance(step, Operation)
        left, right = (values[name] for name in step.reads)
        return f"{step.instruction} = {left} {step.symbol} {right} = {values[step.name]}"

    def next_problem(self, problem: Problem, text: str) -> int | None:
        call = problem.data
        other = (m for m in _POSED.finditer(text) if m["inputs"] != f"x = {call.x}, y = {call.y}")
        posed = next(other, None)
        # Before any step of its own, the model may be repeating a worked example's question.
        if posed and any(self.read(problem, text[: posed.start()])):
            return posed.start("inputs")
        return None

    def budget(self, problem: Problem) -> int:
        call = problem.data
        if not problem.prompter.trace:
            return 64 + len(str(call.result))
        # A step restates two operands and gives a result, and a digit can be a token.
        return sum(36 + 4 * min(len(str(value)), 40) for value in call.values.values())

    def template_fields(self, problem: Problem) -> dict[str, Any]:
        call = problem.data
        return {"question": call, "algorithm": call.procedure, "x": call.x, "y": call.y}

    def counterfactual(self, problem: Problem, rng: random.Random) -> Problem | None:
        name = rng.choice("xy")
        value: Number = getattr(problem.data, name)
        shift = rng.randint(1, 9)
        other = round(value - shift if value > shift else value + shift, 6)
        try:
            changed = procedure_problem(problem.id, replace(problem.data, **{name: other}))
        except InterpError:  # its values outgrow the limit
            return None
        return replace(changed, tags=problem.tags, prompter=problem.prompter, family=problem.family)


class Bounded(Arithmetic):
    """The suites `bounded` and `paper`, in whose worked examples values may repeat too."""

    name = "arithmetic"

    def sample(self, rng: random.Random, steps: int) -> Problem:
        return procedure_problem("", bounded_call(rng, steps, look_back=2))


_DEFAULT = Arithmetic()


@dataclass(frozen=True)
class _Steps(CheckedSteps):
    """The published suite has millions of steps, and writing it out needs none of them."""

    call: Call

    @cached_property
    def made(self) -> tuple[Step, ...]:
        return tuple(
            Operation(
                f"S{one.variable}",
                self.call.values[one.variable],
                (f"S{one.left}", f"S{one.right}"),
                instruction=str(one),
                symbol=one.symbol,
                cancels=one.variable in self.call.residues,
            )
            for one in self.call.procedure.instructions
        )

    def __len__(self) -> int:
        return len(self.call.procedure)

    def __getitem__(self, index: Any) -> Any:
        return self.made[index]


def procedure_problem(
    id: str, call: Call, family: Arithmetic = _DEFAULT, /, **tags: str | int
) -> Problem:
    """The problem of executing `call`. Tags that are not given are read off the procedure."""
    symbols = {step.symbol for step in call.procedure.instructions[1:]} or {"+"}
    seen: dict[str, str | int] = {
        "task": "procedures",
        "look_back": call.procedure.look_back,
        "operation": operation_name("".join(symbols)),
        "number_type": "int" if isinstance(call.x, int) and isinstance(call.y, int) else "float",
    }
    return Problem(
        str(call),
        _Steps(call),
        call.result,
        returns=f"S{call.procedure.returns}",
        inputs={"S1": call.x, "S2": call.y},
        id=id,
        family=family,
        data=call,
        tags=seen | tags,
        answer_type="number",
    )
