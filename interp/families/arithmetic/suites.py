"""The suites: `balanced`, the default, `bounded`, and `paper`, the published benchmark."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from interp.families.arithmetic.family import Arithmetic, Bounded, procedure_problem
from interp.families.arithmetic.procedure import SYMBOLS, Call, build_procedure, operation_name
from interp.families.arithmetic.sampling import (
    FIRST_STEP,
    balanced_calls,
    bounded_call,
    operand_pool,
    value_range,
)
from interp.families.problem import Problem
from interp.reading.values import Number

PAPER_SEED = 434
PAPER_LENGTHS = tuple(range(5, 96, 10))
PAPER_ROWS_PER_LENGTH = 100

_BOUNDED = Bounded()


def dataset_name(range: object, number_type: object, look_back: object, operation: object) -> str:
    """A dataset's path in the published layout, without the suffix."""
    return f"range_{str(range).replace('-', '_')}/{number_type}/look_back{look_back}/{operation}"


@dataclass(frozen=True)
class PaperDataset:
    """One of the 55 published datasets."""

    low: int
    high: int
    number_type: str
    operation: str
    look_back: int

    @property
    def range(self) -> str:
        return f"{self.low}-{self.high}"

    @property
    def name(self) -> str:
        return dataset_name(self.range, self.number_type, self.look_back, self.operation)

    def problems(self) -> Iterator[Problem]:
        """All 1,000 rows. The order of the random draws is what makes them the published ones."""
        rng = random.Random(PAPER_SEED)
        lengths = (n for n in PAPER_LENGTHS for _ in range(PAPER_ROWS_PER_LENGTH))
        for row, length in enumerate(lengths):
            steps = [FIRST_STEP]
            for step in range(2, length + 1):
                symbol = rng.choice(SYMBOLS[self.operation])
                pool = operand_pool(step, self.look_back)
                left = rng.choice(pool)
                steps.append((left, symbol, rng.choice([v for v in pool if v != left])))
            yield procedure_problem(
                f"{self.name}/{row}",
                Call(build_procedure(steps), *self._inputs(rng)),
                _BOUNDED,
                task="paper",
                look_back=self.look_back,
                operation=self.operation,
                range=self.range,
            )

    def _inputs(self, rng: random.Random) -> Sequence[Number]:
        if self.number_type == "int":
            return rng.choices(range(self.low, self.high), k=2)
        return [round(rng.uniform(self.low, self.high), 3) for _ in range(2)]


PAPER_DATASETS = tuple(
    PaperDataset(low, high, number_type, operation, look_back)
    for low, high in [(0, 1), (1, 10), (10, 100)]
    for number_type in (["int", "float"] if low else ["float"])
    for operation in SYMBOLS
    for look_back in (range(1, 8) if operation == "mixed" else [1])
)


def bounded_problems(
    length: int, look_back: int, n: int, seed: int, symbols: str = "+-", max_value: int = 99
) -> list[Problem]:
    """One cell of the bounded suite. It does not depend on which other cells a study has."""
    rng = random.Random(f"bounded/{seed}/{length}/{look_back}")
    return [
        procedure_problem(
            f"steps{length}/look_back{look_back}/{row}",
            bounded_call(rng, length, look_back, symbols, max_value),
            _BOUNDED,
            task="bounded",
            look_back=look_back,
            operation=operation_name(symbols),
            range=f"0-{max_value}",
        )
        for row in range(n)
    ]


def balanced_problems(
    length: int,
    look_back: int | None,
    n: int,
    seed: int,
    symbols: str = "+-",
    max_value: int | None = None,
) -> Iterator[Problem]:
    """One cell of the balanced suite. With no `look_back`, a step may read any variable."""
    rng = random.Random(f"balanced/{seed}/{length}/{look_back}")
    allowed = value_range(length, look_back, symbols, max_value)
    family = Arithmetic(operators=symbols, max_value=max_value)
    name = f"balanced/steps{length}" + (f"/look_back{look_back}" if look_back else "")
    tags: dict[str, str | int] = {
        "task": "balanced",
        **({"look_back": look_back} if look_back else {}),
        "operation": operation_name(symbols),
        "number_type": "int",
        "range": f"{allowed[0]}-{allowed[-1]}",
    }
    for row, call in enumerate(islice(balanced_calls(rng, length, look_back, symbols, allowed), n)):
        yield replace(procedure_problem(f"{name}/{row}", call, family), tags=tags)


def published_row(row_id: int, call: Call) -> dict[str, Any]:
    """A problem in the layout of the published JSON Lines files."""
    return {
        "id": row_id,
        "num_steps": len(call.procedure),
        "algorithm": str(call.procedure),
        "x": call.x,
        "y": call.y,
        "intermediate_values": [str(value) for value in call.values.values()],
        "expected_output": str(call.result),
    }
