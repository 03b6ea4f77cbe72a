"""Which token a response should copy next, going by the prompt and its own text alone.

Nothing here reads a step's true value, or what a step truly reads.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from interp.analyses.circuits.guidance.shapes import (
    branches,
    copying,
    fetch_slots,
    first_name,
    holders,
    pieces,
    variable,
    vocabulary_of,
)
from interp.families.drafts.lines import rest_of_line
from interp.families.instructions import input_spans
from interp.families.problem import Problem
from interp.model.trace import Trace
from interp.reading.sentences import Span
from interp.reading.vocabulary import Vocabulary

_ANSWER = "<answer>"
#: The start of a numbered instruction, as "Step 5: S7 =" or "5.".
_COUNTED = re.compile(r"(?:step *)?\d+[.:)](?: *\w+ *=(?!=))?", re.I)


class _Question(NamedTuple):
    """Where things stand in a prompt. Like a trace's tokens, they count back from its end."""

    vocabulary: Vocabulary
    instructions: dict[int, Span]
    lines: list[Span]
    inputs: dict[str, Span]
    holders: dict[str, str | None]
    #: The name whose value the question asks for, after its instructions.
    asked: str | None
    #: Whether values choose the lines. Then the problem's steps must not be looked at.
    branches: bool


def last_step(trace: Trace) -> int:
    """The number of the last step on a finished line, or 0."""
    reading, line_start = trace.reading, trace.text.rfind("\n")
    finished = [step.number for step in reading.steps if step.end <= line_start]
    return max(finished[-1:] + list(reading.unread), default=0)


def has_steps_left(trace: Trace) -> bool:
    """Where values choose the lines, steps are left until the last one with a name is written."""
    question = _question(trace.problem, trace.prompt)
    if not question.branches:
        return last_step(trace) < len(trace.problem.steps)
    lines = (_text(trace, span).strip() for span in reversed(question.lines))
    last = next((line for line in lines if first_name(question.vocabulary, line)), "")
    return last not in trace.text


def next_of_instruction(trace: Trace) -> list[int] | None:
    """The prompt's token that goes on from the open line, as far as the format copies it."""
    problem = trace.problem
    if not (family := problem.family) or not problem.prompter.trace or _ANSWER in trace.text:
        return None
    question, begun = _question(problem, trace.prompt), _open_line(trace)
    if question.branches:
        # The model chooses the line. Any that begins as it has begun may be the one.
        lines = [span for span in question.lines if begun and _text(trace, span).startswith(begun)]
        return [_holding(trace, a + len(begun)) for a, b in lines if a + len(begun) < b] or None
    done = last_step(trace)
    due = question.instructions.get(done + 1)
    # Where two steps share an instruction, the second does not repeat it.
    if due is None or due == question.instructions.get(done):
        return None
    copied = _text(trace, due)
    # A line with the instruction and no value is no step, but to point again would repeat it.
    since = max((step.end for step in trace.reading.steps), default=0)
    if copied in map(str.strip, trace.text[since:].split("\n")[:-1]):
        return None
    if not family.can("write"):
        # A line like `b = 7` repeats only the step's name.
        name = variable(problem.steps[done].name)
        named = [piece for piece in pieces(question.vocabulary, copied) if piece.name == name]
        start, end = (named[0].start, named[0].end) if named else (0, 0)
    elif way := copying(family, problem.prompter):
        start, end = 0, len(copied.removesuffix(way.dropped))
        lead = pieces(question.vocabulary, begun)[: len(way.lead)] if way.lead else []
        if tuple(piece.kind for piece in lead) != way.lead:
            return None
        begun = begun[lead[-1].end :].lstrip() if lead else begun
    else:
        return None
    rest = rest_of_line(copied[start:end], begun)
    # A model counts by itself, and pointing at a step's label can make it stop a step early.
    if not rest or ((label := _COUNTED.match(copied)) and end - len(rest) < label.end()):
        return None
    return [_holding(trace, due[0] + end - len(rest))]


