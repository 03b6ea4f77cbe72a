"""How a problem with steps is asked for, and where a prompt asks for each step."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from interp.families.named import assigning_clauses
from interp.reading.sentences import Span

if TYPE_CHECKING:
    from interp.families.family import Family
    from interp.families.problem import Problem

TAGS = "between <answer> and </answer>."


def ask(family: Family, problem: Problem, first: bool) -> str:
    if not first:
        return problem.question
    if not problem.prompter.trace:
        return f"Write nothing but the answer, {TAGS}\n\n{problem.question}"
    if family.can("write") or (family.can("sample") and problem.prompter.example_lengths(problem)):
        return f"{family.instruction}\n\n{problem.question}"
    # With no example, a model has no other way to know what the steps are called.
    names = ", ".join(step.name for step in problem.steps)
    return (
        f"{problem.question}\n\nFind these in order: {names}. Write each on a line of its own, as "
        f"name = value. Then put the answer {TAGS}"
    )


def spans_in_prompt(problem: Problem, prompt: str, spans: Sequence[Span]) -> dict[int, Span]:
    """Each step's span of the question, as a span of the prompt."""
    question = problem.question.strip()
    if (origin := prompt.rfind(question)) < 0:
        return {}
    shift = origin - problem.question.find(question)
    return {number: (shift + start, shift + end) for number, (start, end) in enumerate(spans, 1)}


def instruction_spans(problem: Problem, prompt: str) -> dict[int, Span]:
    """A step's `instruction` or, failing that, the clause that says `name =` or `name is`."""
    # Worked examples come first, and a chat template may trim the question.
    question = problem.question.strip()
    origin = prompt.rfind(question)
    if origin < 0:
        return {}
    clauses = assigning_clauses(problem, question)
    spans, after = {}, 0
    for number, step in enumerate(problem.steps, 1):
        span = clauses.get(step.name)
        if step.instruction:
            pattern = re.compile(rf"(?<!\w){re.escape(step.instruction)}(?!\w)")
            found = pattern.search(question, after) or pattern.search(question)
            span = found.span() if found else None
        if span:
            spans[number], after = (origin + span[0], origin + span[1]), span[1]
    return spans
