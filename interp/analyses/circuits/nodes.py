"""The parts of a prompt, as sources for the pipeline of edges."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from interp.families.instructions import input_spans
from interp.families.problem import Problem
from interp.model.trace import Trace
from interp.reading.sentences import Span, sentences


class Node(NamedTuple):
    """A source's positions hold its text. A target's are those that predict its text."""

    name: Any
    positions: Sequence[int]


class PromptPart(NamedTuple):
    """What a node of the prompt is. Steps, sentences and worked examples count from 1.

    | `kind` | Is | Has |
    |---|---|---|
    | `instruction` | What asks for a step. Several steps can share one. | The step's `number` |
    | `input` | The clause that gives an input, as `x = 44` | Its `name` |
    | `last_line` | What follows the instructions, and says what to answer | |
    | `sentence` | Any other sentence or line of the question | Its `number` |
    | `example_line` | A sentence or line of a worked example's question | `number`, `example` |
    | `example_step` | A line of its solution | `number`, `example` |
    | `example_answer` | Its answer, with the tags | `example` |
    """

    kind: str
    number: int | None = None
    name: str | None = None
    example: int | None = None


def prompt_nodes(trace: Trace) -> list[Node]:
    """The parts of the prompt in their order, each named by a `PromptPart`."""
    parts = sorted(prompt_parts(trace.problem, trace.prompt).items(), key=lambda part: part[1])
    nodes = (Node(part, _positions(trace, span)) for part, span in parts)
    return [node for node in nodes if node.positions]


def input_positions(trace: Trace) -> dict[str, range]:
    """The positions of each input's value in the prompt, by the input's name."""
    _, question = _turns(trace.problem, trace.prompt)
    inputs = _inputs(trace.problem, trace.prompt, question)
    return {name: _positions(trace, value) for name, (_, value) in inputs.items()}


def prompt_parts(problem: Problem, prompt: str) -> dict[PromptPart, Span]:
    """The characters of each part in the rendered prompt."""
    examples, question = _turns(problem, prompt)
    instructions = problem.instruction_spans(prompt)
    parts = {PromptPart("instruction", step): span for step, span in instructions.items()}
    for name, (clause, _) in _inputs(problem, prompt, question).items():
        parts[PromptPart("input", name=name)] = clause
    others = [
        (number, (start, end))
        for number, (start, end) in enumerate(sentences(prompt, *question), 1)
        if not any(first < end and start < last for first, last in parts.values())
    ]
    if instructions and others and others[-1][1] > max(instructions.values()):
        parts[PromptPart("last_line")] = others.pop()[1]
    parts |= {PromptPart("sentence", number): span for number, span in others}
    for example, (asked, solution) in enumerate(examples, 1):
        parts |= _example_parts(prompt, example, asked, solution)
    return parts


def _turns(problem: Problem, prompt: str) -> tuple[list[tuple[Span, Span]], Span]:
    """Each worked example's question and solution, and the problem's own question."""
    examples, turn, after = [], (0, len(prompt)), 0
    for message in problem.messages:
        content = message["content"].strip()
        if (start := prompt.find(content, after)) < 0:
            continue
        after = start + len(content)
        if message["role"] == "assistant" and turn[1] <= start:
            examples.append((turn, (start, after)))
        turn = start, after
    # A template may take the question apart, and then the whole last turn stands for it.
    start = prompt.rfind(question := problem.question.strip())
    return examples, (start, start + len(question)) if start >= 0 else turn


def _inputs(problem: Problem, prompt: str, question: Span) -> dict[str, tuple[Span, Span]]:
    if problem.family is None:
        return {}
    return input_spans(problem.naming, prompt, question, problem.instruction_spans(prompt).values())


def _example_parts(
    prompt: str, example: int, asked: Span, solution: Span
) -> dict[PromptPart, Span]:
    *steps, answer = list(_lines(prompt, *solution)) or [solution]
    lines = {"example_line": list(sentences(prompt, *asked)), "example_step": steps}
    return {PromptPart("example_answer", example=example): answer} | {
        PromptPart(kind, number, example=example): span
        for kind, spans in lines.items()
        for number, span in enumerate(spans, 1)
    }


def _lines(text: str, start: int, end: int) -> Iterator[Span]:
    for line in text[start:end].split("\n"):
        if line.strip():
            yield start, start + len(line)
        start += len(line) + 1


def _positions(trace: Trace, span: Span) -> range:
    start, end = (index - len(trace.prompt) for index in span)
    return trace.tokens.overlapping(start, end)
