"""Drawing procedures: bounded ones, whose values stay small, and balanced ones.

In a balanced procedure, neither a value nor a position gives the graph away.
Values are distinct, so a restated operand names its source. They are equally long too, where the
operators and the look-back allow it. Operands come evenly from the pool, so a table of (step,
source) predicts no edge.

Even draws alone would leave an early step almost always live. So the steps are dealt at random into
two threads, each of which reads only itself and the inputs. The thread without the last step is
dead, wherever its steps lie, and over many procedures every source is still read equally often.
"""

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice, permutations

from interp.errors import InterpError
from interp.families.arithmetic.procedure import Call, build_procedure

FIRST_STEP = (1, "+", 2)

# Each procedure is the one of this many draws that best evens out those before it. Long procedures
# get fewer draws, of this many steps in all.
_CANDIDATES, _CANDIDATE_STEPS = 16, 1000
# The first step cannot be dead half of the time, and that debt must not outgrow the edges'.
_LIVE_SLACK = 4.0
# A step tries this many pairs from its own thread, and then as many from the whole pool.
_PAIRS = 30
# A draw that gets stuck takes back up to this many steps, or starts again if it has no more.
_UNDONE = 12
# A range is wide enough if two of this many draws succeed. The widest that is allowed gets more.
_TRIALS, _LAST_TRIALS = 40, 2000
_MOST_DIGITS = 12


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


def balanced_calls(
    rng: random.Random, length: int, look_back: int | None, symbols: str, allowed: range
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
        count = max(1, min(_CANDIDATES, _CANDIDATE_STEPS // length))
        draws = (balanced_call(rng, length, look_back, symbols, allowed) for _ in range(count))
        call = min(draws, key=excess)
        for step in call.procedure.instructions:
            reads.update([(step.step, step.left), (step.step, step.right)])
            surplus = live[step.step] + (step.step in call.procedure.live) - 0.5
            live[step.step] = max(0, min(surplus, _LIVE_SLACK))
        yield call


def balanced_call(
    rng: random.Random, length: int, look_back: int | None, symbols: str, allowed: range
) -> Call:
    """One procedure in a `value_range`. With no `look_back`, the pool is every earlier variable."""
    while not (call := _draw(rng, length, look_back, symbols, allowed)):
        pass
    return call


@cache
def value_range(length: int, look_back: int | None, symbols: str, max_value: int | None) -> range:
    """The narrowest range in which such procedures are easy to find. No seed changes it.

    >>> value_range(8, None, "+-", None), value_range(60, None, "+-", None)
    (range(10, 100), range(100, 1000))
    """
    ends = [max_value + 1] if max_value else [10**n for n in range(2, _MOST_DIGITS + 1)]
    for end in ends:
        equally_long = range(10 ** (len(str(end - 1)) - 1), end)
        roomy = 2 * (length + 2) < len(equally_long) and end > 2 * equally_long.start + 1
        # The product or the quotient of two equally long numbers has another length.
        trials = {equally_long: _TRIALS} if roomy and not set(symbols) & set("*/") else {}
        if roomy or (max_value and length + 2 <= max_value):
            trials[range(1, end)] = _LAST_TRIALS if max_value else _TRIALS
            if "+" not in symbols:
                # Differences alone soon run out of new values above 0.
                trials[range(1 - end, end)] = _TRIALS
        for allowed, count in trials.items():
            rng = random.Random("value range")
            draws = (_draw(rng, length, look_back, symbols, allowed) for _ in range(count))
            if len(list(islice(filter(None, draws), 2))) == 2:
                return allowed
    change = "Raise --max-value or leave it out" if max_value else "Add '+' and '-' to --operators"
    raise InterpError(
        f"Found no {length}-step procedure with operators {symbols!r} whose values are distinct "
        f"whole numbers up to {ends[-1] - 1}. {change}, or let values repeat with --suite bounded."
    )


def _inputs(rng: random.Random, allowed: range) -> list[int]:
    if allowed.start <= 1:
        # Every number of digits is as likely, since products and long sums need small inputs.
        return [int((allowed.stop / 2) ** rng.random()) for _ in range(2)]
    x = rng.randint(allowed.start, allowed[-1] - allowed.start)
    y = rng.randint(allowed.start, allowed[-1] - x)
    return rng.sample([x, y], 2) if x != y else [x, y]


def _draw(
    rng: random.Random, length: int, look_back: int | None, symbols: str, allowed: range
) -> Call | None:
    """One try at a procedure, which fails if too many steps find no new value."""
    x, y = _inputs(rng, allowed)
    if x == y:
        return None
    values = {1: x, 2: y, 3: x + y}
    taken, steps = set(values.values()), [FIRST_STEP]
    side = {variable: rng.random() < 0.5 for variable in range(3, length + 3)}
    threads = {one: [variable for variable in side if side[variable] == one] for one in (0, 1)}
    inputs, setbacks, furthest = [2] if look_back else [1, 2], 0, 0
    while (variable := len(steps) + 3) in side:
        oldest, thread = max(3, variable - (look_back or length)), threads[side[variable]]
        in_reach = range(bisect_left(thread, oldest), bisect_left(thread, variable))
        for attempt in range(2 * _PAIRS):
            if attempt < _PAIRS:
                # An input serves both threads, so it gets half a step's weight in each.
                places = rng.choices(range(-len(inputs), 2 * len(in_reach)), k=2)
                a, b = (inputs[n] if n < 0 else thread[in_reach[n % len(in_reach)]] for n in places)
            else:
                places = rng.choices(range(-len(inputs), variable - oldest), k=2)
                a, b = (inputs[n] if n < 0 else oldest + n for n in places)
            options = [
                ((left, symbol, right), value)
                for left, right in ((a, b), (b, a))
                for symbol in symbols
                if (value := exact_result(symbol, values[left], values[right])) is not None
                and value in allowed
                and value not in taken
                and a != b
            ]
            if options:
                chosen, values[variable] = rng.choice(options)
                taken.add(values[variable])
                steps.append(chosen)
                break
        else:
            setbacks, furthest = 1 + setbacks * (variable <= furthest), max(furthest, variable)
            if len(steps) <= _UNDONE or setbacks > _UNDONE:
                return None
            for _ in range(rng.randint(1, _UNDONE)):
                steps.pop()
                taken.remove(values.popitem()[1])
    return Call(build_procedure(steps), x, y)
