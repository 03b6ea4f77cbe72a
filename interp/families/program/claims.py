"""What a response says about a program's lines, before it is known which step each remark is."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from interp.families.named import undressed
from interp.text.reading import Operand
from interp.text.values import MAX_DIGITS, Value, from_text

_NUMBER = r"\d++(?:\.\d+)?(?:e[-+]?\d{1,3})?"
_OPERATOR = r"(?:[-−+*×/%](?![>=])/?|[<>]=?|[=!]=|[≤≥≠]|and\b|or\b)"
_COMPARES = re.compile(r"[<>≤≥≠]|[=!]=")
_LINK = r"""(?: =(?![=>]) | [-=]> | [→⇒←≈:\#]
    | (?:,[ ])?(?:which[ ])?(?:is|becomes|equals|gives|evaluates[ ]to|prints|outputs|will[ ]be)\b
      (?:[ ](?:now|set[ ]to|updated[ ]to|assigned(?:[ ]the[ ]value)?)\b)*:? )"""
_VERDICT = re.compile(r"[^\n]{0,120}?\b(true|false)\b", re.I)
_SPELLINGS = str.maketrans({"−": "-", "×": "*", "≤": "<=", "≥": ">=", "≠": "!="})

Kind = Literal["assign", "test", "print"]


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
    term = rf"\s{{0,12}}{_LINK}(?:[ ]{{0,4}}{_LINK})?[ ]{{0,6}}(?P<term>{expression})"
    signed = rf"(?P<sign>(?<![\w)])(?<![\w)][ ])[-−])?{leaf}"
    return _Patterns(*(re.compile(one, re.X | re.I) for one in (head, term, signed)))


def find_claims(text: str, variables: Iterable[str]) -> Iterator[Claim]:
    """The claims of a response, in order.

    >>> (claim,) = find_claims("1. `c = a + b`\\n   - **c** = 4 + 5 = **9**", "abc")
    >>> claim.target, claim.code, claim.value.value, [o.value for o in claim.operands]
    ('c', 'a+b', 9, [4, 5])
    """
    plain, patterns = undressed(text), _patterns(tuple(sorted(variables)))
    position = 0
    # A statement that has no value yet, and that the next one may finish.
    unfinished: tuple[tuple[Kind, str | None], int, list[tuple[int, int]]] | None = None
    while head := patterns.head.search(plain, position):
        group = next(
            g for g in ("printed", "output", "tested", "target", "compared") if head[g] is not None
        )
        terms = [] if group in ("target", "output") else [head.span(group)]
        position, start = head.end(), head.start()
        if group == "compared" and not _COMPARES.search(head[0]):
            continue
        while term := patterns.term.match(plain, position):
            terms.append(term.span("term"))
            position = term.end()
        kind: Kind = "assign" if group == "target" else "test"
        kind = "print" if group in ("printed", "output") else kind
        if head["update"] and terms:
            terms[0] = start, terms[0][1]
        if not terms:
            position = max(position, start + 1)
            continue
        if (
            unfinished
            and unfinished[0] == (kind, head["target"])
            and start - unfinished[2][-1][1] < 200
        ):
            if not any(leaf["name"] for leaf in patterns.leaf.finditer(plain, *terms[0])):
                start, terms = unfinished[1], unfinished[2] + terms
        leaves = [list(patterns.leaf.finditer(plain, *span)) for span in terms]
        if kind == "test":
            verdict = _VERDICT.match(plain, terms[0][1] if start == head.start() else head.end())
            value = Operand(verdict[1].title(), *verdict.span(1)) if verdict else None
        else:
            (last, *more) = leaves[-1]
            value = None if more or last["name"] else _operand(last)
        unfinished = None if value else ((kind, head["target"]), start, terms)
        if value:
            assert value.end is not None
            position = max(position, value.end)
            named = any(leaf["name"] for leaf in leaves[0])
            code = (
                squeezed(re.sub(r"(?<=[-+*/%])=", "", plain[slice(*terms[0])])) if named else None
            )
            operands = _operands(leaves) if named else ()
            bare = len(terms) == 1 and kind != "test"
            yield Claim(kind, head["target"], code, bare, value, operands, start, position)


def _operand(leaf: re.Match[str]) -> Operand:
    written = leaf[0].replace("−", "-")
    value: Value = written.lstrip("-").title()
    if written[-1].isdigit():
        value = from_text(written) if len(written) <= MAX_DIGITS else float(written)
    return Operand(value, *leaf.span())


def _operands(terms: list[list[re.Match[str]]]) -> tuple[Operand, ...]:
    """The first term's names, each with the value in its place in a term that has only values."""
    code = terms[0]
    filled = [t for t in terms[1:] if len(t) == len(code) and not any(leaf["name"] for leaf in t)]
    operands = []
    for place, leaf in enumerate(code):
        if leaf["name"]:
            # After `-a`, the number `-3` is not what `a` holds.
            shown = filled and not leaf["sign"]
            value = _operand(filled[0][place]) if shown else Operand(None, None, None)
            name = leaf["name"], *leaf.span("name")
            operands.append(Operand(value.value, value.start, value.end, *name))
    return tuple(operands)
