"""Grouping a procedure's tokens into equations such as `S4 = S3 * S2 = 10 * 3 = 30`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from interp.families.arithmetic.tokens import NOTHING, OPERANDS, Token, tokenize
from interp.reading.numbers import Literal
from interp.reading.response import Answer

_LINKS = frozenset({"equals", "arrow", "is", "gives"})

Term = list[Token]


@dataclass
class Equation:
    """Terms with links between them. In `= 30` the first term is empty, in `S4 =` the last."""

    terms: list[Term] = field(default_factory=lambda: [[]])
    links: list[Token] = field(default_factory=list)

    @property
    def start(self) -> int:
        return (self.terms[0] or self.links)[0].start


def read_equations(text: str, answers: Sequence[Answer] = ()) -> list[Equation | Token]:
    """The equations of the text, and between them the tokens that belong to none."""
    tokens = tokenize(text, answers)
    items: list[Equation | Token] = []
    current = Equation()

    def finish() -> None:
        nonlocal current
        if current.links or current.terms[0]:
            items.append(current)
            current = Equation()

    for token, following in zip(tokens, [*tokens[1:], NOTHING], strict=False):
        term = current.terms[-1]
        after_operand = bool(term) and term[-1].kind in OPERANDS
        if token.kind in _LINKS:
            if _starts_anew(current):
                current.terms.pop()
                current.links.pop()
                finish()
                current.terms = [term]
            if term or not current.links:
                current.links.append(token)
                current.terms.append([])
            else:
                current.links[-1] = token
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


def _is_punctuation(token: Token, following: Token) -> bool:
    if token.text == "-" and following.kind in ("word", "gives"):
        return following.text != "s"  # a dash, unless it comes before the start of a name
    return token.kind not in OPERANDS and token.kind not in ("operator", "open")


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
