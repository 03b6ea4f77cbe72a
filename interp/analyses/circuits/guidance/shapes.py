"""What guidance knows of a format, which it learns from solutions that the family draws."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from os.path import commonprefix
from typing import NamedTuple

from interp.errors import InterpError
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.reading.vocabulary import Vocabulary

_DRAWS = 24
# A format copies its instructions if this share of its lines do so in one way.
_MOSTLY = 0.8
_ASSIGNED = re.compile(r"[^\W\d]\w*(?= = | in )")
_PIECE = re.compile(r"(?P<value>(?<![\w)])-?\d+(?:\.\d+)?)|(?P<sign>[-+*/%<>])|\w+|\S")

#: The kinds of a line's first pieces, as in ("name", "=", "name", "=").
Shape = tuple[str, ...]


class Piece(NamedTuple):
    """Its `kind` is "name", "value" or "sign", or else its own text in lower case."""

    kind: str
    name: str | None
    start: int
    end: int


class Slot(NamedTuple):
    """After the white space `gap` comes the value of the name that is this piece of the line."""

    piece: int
    gap: str


class Copying(NamedTuple):
    """A line has pieces of the shape `lead`, and then its instruction but for the end `dropped`."""

    lead: Shape = ()
    dropped: str = ""


def variable(name: str) -> str:
    """A name as the text has it: a family tells a variable's versions apart as `a@3` and `a@5`."""
    return name.partition("@")[0]


def vocabulary_of(problem: Problem) -> Vocabulary:
    vocabulary = problem.naming.vocabulary
    names = {variable(name) for name in vocabulary.names}
    if problem.family and branches(problem.family):
        # A model may take a branch that the true steps do not.
        names.update(_ASSIGNED.findall(problem.question))
    return replace(vocabulary, names=tuple(sorted(names)))


def holders(problem: Problem) -> dict[str, str | None]:
    """For each input and step, the name under which the question knows its value.

    That is its own or, for a step that the question does not name, the first in its instruction.
    """
    vocabulary, spans = vocabulary_of(problem), problem.instruction_spans(problem.question)
    named = {piece.name for piece in pieces(vocabulary, problem.question)}
    held: dict[str, str | None] = {name: variable(name) for name in problem.values}
    for name, number in problem.numbers.items():
        if held[name] not in named and number in spans:
            held[name] = first_name(vocabulary, problem.question[slice(*spans[number])])
    return held


def first_name(vocabulary: Vocabulary, text: str) -> str | None:
    return next((piece.name for piece in pieces(vocabulary, text) if piece.name), None)


def pieces(vocabulary: Vocabulary, line: str) -> list[Piece]:
    """
    >>> [piece.kind for piece in pieces(Vocabulary(stem="S"), "So S3 = S1 - 2")]
    ['so', 'name', '=', 'name', 'sign', 'value']
    """
    lexicon, end = vocabulary.lexicon, 0
    split: list[Piece] = []
    while plain := _PIECE.search(line, end):
        if known := lexicon.pattern.match(line, plain.start()):
            name = lexicon.meaning(known) if known["name"] else None
            split.append(Piece("name" if name else "value", name, *known.span()))
        else:
            split.append(Piece(plain.lastgroup or plain[0].lower(), None, *plain.span()))
        end = split[-1].end
    return split


@lru_cache(maxsize=16)
def fetch_slots(family: Family, prompter: Prompter) -> dict[Shape, Slot]:
    """The shapes after which a line restates a value. The commonest reading of each counts."""
    votes: dict[Shape, Counter[Slot]] = defaultdict(Counter)
    for problem in _drawn(family):
        for shape, slot in _slots(replace(problem, prompter=prompter)):
            votes[shape][slot] += 1
    return {shape: counts.most_common(1)[0][0] for shape, counts in votes.items()}


@lru_cache(maxsize=16)
def copying(family: Family, prompter: Prompter) -> Copying | None:
    """How the lines of a format repeat their instructions, or None if they do not."""
    votes: Counter[Copying | None] = Counter()
    for problem in (replace(drawn, prompter=prompter) for drawn in _drawn(family)):
        spans = problem.instruction_spans(problem.question)
        for number in (n for n, span in spans.items() if span != spans.get(n - 1)):
            asked = problem.question[slice(*spans[number])]
            line = family.write(problem, problem.steps[number - 1], problem.values)
            before, first, rest = line.partition(asked.split()[0])
            lead = tuple(piece.kind for piece in pieces(vocabulary_of(problem), before))
            dropped = asked[len(commonprefix([first + rest, asked])) :]
            votes[Copying(lead, dropped) if first else None] += 1
    for way, count in votes.most_common(1):
        return way if count >= _MOSTLY * votes.total() else None
    return Copying()


@lru_cache(maxsize=16)
def branches(family: Family) -> bool:
    """Whether values can decide which step comes next, as they do after an `if`.

    Then the list of a problem's steps is the executor's knowledge, and guidance may not use it.
    """
    for problem in _drawn(family) if family.can("execute") else ():
        rng = random.Random(problem.id)
        for number, step in enumerate(problem.steps, 1):
            if other := problem.other_value(number, str(step.value), rng, every_digit=True):
                try:
                    values = problem.execute({number: replace(step, value=other).value}).values
                except InterpError:
                    continue
                if len(values) < len(problem.steps):
                    return True
    return False


@lru_cache(maxsize=16)
def _drawn(family: Family) -> list[Problem]:
    rng = random.Random("the format")
    return [family.draw(rng, max(family.lengths)) for _ in range(_DRAWS * family.can("sample"))]


def _slots(problem: Problem) -> Iterator[tuple[Shape, Slot]]:
    text, vocabulary, held = problem.solution(), vocabulary_of(problem), holders(problem)
    for step in problem.read(text).steps:
        restated = [(o.name, o.start) for o in step.operands if o.start is not None]
        # A step that copies a value restates it as its own.
        reads = problem.steps[step.number - 1].reads
        if not restated and step.value_start and [problem.values[n] for n in reads] == [step.value]:
            restated = [(reads[0], step.value_start)]
        elif len(restated) == len(reads) and not any(name for name, _ in restated):
            restated = [(read, start) for read, (_, start) in zip(reads, restated, strict=True)]
        for name, start in restated:
            line = text[text.rfind("\n", 0, start) + 1 : start]
            before, holder = pieces(vocabulary, line), name and held.get(name, variable(name))
            if named := [n for n, piece in enumerate(before) if holder and piece.name == holder]:
                yield tuple(p.kind for p in before), Slot(named[-1], line[before[-1].end :])
