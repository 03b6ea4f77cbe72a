"""A problem's counterfactual: the same procedure with another value for one input."""

import random
import re
from dataclasses import replace
from functools import partial

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.steps import as_value

_TRIES = 4


def counterfactual(problem: Problem, rng: random.Random) -> Problem | None:
    """The same procedure with another value for one of its inputs, if there is such a problem."""
    if problem.family is None or not problem.executable:
        return None
    if problem.family.can("counterfactual"):
        return problem.family.counterfactual(problem, rng)
    return with_other_input(problem, rng)


def with_other_input(problem: Problem, rng: random.Random) -> Problem | None:
    """Only an input whose value the question states exactly once can be changed."""
    names = rng.sample(list(problem.inputs), len(problem.inputs))
    for name in names * _TRIES:
        old = str(problem.inputs[name])
        place = re.compile(rf"(?<![\w.-]){re.escape(old)}(?!\w|\.\d)")
        new = problem.other_value(None, old, rng)
        if new and len(place.findall(problem.question)) == 1:
            try:
                other = _with_input(problem, name, new, place)
            except InterpError:
                continue
            if other is not None and other.values | {name: old} != problem.values | {name: old}:
                return other
    return None


def _with_input(problem: Problem, name: str, new: str, place: re.Pattern[str]) -> Problem | None:
    family = problem.family
    assert family is not None

    changed = partial(place.sub, lambda _: new)
    inputs = {**problem.inputs, name: as_value(new)}
    asked = replace(problem, question=changed(problem.question), inputs=inputs, response=None)
    if family.can("parse"):
        parsed = family.parse(asked.question)
        before, after = ([(s.name, s.reads) for s in one.steps] for one in (problem, parsed))
        kept = {key: getattr(problem, key) for key in ("id", "tags", "prompter", "family")}
        return replace(parsed, **kept) if before == after else None
    values = family.run(asked, {})
    answer = family.answer(asked, values)
    if answer is None or any(step.name not in values for step in problem.steps):
        return None
    steps = [
        replace(s, value=values[s.name], instruction=s.instruction and changed(s.instruction))
        for s in problem.steps
    ]
    return replace(asked, steps=steps, answer=answer)
