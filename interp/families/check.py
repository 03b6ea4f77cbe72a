"""Whether a family's sampler, executor, writer and reader agree with one another."""

import json
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from interp.errors import InterpError
from interp.families.counterfactuals import counterfactual
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.records import problem_from_row, problem_record
from interp.families.registry import FamilyLike, load_family
from interp.families.scoring.grading import same_value
from interp.families.settings import current_code
from interp.families.steps import as_value
from interp.reading.answers import matches
from interp.reading.values import Value


@current_code()
def check_family(
    family: FamilyLike,
    *,
    steps: Iterable[int] | None = None,
    n: int = 10,
    seed: int = 0,
    settings: Mapping[str, Any] = {},
) -> str:
    """Try a family on `n` problems of each length, with no model, and say what was found.

    `family` is a class, an instance, or anything that `--family` takes. The first disagreement
    raises an InterpError that shows the problem and the text at fault.

    >>> print(check_family("variables", steps=[4], n=3))
    variables: sample, execute, write and read agree on 3 problems.
    """
    loaded = load_family(family, settings)
    if not loaded.can("execute"):
        raise InterpError(f"The family {loaded.name} has no `execute` to check its steps against.")
    problems = []
    for length in loaded.lengths if steps is None else steps:
        drawn, again = (_draw(loaded, length, n, seed) for _ in range(2))
        if [p.question for p in drawn] != [p.question for p in again]:
            raise InterpError(f"{loaded.name}.sample must draw from its `rng` alone.")
        problems += drawn
    if not problems:
        raise InterpError("check_family needs at least one length, and an n of 1 or more.")
    rng = random.Random(seed)
    for problem in problems:
        check_problem(problem, rng)
    verdict = f"{loaded.name}: sample, execute, write and read agree on {len(problems)} problems."
    return "\n".join([verdict, *_gaps(problems, rng)])


def check_problem(problem: Problem, rng: random.Random) -> None:
    """Raise an InterpError if the problem's family contradicts itself on it."""
    assert problem.family is not None
    try:
        _check_truth(problem)
        for format in problem.family.formats:
            asked = replace(problem, prompter=replace(problem.prompter, format=format))  # type: ignore[arg-type]
            _check_text(asked, problem.values)
            for number in range(1, len(problem.steps) + 1):
                _check_override(asked, number, rng)
        if other := counterfactual(problem, rng):
            _check_truth(other)
        _check_row(problem)
    except InterpError as error:
        raise InterpError(f"{error}\n\nThe problem:\n{problem.question}") from error


def _draw(family: Family, length: int, n: int, seed: int) -> list[Problem]:
    rng = random.Random(f"check/{seed}/{length}")
    return [family.draw(rng, length) for _ in range(n)]


def _check_truth(problem: Problem) -> None:
    values, answer = problem.execute()
    for number, step in enumerate(problem.steps, 1):
        if not _same(values.get(number), step.value):
            raise InterpError(
                f"`execute` gives {step.name} = {values.get(number)!r}, but its own value is "
                f"{step.value!r}."
            )
    if not _same(answer, problem.answer):
        raise InterpError(f"`execute` answers {answer!r}, but the answer is {problem.answer!r}.")


