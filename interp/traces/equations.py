"""Cutting a procedure's trace into equations such as `S4 = S3 * S2 = 10 * 3 = 30`.

Markdown, LaTeX and code punctuation are stepped over, and words that mean `=` or an operator become
one, so every way of writing an equation comes out in the same shape.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from interp.tasks.values import Number
from interp.traces.numbers import (
    LIST_MARKER,
    MINUS,
    MINUS_SIGNS,
    NON_FINITE,
    STEP_LABEL,
    UNSIGNED,
    VARIABLE,
    Literal,
    unsigned_value,
)
from interp.traces.sentences import CONTROL_TAG
from interp.traces.trace import Answer

_HEDGE = r"(?:[ ](?:approximately|approx\.?|about|roughly|around|exactly|now|then|just|simply|also"
_HEDGE += r"|still|again|therefore|thus|equal[ ]to|set[ ]to|us|me|the[ ]value|a[ ]value[ ]of))*"
# Each group is a kind of token. A match with no group is markup.
_TOKEN = re.compile(
    rf"""(?P<marker>{LIST_MARKER} | (?m:^)\|[ *]*[0-9]{{1,4}}[ *]*(?=\|))
    | (?=\S|\n)(?:
      (?P<label>{STEP_LABEL})
    | (?P<variable>{VARIABLE})
    | (?P<number>{UNSIGNED} | {NON_FINITE})
    | (?P<stop>\n | [.!?](?=[*"]*(?:\s|\Z))(?<!\.\.) | \\\\ | <br[ ]?/?> | {CONTROL_TAG})
    | (?m:^)[-+*\#]+[ ] | \*\*+ | \\[,;:!()\[\]] | (?<!\S)\*(?=[^\s*][^*\n]{{0,60}}(?<!\s)\*(?!\w))
    | (?<=[^\s*])\*(?=[.,:]?[ \r]*(?:\n|\Z))
    | (?<=[0-9])[ ]?\((?:[a-z ]+)\)
    | (?P<equals>:?==?(?!>) | [≈≃≅←] | <- | ~ | \\(?:approx|simeq|leftarrow|gets)\b)
    | (?P<arrow>[-=]+> | [→⇒⟶⟹:] | (?<=[ ])(?:\#|//)(?=[ ])
        | \\(?:to|[Rr]ightarrow|implies|[Ll]ongrightarrow)\b)
    | (?P<operator>[{MINUS}+*/×÷·⋅^] | \}}\{{ | \\(?:times|cdot|div)(?![a-z])
        | (?i:plus|minus|times|multiplied[ ]by|divided[ ]by|over)\b)
    | (?P<gives>(?i:(?:,[ ])?(?:which|that|this|it)(?:[ ]is|'s|[ ]equals|[ ]becomes)
        | (?:,[ ])?(?:which[ ])?(?:gives?|giving|yields?|yielding|makes|leaves|produces
            | results[ ]in|resulting[ ]in|simplifies[ ]to)
        | (?:,[ ])?(?:(?:we|I|you)[ ]get|to[ ]get|(?:we|I)[ ]obtain))\b{_HEDGE}\b)
    | (?P<is>(?i:is|equals?|becomes|was|holds|gets|(?:will|would|should|must)[ ]be
        | (?:comes|works|evaluates)(?:[ ]out)?[ ](?:to|as|at)(?:[ ]be)?|ends[ ]up(?:[ ]as)?
        | (?:has|takes)(?=[ ](?:the|a)[ ]value))\b{_HEDGE}\b)
    | (?i:now|then|therefore|thus|also|approximately|about)\b | \\[A-Za-z]+(?:\{{align\w*\*?\}})?
    | (?P<word></?answer> | [^\W\d_]+(?:'[a-z]+)?)
    | (?P<open>\() | (?P<close>\)) | (?P<cell>\|) | (?P<comma>[,;<>≠!?—]))
    """,
    re.X,
)
# `10 (from S3) * 3` and `10 (S3) * 3` are `10 * 3`.
_ASIDE = re.compile(rf"(?<=[0-9] )\([A-Za-z][\w ]{{0,30}}\)(?= ?[{MINUS}+*/×÷=])")
_SYMBOLS = {
    **dict.fromkeys([*MINUS_SIGNS, "minus"], "-"),
    **dict.fromkeys([*"×·⋅x", "\\times", "\\cdot", "times", "multiplied by"], "*"),
    **dict.fromkeys(["÷", "}{", "\\div", "divided by", "over"], "/"),
    "plus": "+",
}
_LINKS = frozenset({"equals", "arrow", "is", "gives"})
_OPERANDS = frozenset({"variable", "number", "close"})
_JOINING_WORDS = frozenset({"and", "by", "from", "to", "with"})
_INDEX = re.compile(r"\d+")


class Token(NamedTuple):
    """`value` is a number's value, or the index of a variable, label or list marker."""

    kind: str
    text: str
    start: int
    end: int
    value: Number = 0


Term = list[Token]


@dataclass
class Equation:
    """Terms with links between them. In `= 30` the first term is empty, in `S4 =` the last."""

    terms: list[Term] = field(default_factory=lambda: [[]])
    links: list[Token] = field(default_factory=list)

    @property
    def start(self) -> int:
        return (self.terms[0] or self.links)[0].start


def read_equations(
    text: str, answers: Sequence[Answer] = (), start: int = 0, end: int | None = None
) -> list[Equation | Token]:
    """The equations of the text, and between them the tokens that belong to none."""
    tokens = list(_tokens(text, answers, start, len(text) if end is None else end))
    items: list[Equation | Token] = []
    current = Equation()

    def finish() -> None:
        nonlocal current
        if current.links or current.terms[0]:
            items.append(current)
            current = Equation()

    for token, following in zip(tokens, [*tokens[1:], Token("stop", "", 0, 0)], strict=False):
        term = current.terms[-1]
        after_operand = bool(term) and term[-1].kind in _OPERANDS
        if token.kind == "word":
            token = _word_in_context(token, following, after_operand, bool(current.links))
        if token.kind in _LINKS:
            if _starts_anew(current):
                current.terms.pop()
                current.links.pop()
                finish()
                current.terms = [term]
            if term or not current.links:
                current.links.append(token)
                current.terms.append([])
        elif token.kind == "answer" and current.links and not term:
            term.append(token)
            finish()
            items.append(token)
        elif _is_punctuation(token, following):
            finish()
            items.append(token)
        else:
            if after_operand and _is_separate(term[-1], token):
                finish()
            current.terms[-1].append(token)
    finish()
    return items


def lone_variable(term: Term) -> int | None:
    inner = _unbracketed(term)
    return int(inner[0].value) if len(inner) == 1 and inner[0].kind == "variable" else None


def lone_number(term: Term) -> Literal | None:
    inner = _unbracketed(term)
    if not inner or inner[-1].kind not in ("number", "answer"):
        return None
    number = inner[-1]
    if len(inner) == 1 or (len(inner) == 2 and inner[0].text == "+"):
        return Literal(number.value, number.start, number.end)
    if len(inner) == 2 and inner[0].text == "-":
        return Literal(-number.value, inner[0].start, number.end)
    return None


def operation(term: Term) -> tuple[Term, str, Term] | None:
    """`left, symbol, right`, for a term with one operator between two operands."""
    inner = _unbracketed(term)
    splits = [
        index
        for index, token in enumerate(inner)
        if index and token.kind == "operator" and inner[index - 1].kind != "operator"
    ]
    if len(splits) != 1:
        return None
    return inner[: splits[0]], inner[splits[0]].text, inner[splits[0] + 1 :]


def _unbracketed(term: Term) -> Term:
    return [token for token in term if token.kind not in ("open", "close")]


def _tokens(text: str, answers: Sequence[Answer], start: int, end: int) -> Iterator[Token]:
    text = text[:start] + _ASIDE.sub(lambda aside: " " * len(aside[0]), text[start:end])
    for answer in answers:
        yield from _plain_tokens(text, start, answer.frame_start)
        assert not isinstance(answer.value, str)
        yield Token("answer", "", answer.start, answer.end, answer.value)
        start = answer.frame_end
    yield from _plain_tokens(text, start, end)


def _plain_tokens(text: str, start: int, end: int) -> Iterator[Token]:
    for match in _TOKEN.finditer(text, start, end):
        kind, written = match.lastgroup, match[0].lower()
        if kind == "number":
            yield Token(kind, written, *match.span(), unsigned_value(match))
        elif kind in ("variable", "label", "marker"):
            index = _INDEX.findall(unicodedata.normalize("NFKC", written))[0]
            yield Token(kind, written, *match.span(), int(index))
        elif kind == "operator":
            yield Token(kind, _SYMBOLS.get(written, written), *match.span())
        elif written == "undefined":
            yield Token("number", written, *match.span(), math.nan)
        elif kind:
            yield Token(kind, written, *match.span())


def _word_in_context(word: Token, following: Token, after_operand: bool, linked: bool) -> Token:
    before_operand = following.kind in ("variable", "number", "open") or following.text == "-"
    if word.text == "x" and after_operand and before_operand:
        return word._replace(kind="operator", text="*")
    if word.text in ("x", "y"):
        return word._replace(kind="variable", value=1 if word.text == "x" else 2)
    if word.text == "negative" and following.kind == "number":
        return word._replace(kind="operator", text="-")
    if word.text in _JOINING_WORDS and after_operand and before_operand and not linked:
        return word._replace(kind="operator")  # "the sum of S1 and S2 is 10" is not about S2
    return word


def _is_punctuation(token: Token, following: Token) -> bool:
    if token.text == "-" and following.kind in ("word", "gives"):
        return following.text not in ("x", "y", "s", "negative")
    return token.kind not in _OPERANDS and token.kind not in ("operator", "open")


def _is_separate(operand: Token, token: Token) -> bool:
    """Whether `token` opens something new, as in `10 (7 + 3)` but not `10(3)` or `S3 (10)`."""
    if token.kind == "open":
        return operand.kind == "number" and token.start > operand.end
    return token.kind in ("variable", "number")


def _starts_anew(equation: Equation) -> bool:
    """Whether the variable just read opens its own equation, as S4 in `S3 = 10 → S4 = 30`."""
    if not equation.links or lone_variable(equation.terms[-1]) is None:
        return False
    return equation.links[-1].kind != "equals" or lone_number(equation.terms[-2]) is not None
