"""What guidance knows of a format, which it learns from solutions that the family draws."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from interp.errors import InterpError
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.reading.vocabulary import Vocabulary

_DRAWS = 24
_PIECE = re.compile(r"(?P<value>(?<![\w)])-?\d+(?:\.\d+)?)|(?P<sign>[-+*/%<>])|\w+|\S")

#: The kinds of a line's first pieces, as in ("name", "=", "name", "=").
Shape = tuple[str, ...]


class Piece(NamedTuple):
    """Its `kind` is "name", "value" or "sign", or else its own text in lower case."""

    kind: str
    name: str | None
    end: int


class Slot(NamedTuple):
    """After the white space `gap` comes the value of the name that is this piece of the line."""

    piece: int
    gap: str


def variable(name: str) -> str:
    """A name as the text has it: a family tells a variable's versions apart as `a@3` and `a@5`."""
    return name.partition("@")[0]


def vocabulary_of(problem: Problem) -> Vocabulary:
    vocabulary = problem.naming.vocabulary
    return replace(vocabulary, names=tuple(sorted({variable(name) for name in vocabulary.names})))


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
            split.append(Piece("name" if name else "value", name, known.end()))
        else:
            split.append(Piece(plain.lastgroup or plain[0].lower(), None, plain.end()))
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
    text, vocabulary = problem.solution(), vocabulary_of(problem)
    for step in problem.read(text).steps:
        restated = [(o.name, o.start) for o in step.operands if o.start is not None]
        # A step that copies a value restates it as its own.
        reads = problem.steps[step.number - 1].reads
        if not restated and step.value_start and [problem.values[n] for n in reads] == [step.value]:
            restated = [(reads[0], step.value_start)]
        for name, start in restated:
            line = text[text.rfind("\n", 0, start) + 1 : start]
            before = pieces(vocabulary, line)
            if named := [n for n, p in enumerate(before) if name and p.name == variable(name)]:
                yield tuple(p.kind for p in before), Slot(named[-1], line[before[-1].end :])
