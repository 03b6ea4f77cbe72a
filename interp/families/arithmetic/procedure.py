"""Procedures: their text, their values and their dependency graph.

Variables are known by their index: S1 is x, S2 is y, and step t defines S(t+2).
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import cached_property
from typing import Any

from interp.errors import InterpError
from interp.families.steps import MAX_STEPS
from interp.reading.values import OPERATIONS, Number, apply, is_finite

#: The published names of the sets of operators.
SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "mixed": "+-*/"}
_PREAMBLE = re.compile(r"function\s*\(\s*x\s*,\s*y\s*\)\s*:?|let\s+(s1\s*=\s*x|s2\s*=\s*y)", re.I)
_STEP = re.compile(
    r"step\s*(\d{1,9})\s*:\s*s(\d{1,9})\s*=\s*s(\d{1,9})\s*([-+*/])\s*s(\d{1,9})", re.I
)
_RETURN = re.compile(r"(?:final\s+step\s*:\s*)?return\s+s(\d{1,9})", re.I)
_TYPESET = str.maketrans("−–×÷", "--*/")


@dataclass(frozen=True)
class Instruction:
    """Step `step` of a procedure: `S{step + 2} = S{left} {symbol} S{right}`."""

    step: int
    left: int
    symbol: str
    right: int

    @property
    def variable(self) -> int:
        return self.step + 2

    @property
    def operand_steps(self) -> tuple[int, ...]:
        """The earlier steps whose values this one reads. Inputs are not steps."""
        return tuple(sorted({index - 2 for index in (self.left, self.right) if index > 2}))

    def __str__(self) -> str:
        return f"Step {self.step}: S{self.variable} = S{self.left} {self.symbol} S{self.right}"


@dataclass(frozen=True)
class Procedure:
    """Instructions in order, and the index of the variable that is returned."""

    instructions: tuple[Instruction, ...]
    returns: int

    def __len__(self) -> int:
        return len(self.instructions)

    def __str__(self) -> str:
        steps = "\n".join(map(str, self.instructions))
        head = "function(x, y):\nLet S1 = x\nLet S2 = y"
        return f"{head}\n{steps}\nFinal Step: Return S{self.returns}"

    def execute(self, x: Number, y: Number, given: Mapping[int, Any] = {}) -> dict[int, Number]:
        """Every variable's value, by index. A variable in `given` takes that value instead.

        >>> parse_procedure("Step 1: S3 = S1 + S2\\nFinal Step: Return S3").execute(2, 5)
        {1: 2, 2: 5, 3: 7}
        """
        values = {1: x, 2: y}
        for step in self.instructions:
            if (value := given.get(step.variable)) is None:
                value = apply(step.symbol, values[step.left], values[step.right])
            values[step.variable] = value
        return values

    @cached_property
    def live(self) -> frozenset[int]:
        """The steps on which the returned variable depends."""
        needed = {self.returns - 2}
        for instruction in reversed(self.instructions):
            if instruction.step in needed:
                needed.update(instruction.operand_steps)
        return frozenset(step for step in needed if step > 0)

    @property
    def look_back(self) -> int:
        """The furthest that any step reaches back for an operand, in steps."""
        return max((i.step - s for i in self.instructions for s in i.operand_steps), default=1)


@dataclass(frozen=True)
class Call:
    """A procedure with its inputs."""

    procedure: Procedure
    x: Number
    y: Number

    @cached_property
    def values(self) -> dict[int, Number]:
        """The true value of every variable, by index."""
        return self.procedure.execute(self.x, self.y)

    @property
    def result(self) -> Number:
        return self.values[self.procedure.returns]

    @cached_property
    def residues(self) -> frozenset[int]:
        """The variables that are 0 but for the rounding of floats, as 0.1 + 0.2 - 0.1 - 0.2 is."""
        if not any(isinstance(value, float) for value in self.values.values()):
            return frozenset()
        with localcontext(Context(prec=60, traps=[])):
            precise = {1: Decimal(str(self.x)), 2: Decimal(str(self.y))}
            for step in self.procedure.instructions:
                operands = precise[step.left], precise[step.right]
                precise[step.variable] = OPERATIONS[step.symbol](*operands)
            return frozenset(
                index
                for index, value in self.values.items()
                if abs(precise[index]) * 10**20 < abs(Decimal(value)) and is_finite(value)
            )

    def __str__(self) -> str:
        return f"{self.procedure}\n\nx = {self.x}, y = {self.y}"


def build_procedure(steps: Iterable[tuple[int, str, int]]) -> Procedure:
    """The procedure of these `(left, symbol, right)` steps that returns its last variable."""
    instructions = tuple(Instruction(number, *step) for number, step in enumerate(steps, 1))
    return Procedure(instructions, instructions[-1].variable)


def operation_name(symbols: str) -> str:
    return next((name for name, signs in SYMBOLS.items() if signs == symbols), "mixed")


def parse_procedure(text: str) -> Procedure:
    """Read a procedure. Letter case, spacing and blank lines do not matter."""
    instructions: list[Instruction] = []
    returns = None
    for number, raw in enumerate(text.translate(_TYPESET).splitlines(), 1):
        line = raw.strip().removesuffix(".")
        if not line or _PREAMBLE.fullmatch(line):
            continue
        where = f"Procedure line {number} ({line[:60]!r})"
        if returns is not None:
            raise InterpError(f"{where} comes after the Return line.")
        if match := _STEP.fullmatch(line):
            instructions.append(_instruction(match, len(instructions) + 1, where))
        elif match := _RETURN.fullmatch(line):
            returns = int(match[1])
            if not 1 <= returns <= len(instructions) + 2:
                raise InterpError(f"{where} returns S{returns}, which is never defined.")
        else:
            raise InterpError(f"{where} is not like 'Step 2: S4 = S2 * S3'.")
    if not instructions:
        raise InterpError("The procedure has no step like 'Step 1: S3 = S1 + S2'.")
    if returns is None:
        raise InterpError("The procedure does not end with a line like 'Final Step: Return S4'.")
    return Procedure(tuple(instructions), returns)


def _instruction(match: re.Match[str], step: int, where: str) -> Instruction:
    if step > MAX_STEPS:
        raise InterpError(f"A procedure can have at most {MAX_STEPS:,} steps.")
    instruction = Instruction(step, int(match[3]), match[4], int(match[5]))
    if (int(match[1]), int(match[2])) != (step, instruction.variable):
        raise InterpError(f"{where} should be step {step} and define S{instruction.variable}.")
    for operand in (instruction.left, instruction.right):
        if not 1 <= operand < instruction.variable:
            raise InterpError(f"{where} uses S{operand} before it is defined.")
    return instruction


def parse_typed_procedure(text: str) -> Procedure:
    """As `parse_procedure`, but `;` ends a line too, and labels and Return are optional."""
    lines = [line.strip() for line in re.split(r"[;\n]|\\n", text) if line.strip()]
    step = 0
    for index, line in enumerate(lines):
        step += bool(re.match(r"s(tep)?\s*\d", line, re.I))
        if re.match(r"s\d", line, re.I):
            lines[index] = f"Step {step}: {line}"
    if not any(_RETURN.match(line) for line in lines):
        lines.append(f"Return S{step + 2}")
    return parse_procedure("\n".join(lines))
