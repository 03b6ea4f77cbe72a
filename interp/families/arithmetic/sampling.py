"""Drawing procedures whose values stay small."""

import random
from itertools import permutations

from interp.errors import InterpError
from interp.families.arithmetic.procedure import Call, build_procedure

FIRST_STEP = (1, "+", 2)


def operand_pool(step: int, look_back: int) -> list[int]:
    """The variables that `step` may read: S2, then the last `look_back` computed ones."""
    return [2, *range(max(3, step + 2 - look_back), step + 2)]


def bounded_call(
    rng: random.Random, length: int, look_back: int, symbols: str = "+-", max_value: int = 99
) -> Call:
    """A procedure whose every value is an integer from 0 to `max_value`."""
    for _ in range(1000):
        values = {index: rng.randint(1, max_value // 2) for index in (1, 2)}
        values[3] = values[1] + values[2]
        steps = [FIRST_STEP]
        for step in range(2, length + 1):
            options = [
                ((left, symbol, right), value)
                for left, right in permutations(operand_pool(step, look_back), 2)
                for symbol in symbols
                if (value := exact_result(symbol, values[left], values[right])) is not None
                and 0 <= value <= max_value
            ]
            if not options:
                break
            chosen, values[step + 2] = rng.choice(options)
            steps.append(chosen)
        else:
            return Call(build_procedure(steps), values[1], values[2])
    raise InterpError(
        f"Found no {length}-step procedure with operators {symbols!r} that stays within "
        f"0 to {max_value}. Add '-' to the operators or raise the largest value."
    )


def exact_result(symbol: str, left: int, right: int) -> int | None:
    """The integer result, if there is one."""
    if symbol == "/":
        return left // right if right and left % right == 0 else None
    return {"+": left + right, "-": left - right, "*": left * right}[symbol]
