"""The true steps of a problem, and what makes a list of them a graph."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from graphlib import CycleError, TopologicalSorter
from numbers import Integral, Real

from interp.errors import InterpError
from interp.reading.values import MAX_DIGITS, Value, from_text

MAX_STEPS = 10_000

# "007" and "nan" stay words.
_PLAIN_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?")


@dataclass(frozen=True)
class Step:
    """One step of a procedure: its name, its true value, and the names that it reads.

    A value is a number or a word. `reads` names earlier steps, or the problem's inputs.
    `instruction` is the part of the question that asks for this step, if there is one.
    `ambiguous` says that `reads` is a guess, as when it was derived from a worked solution.

    >>> Step("b", "3", reads=["a"])
    Step(name='b', value=3, reads=('a',), instruction=None, ambiguous=False)
    """

    name: str
    value: Value
    reads: Sequence[str] = ()
    _: KW_ONLY
    instruction: str | None = None
    ambiguous: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InterpError(f"A step's name must be text, not {self.name!r:.60}.")
        reads = [self.reads] if isinstance(self.reads, str) else self.reads
        if not isinstance(reads, list | tuple) or not all(isinstance(n, str) for n in reads):
            raise InterpError(f"Step {self.name!r} must read a list of names, not {reads!r:.60}.")
        object.__setattr__(self, "name", self.name.strip())
        object.__setattr__(self, "reads", tuple(name.strip() for name in reads))
        object.__setattr__(self, "value", as_value(self.value))


@dataclass(frozen=True, kw_only=True)
class Operation(Step):
    """A step that applies `symbol`, one of `+ - * /`, to its two `reads`.

    Knowing that, grading tells finer kinds of error, and drafts follow a model's own operands.
    `cancels` says that the value is 0 but for the rounding of floats, so that 0 is right too.
    """

    symbol: str
    cancels: bool = False


class CheckedSteps(Sequence[Step]):
    """Steps that follow from the question and are known to be a graph, so can be made on demand."""


def as_value(value: object) -> Value:
    """A number if `value` is one or is the text of one, else a word.

    >>> as_value("3"), as_value(" red "), as_value(True)
    (3, 'red', 'True')
    """
    if isinstance(value, str | bool) and (text := str(value).strip()):
        plain = len(text) <= MAX_DIGITS and _PLAIN_NUMBER.fullmatch(text)
        return from_text(text) if plain else text
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise InterpError(f"A value must be a number or a word, not {value!r:.60}.")


def checked_steps(
    steps: Iterable[Step], inputs: Mapping[str, Value], returns: str | None
) -> tuple[Step, ...]:
    """The steps, once it is sure that each has its own name and reads only what comes before."""
    listed = tuple(steps)
    if not all(isinstance(step, Step) for step in listed):
        raise InterpError("A problem's steps must be a list of interp.Step.")
    if len(listed) > MAX_STEPS:
        raise InterpError(f"A procedure can have at most {MAX_STEPS:,} steps.")
    defined = set(inputs)
    for step in listed:
        if step.name in defined:
            raise InterpError(f"The name {step.name!r} is used twice. Give each step its own.")
        if missing := [name for name in step.reads if name not in defined]:
            raise InterpError(_why_undefined(listed, step, missing[0]))
        defined.add(step.name)
    if returns is not None and returns not in defined:
        raise InterpError(f"`returns` is {returns!r}, which is the name of no step.")
    return listed


def _why_undefined(steps: Sequence[Step], step: Step, name: str) -> str:
    graph = {one.name: one.reads for one in steps}
    if name not in graph:
        return f"Step {step.name!r} reads {name!r}, which is the name of no step or input."
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return f"The steps form a cycle: {' reads '.join(map(repr, error.args[1][::-1])):.200}."
    return f"Step {step.name!r} reads {name!r}, which comes later. List the steps in order."
