"""Where a prompt asks for each step, and where it gives each input."""

import re
from collections.abc import Collection, Sequence

from interp.families.named import Naming
from interp.reading.sentences import Span

TAGS = "between <answer> and </answer>."

_CLAUSE = re.compile(r"(?:[^\s;.,?!]|[.,](?=\S))(?:[^\n;.,?!]|[.,](?=\S))*")
_ASSIGNS = re.compile(r"\s*(?:[=:←]|is\b|be\b)")


def spans_in_prompt(question: str, prompt: str, spans: Sequence[Span]) -> dict[int, Span]:
    """Each step's span of the question, as a span of the prompt."""
    if (origin := prompt.rfind(question.strip())) < 0:
        return {}
    shift = origin - question.find(question.strip())
    return {number: (shift + start, shift + end) for number, (start, end) in enumerate(spans, 1)}


def instruction_spans(naming: Naming, question: str, prompt: str) -> dict[int, Span]:
    """A step's `instruction` or, failing that, the clause that says `name =` or `name is`."""
    # Worked examples come first, and a chat template may trim the question.
    question = question.strip()
    if (origin := prompt.rfind(question)) < 0:
        return _last_instructions(naming, prompt)
    clauses = _assigning_clauses(naming, question)
    spans, after = {}, 0
    for number, step in enumerate(naming.steps, 1):
        span = clauses.get(step.name)
        if step.instruction:
            pattern = re.compile(rf"(?<!\w){re.escape(step.instruction)}(?!\w)")
            match = pattern.search(question, after) or pattern.search(question)
            span = match.span() if match else None
        if span:
            spans[number], after = (origin + span[0], origin + span[1]), span[1]
    return spans


def input_spans(
    naming: Naming, prompt: str, question: Span, instructions: Collection[Span]
) -> dict[str, tuple[Span, Span]]:
    """For each input, the clause of the question that gives it, and its value there.

    That is the first clause with its name and value, else with the value, else with the name: "Box
    B is empty" stands for its value as a whole. Instructions are searched last.
    """
    lexicon = naming.vocabulary.lexicon
    clauses = [clause.span() for clause in _CLAUSE.finditer(prompt, *question)]
    clauses.sort(key=lambda span: any(a < span[1] and span[0] < b for a, b in instructions))
    names = [{lexicon.meaning(m) for m in lexicon.pattern.finditer(prompt, *c)} for c in clauses]
    spans = {}
    for name, value in naming.inputs.items():
        pattern = re.compile(rf"(?<![\w.-]){re.escape(str(value))}(?!\w|\.\d)", re.I)
        values = {c: match.span() for c in clauses if (match := pattern.search(prompt, *c))}
        named = [clause for clause, held in zip(clauses, names, strict=True) if name in held]
        if clause := next(iter([c for c in named if c in values] or list(values) or named), None):
            spans[name] = clause, values.get(clause, clause)
    return spans


def _last_instructions(naming: Naming, prompt: str) -> dict[int, Span]:
    """For a template that takes the question apart: the instructions, searched for from the end."""
    spans, end = {}, len(prompt)
    for number, step in reversed(list(enumerate(naming.steps, 1))):
        if step.instruction and (start := prompt.rfind(step.instruction, 0, end)) >= 0:
            spans[number], end = (start, start + len(step.instruction)), start
    return spans


def _assigning_clauses(naming: Naming, question: str) -> dict[str, Span]:
    """For each name, the first clause like `b = a` or "let b be a" that gives it a value."""
    lexicon = naming.vocabulary.lexicon
    clauses: dict[str, Span] = {}
    for clause in _CLAUSE.finditer(question):
        span = clause.start(), clause.start() + len(clause[0].rstrip())
        for match in lexicon.pattern.finditer(question, *span):
            if match["name"] and _ASSIGNS.match(question, match.end()):
                clauses.setdefault(lexicon.meaning(match), span)
    return clauses