def next_of_value(trace: Trace) -> int | None:
    """The next token of the value that the open line restates, for the name that the line has."""
    if not (family := trace.problem.family) or not trace.problem.prompter.trace:
        return None
    question, line = _question(trace.problem, trace.prompt), _open_line(trace)
    if line.startswith(_ANSWER):
        return _next_of(trace, question.asked, "", line.removeprefix(_ANSWER))
    slots, split = fetch_slots(family, trace.problem.prompter), pieces(question.vocabulary, line)
    for length in range(len(split), 0, -1):
        if slot := slots.get(tuple(piece.kind for piece in split[:length])):
            return _next_of(trace, split[slot.piece].name, slot.gap, line[split[length - 1].end :])
    return None


def _next_of(trace: Trace, name: str | None, gap: str, typed: str) -> int | None:
    if name is None or (value := _latest_value(trace, name)) is None:
        return None
    due = gap + _text(trace, value)
    unfinished = due.startswith(typed) and typed != due
    return _holding(trace, value[0] - len(gap) + len(typed)) if unfinished else None


def _latest_value(trace: Trace, name: str) -> Span | None:
    """Where the model last gave this name a value, or else where the prompt does."""
    question = _question(trace.problem, trace.prompt)
    written = _values_by_line if question.branches else _values_by_step
    spans = (span for holder, span in written(trace, question) if holder == name)
    return next(spans, question.inputs.get(name))


def _values_by_step(trace: Trace, question: _Question) -> Iterator[tuple[str | None, Span]]:
    """Each written value and its holder, the latest first."""
    steps = trace.problem.steps
    # Steps that share an instruction, as a swap's do, all read what stood before it.
    shared = question.instructions.get(last_step(trace) + 1)
    for step in reversed(trace.reading.steps):
        if shared and question.instructions.get(step.number) == shared:
            continue
        if step.number <= len(steps):
            holder = question.holders[steps[step.number - 1].name]
        else:
            holder = first_name(question.vocabulary, trace.text[step.start : step.end])
        if step.value_start is not None and step.value_end is not None:
            yield holder, (step.value_start, step.value_end)


def _values_by_line(trace: Trace, question: _Question) -> Iterator[tuple[str | None, Span]]:
    """A finished line gives its last value to its first name, whether or not it should have run."""
    end = trace.text.rfind("\n")
    while end > 0:
        start = trace.text.rfind("\n", 0, end) + 1
        line = trace.text[start:end]
        for value in [p for p in pieces(question.vocabulary, line) if p.kind == "value"][-1:]:
            yield first_name(question.vocabulary, line), (start + value.start, start + value.end)
        end = start - 1


@lru_cache(maxsize=1024)
def _question(problem: Problem, prompt: str) -> _Question:
    asking, vocabulary = problem.question.strip(), vocabulary_of(problem)
    start = max(0, prompt.rfind(asking))
    end = start + len(asking) if asking in prompt else len(prompt)
    instructions = problem.instruction_spans(prompt)
    given = input_spans(problem.naming, prompt, (start, end), instructions.values())
    assert problem.family
    held, has_branches = holders(problem), branches(problem.family)
    asked = first_name(vocabulary, prompt[max(instructions.values(), default=(end, end))[1] : end])
    # "What is a + b?" names a, but does not ask for it.
    asks_for_it = asked == held.get(problem.returns or "") and not problem.family.can("answer")
    lines = []
    for line in prompt[start:end].split("\n"):
        lines.append((start + len(line) - len(line.lstrip()), start + len(line)))
        start += len(line) + 1

    def back(span: Span) -> Span:
        return span[0] - len(prompt), span[1] - len(prompt)

    return _Question(
        vocabulary,
        {number: back(span) for number, span in instructions.items()},
        list(map(back, lines)),
        {
            name: back(value)
            for name, (_, value) in given.items()
            # "Box B is empty" gives a value, but in no words that could be copied.
            if prompt[slice(*value)].casefold() == str(problem.inputs[name]).casefold()
        },
        held,
        asked if asks_for_it and not has_branches else None,
        has_branches,
    )


def _open_line(trace: Trace) -> str:
    return trace.text.rpartition("\n")[2].lstrip()


def _text(trace: Trace, span: Span) -> str:
    start, end = span
    return trace.text[start:end] if start >= 0 else trace.prompt[start : end or None]


def _holding(trace: Trace, index: int) -> int:
    return trace.tokens.before(index) + 1
