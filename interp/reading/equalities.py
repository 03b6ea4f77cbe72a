"""Chains of equalities such as `d = c * b = 10 * 3 = 30`. Every family reads steps from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from interp.reading.response import Stated
from interp.reading.tokens import LINKS, NOTHING, OPERANDS, VALUES, Token, tokenize
from interp.reading.vocabulary import NO_NAMES, Vocabulary


class Term(list[Token]):
    """The tokens between two links: names, values, operators and brackets."""

    @property
    def leaves(self) -> list[Token]:
        """The names and values, in order."""
        return [token for token in self if token.kind in ("name", *VALUES)]

    @property
    def unbracketed(self) -> list[Token]:
        return [token for token in self if token.kind not in ("open", "close")]

    @property
    def name(self) -> str | None:
        """The name that the term is, if it is nothing more."""
        inner = self.unbracketed
        return str(inner[0].value) if len(inner) == 1 and inner[0].kind == "name" else None

    @property
    def value(self) -> Stated | None:
        """The number or known word that the term is, if it is nothing more."""
        match self.unbracketed:
            case [Token("number" | "literal", _, start, end, value)]:
                return Stated(value, start, end)
            case [Token("operator", "-", start), Token("number", _, _, end, int(n) | float(n))]:
                return Stated(-n, start, end)
        return None

    @property
    def is_formula(self) -> bool:
        """Whether it has operators, all of them signs: `a + 3`, but not `a and 3`."""
        signs = [token.text for token in self if token.kind == "operator"]
        return bool(signs) and not any(sign.isalpha() for sign in signs)

    @property
    def operation(self) -> tuple[Token, str, Token] | None:
        """`left, symbol, right`, if the term is one operator between two names or values."""
        match self.unbracketed:
            case [left, Token("operator", symbol), right] if len(self.leaves) == 2:
                return left, symbol, right
        return None


@dataclass
class Chain:
    """Terms with links between them. In `= 30` the first term is empty, and in `d =` the last.

    `before` and `after` are the tokens on either side.
    """

    terms: list[Term] = field(default_factory=lambda: [Term()])
    links: list[Token] = field(default_factory=list)
    before: Token = NOTHING
    after: Token = NOTHING

    @property
    def start(self) -> int:
        return (self.terms[0] or self.links)[0].start

    @property
    def end(self) -> int:
        return (self.terms[-1] or self.links)[-1].end


def read_chains(text: str, vocabulary: Vocabulary = NO_NAMES) -> list[Chain]:
    r"""The chains of the text, in order. A name or value with no link is a chain of one term.

    >>> text = r"- **pay** = 3 h \times \$1,200 = \boxed{3600}"
    >>> (chain,) = read_chains(text, Vocabulary(names=("pay",)))
    >>> chain.terms[0].name, [leaf.value for leaf in chain.terms[1].leaves], chain.terms[2].value[0]
    ('pay', [3, 1200], 3600)
    """
    return [part for part in group(tokenize(text, vocabulary)) if isinstance(part, Chain)]


def group(tokens: Sequence[Token]) -> list[Chain | Token]:
    """The chains that the tokens form, and between them the tokens that belong to none."""
    parts: list[Chain | Token] = []
    chain = Chain()

    def finish(after: Token, before: Token) -> None:
        """End the chain at `after`, and begin one that follows `before`."""
        nonlocal chain
        if chain.links or chain.terms[0]:
            chain.after = after
            parts.append(chain)
        chain = Chain(before=before)

    for index, token in enumerate(tokens):
        term, following = chain.terms[-1], tokens[index + 1 : index + 4]
        if token.kind in LINKS:
            if _names_anew(chain):
                chain.terms.pop()
                link = chain.links.pop()
                finish(link, link)
                chain.terms = [term]
            if term or not chain.links:
                chain.links.append(token)
                chain.terms.append(Term())
            else:
                chain.links[-1] = token  # of `is:` or `→ gives`, one is enough
        elif _only_wraps(token, following) and (term or chain.links):
            continue
        elif _is_outside(token, following):
            finish(token, token)
            parts.append(token)
        else:
            if term and _is_separate(term[-1], token):
                finish(token, term[-1])
            chain.terms[-1].append(token)
    finish(NOTHING, NOTHING)
    return parts


def _only_wraps(token: Token, following: Sequence[Token]) -> bool:
    """Whether this is the end of a line whose chain goes on with `=` on the next."""
    if token.text not in ("\n", "\\\\"):
        return False
    return next((one for one in following if one.text != "\n"), NOTHING).kind == "equals"


def _is_outside(token: Token, following: Sequence[Token]) -> bool:
    if token.text == "-" and following and following[0].kind in ("word", "gives"):
        return len(following[0].text) > 1 or following[0].text in "ai"  # a dash, and no minus
    return token.kind not in (*OPERANDS, "operator", "open")


def _is_separate(last: Token, token: Token) -> bool:
    """Whether `token` opens something new, as in `10 (7 + 3)` but not `10(3)` or `c (10)`."""
    if token.kind == "open":
        return last.kind in VALUES and token.start > last.end
    return last.kind in OPERANDS and token.kind in ("name", *VALUES)


def _names_anew(chain: Chain) -> bool:
    """Whether the name just read opens its own chain, as d does in `c = 10 → d = 30`."""
    if not chain.links or chain.terms[-1].name is None:
        return False
    if chain.links[-1].kind == "equals":
        return chain.terms[-2].value is not None
    return chain.terms[-2].name is None or len(chain.links) > 1