def _check_text(problem: Problem, values: Mapping[str, Value]) -> None:
    """Reading what the family writes for `values` gives them back, each with its span."""
    family = problem.family
    assert family is not None
    due = {n: step for n, step in enumerate(problem.steps, 1) if step.name in values}
    answer = family.answer(problem, values)
    try:
        lines = [family.write(problem, step, values) for step in due.values()]
    except LookupError as error:
        raise InterpError(f"`write` fails with {error!r} on the values {values}.") from error
    text = "\n".join([*lines, *([] if answer is None else [f"<answer>{answer}</answer>"])])
    reading = problem.read(text)

    def fault(what: str) -> InterpError:
        return InterpError(f"{what}\n\nWhat `write` wrote:\n{text}")

    if (numbers := [step.number for step in reading.steps]) != list(due):
        raise fault(f"`read` finds the steps {numbers}, but `write` wrote {list(due)}.")
    for written, step in zip(reading.steps, due.values(), strict=True):
        if not _same(written.value, values[step.name]):
            raise fault(f"`read` gives {step.name} = {written.value!r}, not {values[step.name]!r}.")
        start, end = written.value_start or 0, written.value_end or 0
        is_inside = written.start <= start < end <= written.end
        if not (is_inside and _spells(text[start:end], written.value)):
            raise fault(f"The span of {step.name}'s value holds {text[start:end]!r}.")
        read = [values[name] for name in step.reads if name in values]
        for operand in written.operands:
            if operand.name is not None and operand.name not in step.reads:
                raise fault(f"{step.name} has the operand {operand.name!r}, but does not read it.")
            restated = None if operand.start == start else operand.value
            # If a source did not run, a line that is no step may have given the operand.
            known = restated is not None and len(read) == len(step.reads)
            if known and not any(_same(restated, v) for v in read):
                raise fault(f"{step.name} restates {operand.value!r}, but it reads {read}.")
    tagged = reading.answer
    if answer is not None and not (tagged and matches(problem.asked, tagged.value, answer)):
        raise fault(f"The answer {answer!r} cannot be read from its tag.")


def _check_override(problem: Problem, number: int, rng: random.Random) -> None:
    assert problem.family is not None
    step = problem.steps[number - 1]
    if (other := problem.other_value(number, str(step.value), rng)) is None:
        return
    values = problem.family.run(problem, {step.name: as_value(other)})
    if not _same(values.get(step.name), as_value(other)):
        raise InterpError(f"`execute` ignores the value {other!r} that is given for {step.name}.")
    reached = problem.descendants(number) | {number}
    for place, later in enumerate(problem.steps, 1):
        if place not in reached and not _same(values.get(later.name), later.value):
            raise InterpError(
                f"Giving {step.name} = {other!r} changes {later.name}, but no chain of `reads` "
                "leads from the one to the other."
            )
    answer = problem.family.answer(problem, values)
    if number not in problem.live and not _same(answer, problem.answer):
        raise InterpError(f"Giving {step.name} = {other!r} changes the answer, but it is dead.")
    _check_text(problem, values)


def _check_row(problem: Problem) -> None:
    assert problem.family is not None
    try:
        row = json.loads(json.dumps(problem_record(problem)))
    except TypeError as error:
        raise InterpError(f"A problem's data and settings must be plain JSON: {error}.") from error
    loaded = problem_from_row(row, problem.family)
    if loaded.solution() != problem.solution() or loaded.live != problem.live:
        raise InterpError("The problem is another once it is written to a file and read again.")


def _gaps(problems: Sequence[Problem], rng: random.Random) -> list[str]:
    """What the family lacks that some analysis would use. None of it is an error."""
    lacks = {
        "No step is ever dead, so necessity has no negative control.": all(
            len(problem.live) == len(problem.steps) for problem in problems
        ),
        "No step restates an operand, so the steps that a model used cannot be told.": not any(
            problem.foresees("operands") for problem in problems
        ),
        "Some steps have no `instruction`, so attention to it is not measured.": any(
            len(problem.instruction_spans(problem.question)) < len(problem.steps)
            for problem in problems
        ),
        "No question states one of its `inputs` exactly once, so none can be patched.": not any(
            counterfactual(problem, rng) for problem in problems
        ),
    }
    return [sentence for sentence, lacking in lacks.items() if lacking]


def _same(given: Value | None, due: Value) -> bool:
    return given is not None and same_value(given, due)


def _spells(written: str, value: Value | None) -> bool:
    """A word may stand in a longer phrase, or for another spelling of itself."""
    return isinstance(value, str) or _same(value, as_value(written))
