"""What a response says about a program's lines, before it is known which step each remark is."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from interp.families.named import undressed
from interp.reading.response import Operand
from interp.reading.values import MAX_DIGITS, Value, from_text

_NUMBER = r"\d++(?:\.\d+)?(?:e[-+]?\d{1,3})?"
_OPERATOR = r"(?:[-−+*×/%](?![>=])/?|[<>]=?|[=!]=|[≤≥≠]|and\b|or\b)"
_COMPARES = re.compile(r"[<>≤≥≠]|[=!]=")
_LINK = r"""(?: =(?![=>]) | [-=]> | [→⇒←≈:\#]
    | (?:,[ ])?(?:which[ ])?(?:is|becomes|equals|gives|evaluates[ ]to|prints|outputs|will[ ]be)\b
      (?:[ ](?:now|set[ ]to|updated[ ]to|assigned(?:[ ]the[ ]value)?)\b)*:? )"""
_VERDICT = re.compile(r"[^\n]{0,120}?\b(true|false)\b", re.I)
_SPELLINGS = str.maketrans({"−": "-", "×": "*", "≤": "<=", "≥": ">=", "≠": "!="})
_REACH = 200

Kind = Literal["assign", "test", "print"]
#: By the group of a statement's head that matched.
_KINDS: dict[str, Kind] = {
    "printed": "print",
    "output": "print",
    "tested": "test",
    "target": "assign",
    "compared": "test",
}


class Claim(NamedTuple):
    """`text[start:end]` gives a value to a variable, a condition or the print.

    `code` is the expression as the text repeats it, if it does, in the form that `squeezed` gives.
    `bare` says that there is no working. Operands have the names that the text gives them.
    """

    kind: Kind
    target: str | None
    code: str | None
    bare: bool
    value: Operand
    operands: tuple[Operand, ...]
    start: int
    end: int


class _Term(NamedTuple):
    """An expression, with its names and numbers."""

    text: str
    leaves: list[re.Match[str]]

    @property
    def has_names(self) -> bool:
        return any(leaf["name"] for leaf in self.leaves)


class _Statement(NamedTuple):
    """Terms that are linked by `=` or the like. It may have no value yet, as in `c = a + b`."""

    kind: Kind
    target: str | None
    terms: list[_Term]
    start: int
    end: int

    def finishes(self, other: "_Statement") -> bool:
        """Whether this goes on with the working of `other`, as `c = 4 + 5 = 9` would."""
        near = self.start - other.end < _REACH and len(other.terms) < 5
        return near and self[:2] == other[:2] and not self.terms[0].has_names


class _Patterns(NamedTuple):
    head: re.Pattern[str]
    term: re.Pattern[str]
    leaf: re.Pattern[str]


def squeezed(code: str) -> str:
    """An expression with no spaces, brackets or letter case, so that two copies are equal."""
    return re.sub(r"[\s()]", "", code.translate(_SPELLINGS)).lower()


@lru_cache(maxsize=256)
def _patterns(variables: tuple[str, ...]) -> _Patterns:
    name = rf"(?<![\w.])(?:{'|'.join(map(re.escape, variables)) or '(?!)'})(?![\w'])"
    leaf = rf"(?:(?P<name>{name})|{_NUMBER}|\b(?:true|false)\b)"
    atom = rf"(?:[-−+(][ ]?|not[ ]){{0,20}}(?:{name}|{_NUMBER}|(?:true|false)\b)(?:[ ]?\)){{0,20}}"
    expression = rf"{atom}(?:[ ]{{0,4}}{_OPERATOR}[ ]{{0,4}}{atom}){{0,200}}+"
    head = rf"""\bprint[ ]?(?P<printed>\({expression})
        | \b(?P<output>output|printed(?:[ ]value)?|(?=prints\b))(?=[ ]{{0,6}}{_LINK})
        | \b(?:(?:el)?if|while)[ ]{{1,4}}(?P<tested>{expression})
        | (?P<target>{name})(?:[ ]{{0,4}}(?P<update>[-+*/%]/?)(?==)|(?=[ ]{{0,4}}{_LINK}))
        | (?<![\w.])(?P<compared>{expression})"""
    # Only `=` carries a statement over to the next line, where `#` would start a heading.
    gap = r"(?:\s{0,12}(?==)|[ ]{0,12})"
    term = rf"{gap}{_LINK}(?:[ ]{{0,4}}{_LINK})?[ ]{{0,6}}(?P<term>{expression})"
    signed = rf"(?P<sign>(?<![\w)])(?<![\w)][ ])[-−])?{leaf}"
    return _Patterns(*(re.compile(one, re.X | re.I) for one in (head, term, signed)))


def find_claims(text: str, variables: Iterable[str]) -> Iterator[Claim]:
    """The claims of a response, in order.

    >>> (claim,) = find_claims("1. `c = a + b`\\n   - **c** = 4 + 5 = **9**", "abc")
    >>> claim.target, claim.code, claim.value.value, [o.value for o in claim.operands]
    ('c', 'a+b', 9, [4, 5])
    """
    plain, patterns = undressed(text), _patterns(tuple(sorted(variables)))
    position, unfinished = 0, None
    while head := patterns.head.search(plain, position):
        statement = _statement(head, patterns)
        position = max(statement.end, head.start() + 1)
        if not statement.terms:
            continue
        if unfinished and statement.finishes(unfinished):
            terms = unfinished.terms + statement.terms
            statement = statement._replace(start=unfinished.start, terms=terms)
        claim = _claim(statement, plain)
        unfinished = None if claim else statement
        if claim:
            position = claim.end
            yield claim


def _statement(head: re.Match[str], patterns: _Patterns) -> _Statement:
    plain, end = head.string, head.end()
    group = next(group for group in _KINDS if head[group] is not None)
    spans = [] if group in ("target", "output") else [head.span(group)]
    if group == "compared" and not _COMPARES.search(head[0]):
        return _Statement("test", None, [], head.start(), end)
    while term := patterns.term.match(plain, end):
        # In `x += 1`, the variable is part of the expression.
        spans.append((head.start(), term.end()) if head["update"] and not spans else term.span(1))
        end = term.end()
    terms = [_Term(plain[a:b], list(patterns.leaf.finditer(plain, a, b))) for a, b in spans]
    return _Statement(_KINDS[group], head["target"], terms, head.start(), end)


def _claim(statement: _Statement, plain: str) -> Claim | None:
    """What a statement claims, if it has come to a value."""
    kind, target, terms, start, end = statement
    alone = len(terms[-1].leaves) == 1 and not terms[-1].has_names
    value = _operand(terms[-1].leaves[0]) if alone else None
    if kind == "test" and not (value and isinstance(value.value, str)):
        if not (verdict := _VERDICT.match(plain, end)):
            return None
        value, end = Operand(verdict[1].title(), *verdict.span(1)), verdict.end()
    if value is None:
        return None
    code = squeezed(re.sub(r"(?<=[-+*/%])=", "", terms[0].text)) if terms[0].has_names else None
    bare = len(terms) == 1 and kind != "test"
    return Claim(kind, target, code, bare, value, _operands(terms), start, end)


def _operand(leaf: re.Match[str]) -> Operand:
    written = leaf[0].replace("−", "-")
    value: Value = written.lstrip("-").title()
    if written[-1].isdigit():
        value = from_text(written) if len(written) <= MAX_DIGITS else float(written)
    return Operand(value, *leaf.span())


def _operands(terms: list[_Term]) -> tuple[Operand, ...]:
    """The first term's names, each with the value in its place in a term that has only values."""
    code = terms[0].leaves
    filled = [t.leaves for t in terms[1:] if len(t.leaves) == len(code) and not t.has_names]
    operands = []
    for place, leaf in enumerate(code):
        if leaf["name"]:
            # After `-a`, the number `-3` is not what `a` holds.
            shown = filled and not leaf["sign"]
            value = _operand(filled[0][place]) if shown else Operand(None, None, None)
            name = leaf["name"], *leaf.span("name")
            operands.append(Operand(value.value, value.start, value.end, *name))
    return tuple(operands)
