"""Every mistake of a written step, in words.

The table `steps` has one kind of error for a step, and none where wrong operands happen to give the
right value. So the response is read again, if its family is built in.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from interp.charts.records import clipped
from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.registry import BUILT_IN, load_family
from interp.families.scoring.grading import same_value
from interp.families.scoring.operations import result_of
from interp.families.steps import Operation
from interp.reading.answers import follows
from interp.reading.response import Operand, WrittenStep
from interp.reading.values import OPERATIONS, Value
from interp.stats.tables import Row

_KINDS = {
    "wrong_operand": "read a wrong value",
    "wrong_operation": "used the wrong operation",
    "operands_swapped": "swapped its operands",
    "skipped": "was skipped",
    "ended_early": "was left out, as the response ended early",
}


@dataclass
class Review:
    """A step's mistakes as clauses, and its edges from inputs as a name, a value and a kind."""

    wrong_fetch: bool
    mistakes: list[str] = field(default_factory=list)
    inputs: list[tuple[str, Value, str]] = field(default_factory=list)


def review(row: Row, steps: Mapping[int, Row]) -> dict[int, Review]:
    """For each of a problem's rows of `steps`, given its row of `problems`."""
    reviews = {}
    with suppress(InterpError):
        if row.get("family") in BUILT_IN and "question" in row:
            problem = load_family(row["family"]).parse(row["question"])
            values = dict(problem.inputs)
            for written in problem.read(row.get("response", "")).steps:
                step = steps.get(written.number, {})
                if written.value is not None and step.get("start") == written.start:
                    reviews[written.number] = _review(problem, written, step, values, row)
                    values[problem.steps[written.number - 1].name] = written.value
    for number, step in steps.items():
        made = reviews.setdefault(number, Review(False))
        if not made.mistakes and (kind := step.get("error_kind", "unread")) != "unread":
            due, used = ({*step.get(key, ())} & {*steps} for key in ("operands", "used"))
            read, missed = (
                " and ".join(f"step {n} ({steps[n].get('written')})" for n in sorted(sources))
                for sources in (used - due, due - used)
            )
            made.wrong_fetch = bool(kind == "wrong_operand" or (read and missed))
            swap = read and missed and f"read {read} in place of {missed}"
            made.mistakes.append(swap or _KINDS.get(kind, "gave a wrong result"))
    return reviews


def _review(
    problem: Problem, written: WrittenStep, step: Row, values: Mapping[str, Value], row: Row
) -> Review:
    true_step, made = problem.steps[written.number - 1], Review(False)
    missed, strays, restated = list(true_step.reads), [], []
    for operand in written.operands:
        if fitting := [name for name in missed if _is_fetch_of(name, operand, values)]:
            missed.remove(fitting[0])
            restated.append(fitting[0])
        # Working may hold constants, so a bare number in a step that comes out right is no stray.
        elif operand.name or isinstance(true_step, Operation) or not step.get("consistent"):
            strays.append(operand)
    names = tuple(operand.name for operand in written.operands)
    lines = [n for n, other in enumerate(problem.steps, 1) if other.reads == names and names[1:]]
    if lines and set(names) != set(true_step.reads):
        nearest = min(lines, key=lambda number: abs(number - written.number))
        made.mistakes.append(f"took the operands of step {nearest}'s line")
    kinds = [(name, "used") for name in restated]
    # An operand that has the right name and the wrong value stands for that name.
    missed.sort(key=lambda name: name in names)
    for operand in strays[: len(missed)]:
        missed.remove(due := operand.name if operand.name in missed else missed[0])
        holders = [name for name in values if _is_fetch_of(name, operand, values)] or [
            name for name, held in values.items() if _is_same(operand.value, held)
        ]
        made.mistakes.append(_misread(operand, holders, due, values))
        made.wrong_fetch = True
        kinds += [(due, "missed"), *((n, "possible" if holders[1:] else "wrong") for n in holders)]
    kinds += [(name, "true") for name in (*restated, *missed)]
    made.inputs = [(name, values[name], kind) for name, kind in kinds if name in problem.inputs]
    if isinstance(true_step, Operation):
        made.mistakes += _miscomputed(true_step, written, step.get("error_kind"), row["response"])
    return made


def _is_same(shown: Value | None, held: Value) -> bool:
    return shown is not None and same_value(shown, held)


def _is_fetch_of(name: str, operand: Operand, values: Mapping[str, Value]) -> bool:
    """Whether neither the operand's name nor its value speaks against it."""
    unknown = operand.value is None or name not in values
    return operand.name in (None, name) and (unknown or _is_same(operand.value, values[name]))


def _misread(operand: Operand, holders: list[str], due: str, values: Mapping[str, Value]) -> str:
    shown = values.get(operand.name or "") if operand.value is None else operand.value
    read, wanted = (clipped(str(value), 12) for value in (shown, values.get(due, "not written")))
    source = " or ".join(holders[-3:]) or "a value that nothing before it holds"
    if shown is None:
        return f"named {operand.name} in place of {due} ({wanted})"
    named = "named and " if operand.name in holders else f"named {operand.name} and "
    named *= operand.name not in (None, due)
    return f"{named}read {source} ({read}) in place of {due} ({wanted})"


def _miscomputed(
    step: Operation, written: WrittenStep, kind: str | None, text: str
) -> Iterator[str]:
    """What is wrong even with the operands that it shows."""
    if kind in ("wrong_operation", "operands_swapped"):
        yield _KINDS[kind]
    shown = [o.value for o in written.operands if not isinstance(o.value, str | None)]
    symbols = OPERATIONS if kind == "wrong_operation" else [step.symbol]
    if len(shown) == 2 and not any(follows(written, result_of(s, *shown), text) for s in symbols):
        left, right, value = (clipped(str(number), 12) for number in (*shown, written.value))
        yield f"got {value} from {left} and {right}, which is a wrong result"
