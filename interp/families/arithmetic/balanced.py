"""Procedures in which neither a value nor a position gives the graph away.

Values are distinct and equally long, so a restated operand names its source. Operands come evenly
from the pool, so a table of (step, source) predicts no edge.

Even draws alone would leave an early step almost always live. So the steps are dealt at random into
two threads, each of which reads only itself and the inputs. The thread without the last step is
dead, wherever its steps lie, and over many procedures every source is still read equally often.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator

from interp.errors import InterpError
from interp.families.arithmetic.procedure import Call, build_procedure
from interp.families.arithmetic.sampling import FIRST_STEP, exact_result, operand_pool

# Each procedure is the one of this many draws that best evens out those before it.
_CANDIDATES = 16
# The first step cannot be dead half of the time, and that debt must not outgrow the edges'.
_LIVE_SLACK = 4.0
_TRIES = 2000
# A step tries this many pairs from its own thread, and then as many from the whole pool.
_PAIRS = 30


def balanced_calls(
    rng: random.Random, length: int, look_back: int | None, symbols: str, max_value: int
) -> Iterator[Call]:
    """An endless cell, of which every start is as even as it can be made."""
    reads: Counter[tuple[int, int]] = Counter()
    # How much more often than in half of the procedures each step has been live.
    live: dict[int, float] = defaultdict(float)

    def excess(call: Call) -> float:
        steps = call.procedure.instructions
        edges = sum(reads[step.step, step.left] + reads[step.step, step.right] for step in steps)
        return edges + sum(live[number] for number in call.procedure.live if number < length)

    while True:
        draws = (
            balanced_call(rng, length, look_back, symbols, max_value) for _ in range(_CANDIDATES)
        )
        call = min(draws, key=excess)
        for step in call.procedure.instructions:
            reads.update([(step.step, step.left), (step.step, step.right)])
            surplus = live[step.step] + (step.step in call.procedure.live) - 0.5
            live[step.step] = max(0, min(surplus, _LIVE_SLACK))
        yield call


def balanced_call(
    rng: random.Random, length: int, look_back: int | None, symbols: str, max_value: int
) -> Call:
    """One procedure. With no `look_back`, the pool is every earlier variable."""
    allowed = value_range(max_value)
    room = length + 2 <= (max_value - allowed.start) // 2 and max_value > 2 * allowed.start
    for _ in range(_TRIES if room else 0):
        x = rng.randint(allowed.start, max_value - allowed.start)
        y = rng.randint(allowed.start, max_value - x)
        x, y = rng.sample([x, y], 2) if x != y else (x, y)
        if x != y and (call := _grow(rng, x, y, length, look_back, symbols, allowed)):
            return call
    raise InterpError(
        f"Found no {length}-step procedure with operators {symbols!r} whose values are distinct "
        f"and from {allowed.start} to {max_value}. Raise --max-value, as to "
        f"{10 ** len(str(max_value + 1)) - 1}, or widen the look-back."
    )


def value_range(max_value: int) -> range:
    """The numbers that are as long as `max_value`, and no larger."""
    return range(10 ** (len(str(max_value)) - 1), max_value + 1)


def _grow(
    rng: random.Random,
    x: int,
    y: int,
    length: int,
    look_back: int | None,
    symbols: str,
    allowed: range,
) -> Call | None:
    values = {1: x, 2: y, 3: x + y}
    taken, steps = set(values.values()), [FIRST_STEP]
    thread = {step + 2: rng.random() < 0.5 for step in range(1, length + 1)}
    for step in range(2, length + 1):
        pool = operand_pool(step, look_back) if look_back else range(1, step + 2)
        # An input serves both threads, so it gets half a step's weight in each.
        own = [v for v in pool if v <= 2] + 2 * [
            v for v in pool if thread.get(v) == thread[step + 2]
        ]
        for attempt in range(2 * _PAIRS):
            a, b = rng.choices(own if own and attempt < _PAIRS else pool, k=2)
            options = [
                ((left, symbol, right), value)
                for left, right in ((a, b), (b, a))
                for symbol in symbols
                if (value := exact_result(symbol, values[left], values[right])) in allowed
                and value not in taken
                and a != b
            ]
            if options:
                break
        else:
            return None
        chosen, values[step + 2] = rng.choice(options)
        taken.add(values[step + 2])
        steps.append(chosen)
    return Call(build_procedure(steps), x, y)
