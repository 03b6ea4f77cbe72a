"""The default reader: steps that a text gives by name, as in `b = 3` or `**b** is 3`.

A statement is a name, a link such as `=` or "is", and terms with more links between them. Its value
is the last term, if that is a lone number or word. The terms before it are the working.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from os.path import commonprefix
from typing import TYPE_CHECKING

from interp.reading.numbers import find_numbers
from interp.reading.response import Operand, WrittenStep
from interp.reading.sentences import Span

if TYPE_CHECKING:
    from interp.families.problem import Problem

_DRESS = re.compile(
    r"""\*\*+ | (?<![\w*)\s])\*(?!\s) | (?<=\s)\*(?=\w[^*\n]{0,40}(?<!\s)\*) | (?<=\w)\*(?![\w(])
    | [`$"“”] | (?<!\w)'|'(?!\w) | \\[()\[\],;!] | &(?=\s?=) | </?(?:b|i|em|strong|code)>""",
    re.X,
)
_WRAPPED = re.compile(r"(\\(?:text\w*|math\w+|boxed)\{)([^{}\n]{0,200})\}")
_LINK = re.compile(
    r"""[ \t]*+(?: \r?\n[ \t]*+= | \|(?=[^|\n]+\|)
      | (?::?=|≈|←|→|->|=>|\\to\b|:(?!\d\d\b(?<=\d:\d\d)))(?![=>])
      | (?:,[ ])?(?:(?:which|that)[ ])?\b(?:is|are|equals?|becomes|holds|gives|(?:will|must)[ ]be
          |has[ ](?:the|a)[ ]value(?:[ ]of)?)
        (?:[ ](?:now|also|still|then|therefore|just|(?:equal|set)[ ]to))*\b:?
    )[ \t]*+""",
    re.X,
)
_END = re.compile(
    r"""\n(?![ \t]*=) | ; | \\\\ | [.!?](?=\s|\Z) | ,(?=\s)(?![ ]which\b) | \Z
    | [ ](?:and|so|because|since)\b | \|(?=[ \t\r]*(?:\n|\Z)) | \}(?=[ \t\r]*(?:\n|\Z))""",
    re.X,
)
_CLAUSE = re.compile(r"(?:[^\s;.,?!]|[.,](?=\S))(?:[^\n;.,?!]|[.,](?=\S))*")
_ASSIGNS = re.compile(r"\s*(?:[=:←]|is\b|be\b)")
_SUPPOSED = re.compile(r"\b(?:if|whether|suppose|unless)\s+\Z", re.I)
_LEAD = re.compile(r"[ \t]*(?:(?:and|so|because|since|then)\b[ ,]*)*")
_REMARK = re.compile(r"\s+\([^()]*\)?\s*\Z")
_WORDS = re.compile(r"[^\W\d][\w'-]*(?: [^\W\d][\w'-]*)*")
_UNIT = re.compile(r"\s*(?:%|(?!(?:plus|minus|times|more|less|or|x)\b)[^\W\d]+(?: [^\W\d]+)?)?")
_NO_VALUE = {"not", "unknown", "undefined", "the", "now", "also", "still", "equal", "set", "then"}
# A statement's working is looked for this far, which keeps reading linear in the text's length.
_REACH = 400


def _name_pattern(names: Iterable[str]) -> str:
    """Matches any of the names, whole, also as `x_{1}` for `x1` or with a space for `_`."""
    spellings: list[list[str]] = []
    for name in sorted(names, key=len, reverse=True):
        stem, index = re.fullmatch(r"(?s)(.+?)(?:(?<!\d)_?(\d+))?", name).groups()  # type: ignore[union-attr]
        body = [r"(?:\\?_|\ )" if letter == "_" else re.escape(letter) for letter in stem]
        indices = [[r"(?:\\?_)?", *index], [r"\\?_\{", *index, r"\}"]] if index else [[]]
        spellings += [body + written for written in indices]
    return rf"(?<![\w\\]){_any_of(spellings)}(?!\w)"


def _any_of(spellings: Sequence[Sequence[str]]) -> str:
    """A pattern for any of the sequences of patterns, with the longest tried first.

    Those that begin alike share a branch, so a match does not take longer when there are more.
    """
    shared = commonprefix(spellings)
    branches: dict[str, list[Sequence[str]]] = {}
    for spelling in spellings:
        if rest := spelling[len(shared) :]:
            branches.setdefault(rest[0], []).append(rest)
    optional = "?" * any(len(spelling) == len(shared) for spelling in spellings)
    return f"{''.join(shared)}(?:{'|'.join(map(_any_of, branches.values()))}){optional}"


def read_named_steps(problem: Problem, text: str) -> Iterator[WrittenStep]:
    return _Reader(problem, text).steps()


def assigning_clauses(problem: Problem, text: str) -> dict[str, Span]:
    """For each name, the first clause like `b = a` or "let b be a" that gives it a value."""
    names, meant = _finder(tuple(problem.values))
    clauses: dict[str, Span] = {}
    for clause in _CLAUSE.finditer(text):
        span = clause.start(), clause.start() + len(clause[0].rstrip())
        for name in names.finditer(text, *span):
            if _ASSIGNS.match(text, name.end()):
                clauses.setdefault(_meant(meant, name[0]), span)
    return clauses


def undressed(text: str) -> str:
    """The text with spaces for its Markdown, LaTeX and quotation marks, so that offsets hold."""
    plain = _WRAPPED.sub(lambda m: f"{' ' * len(m[1])}{m[2]} ", text)
    return _DRESS.sub(lambda match: " " * len(match[0]), plain)


def _key(name: str) -> str:
    return re.sub(r"[\\_{} ]", "", name)


def _meant(meant: dict[str, str], written: str) -> str:
    return meant.get(_key(written)) or meant.get(_key(written).lower(), written)


@lru_cache(maxsize=256)
def _finder(names: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for the names, and which is meant. Letter case counts only if it has to."""
    cased = len({_key(name).lower() for name in names}) < len(names)
    spelled = {_key(name) if cased else _key(name).lower(): name for name in names}
    return re.compile(_name_pattern(names) if names else "(?!)", 0 if cased else re.I), spelled


class _Reader:
    def __init__(self, problem: Problem, text: str) -> None:
        assert problem.family is not None
        self.problem, self.text = problem, text
        self.plain = undressed(text)
        self.names, self.meant = _finder(tuple(problem.values))
        self.words = {word.casefold(): word for word in problem.family.words(problem)}
        words = sorted(self.words.values(), key=len, reverse=True)
        known = _any_of([list(map(re.escape, word)) for word in words]) if words else "(?!)"
        self.known = re.compile(rf"(?<!\w){known}(?!\w)", re.I)

    def name(self, match: re.Match[str]) -> str:
        return _meant(self.meant, match[0])

    def steps(self) -> Iterator[WrittenStep]:
        done, position = 0, 0
        while subject := self.names.search(self.plain, position):
            position = subject.end()
            link = _LINK.match(self.plain, position)
            before = self.plain[max(done, subject.start() - 12) : subject.start()]
            if not link or _SUPPOSED.search(before) or before.rstrip().endswith(tuple("+/×")):
                continue
            terms = self.terms(link.end())
            number = self.problem.numbers.get(self.name(subject))
            value = self.value(terms[-1], number) if number else None
            if number and value:
                start, end = self.span(done, subject.start(), terms[-1][1])
                operands = self.operands(terms[:-1])
                yield WrittenStep(number, start, end, value.value, value.start, value.end, operands)
                done = position = end
            elif len(terms) > 1 and link[0].strip() != ":":
                position = terms[-1][0]

    def terms(self, start: int) -> list[Span]:
        limit = min(len(self.plain), start + _REACH)
        known = self.known.match(self.plain, start, limit)
        end = _END.search(self.plain, known.end() if known else start, limit).start()  # type: ignore[union-attr]
        terms: list[Span] = []
        for link in _LINK.finditer(self.plain, start, end):
            if (own := self.before_next_subject(start, link.start())) is not None:
                return [*terms, (start, own)]
            terms.append((start, link.start()))
            start = link.end()
        return [*terms, (start, max(start, end))]

    def before_next_subject(self, start: int, end: int) -> int | None:
        """Where a term like `3,c` in `a=3,c=9` stops being about `a`."""
        names = list(self.names.finditer(self.plain, start, end))
        if len(names) != 1 or self.plain[names[0].end() : end].strip():
            return None
        value = self.plain[start : names[0].start()].rstrip(" ,")
        lone = value.casefold() in self.words or re.fullmatch(r"-?[0-9.]+", value)
        return start + len(value) if lone else None

    def value(self, term: Span, number: int) -> Operand | None:
        """The term's value, if it is a lone number or word. An unfinished sum has none."""
        start, end = term
        if remark := _REMARK.search(self.plain, start, end):
            end = remark.start()
        written = self.plain[start:end].rstrip()
        end = start + len(written)
        if article := re.match(r"(?:the|an?) +(?=\w)", written):
            start += article.end() * (written.casefold() not in self.words)
        if (word := self.plain[start:end]).casefold() in self.words:
            return Operand(self.words[word.casefold()], start, end)
        if numbers := find_numbers(self.plain, start, end):
            first = numbers[0]
            alone = first.start == start and _UNIT.fullmatch(self.plain, first.end, end)
            return Operand(*first) if alone else None
        # A word that the problem lacks is a wrong value, if it is no longer than the right one.
        due = self.problem.steps[number - 1].value
        fits = isinstance(due, str) and _WORDS.fullmatch(word) and word.count(" ") <= due.count(" ")
        if fits and word.split()[0].lower() not in _NO_VALUE and not self.names.search(word):
            return Operand(word, start, end)
        return None

    def operands(self, working: list[Span]) -> tuple[Operand, ...]:
        """The first term with names, paired in order with the first that has only values."""
        names: list[Operand] = []
        values: list[Operand] = []
        for start, end in working:
            named = [
                Operand(None, None, None, self.name(match), *match.span())
                for match in self.names.finditer(self.plain, start, end)
            ]
            name_ends = {operand.name_end for operand in named}
            numbers = find_numbers(self.plain, start, end)
            found = [Operand(*number) for number in numbers if number.end not in name_ends]
            found += [
                Operand(self.words.get(match[0].casefold(), match[0]), *match.span())
                for match in self.known.finditer(self.plain, start, end)
            ]
            found.sort(key=lambda operand: operand.start or 0)
            if named and not names:
                # In `a + 2 = 3 + 2`, the 2 takes up a place and is no operand.
                names = sorted(named + found, key=lambda o: o.name_start or o.start or 0)
            elif not named and not values:
                values = found
        if len(names) != len(values):
            return tuple(operand for operand in names if operand.name) or tuple(values)
        return tuple(
            replace(name, value=value.value, start=value.start, end=value.end)
            for name, value in zip(names, values, strict=True)
            if name.name
        )

    def span(self, floor: int, subject: int, end: int) -> Span:
        """The statement's line, or its share of one, with its markup and full stop."""
        floor = max(floor, subject - _REACH)
        breaks = [
            m.end() for m in re.compile(r"\n|(?<!\d)[.!?] ").finditer(self.plain, floor, subject)
        ]
        start = breaks[-1] if breaks else floor
        if not breaks and floor:
            start += len(self.text[start:subject]) - len(self.text[start:subject].lstrip(" ,;"))
            start = min(subject, _LEAD.match(self.text, start).end())  # type: ignore[union-attr]
        if self.plain[end : end + 1] in (".", "!"):
            end += 1
            while self.plain[end : end + 1] == " " != self.text[end]:
                end += 1
        written = self.text[start:end]
        return start + len(written) - len(written.lstrip()), start + len(written.rstrip())
