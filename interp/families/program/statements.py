"""What a response says about a program's lines, before it is known which step each remark is."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from interp.families.program.code import Code
from interp.reading.equalities import Chain, Term, group
from interp.reading.response import Stated
from interp.reading.tokens import LINKS, NOTHING, VALUES, Token, tokenize
from interp.reading.vocabulary import Vocabulary

Kind = Literal["assign", "test", "print", "working"]

COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")

_PRINT_WORDS = ("print", "prints", "printed", "printing", "output", "outputs", "printed_value")
_TEST_WORDS = ("if", "elif", "while", "condition")
_IN_WORDS = re.compile(
    r"\b(?:is(?:n't| not| indeed| still)? |(?=[^\n.?]{1,40}\?))"  # or "Is 2 less than 3?"
    r"(?:(greater|more|larger|bigger)|less|smaller) than( or equal to)?"
)
_VERDICT = re.compile(r"(?P<negated>(?:not|n['’]t)[ *]{1,4})?\b(?P<truth>true|false)\b", re.I)
_IMPLIED = re.compile(
    r"""\b(?P<true> yes | holds | met | satisfied | skip\w*(?=.{0,12}else) | continues?
        | (?:enter|execut|run|tak|go)\w*\b(?!.{0,24}else) )\b | (?P<tick>[✓✔✅])
    | \b(?:no|not|else|(?:fail|skip|exit|stop|end|terminat)(?:e?s|e|p?ed)?)\b | n['’]t | [✗✘❌]""",
    re.X | re.I,
)
_NOT_RUN_BEFORE = re.compile(
    r"(?:skip(?:s|ping)?|instead of|(?:not|n't) (?:execute|run|set))(?: the line)?[ `*:]*\Z"
    r"|\bif \S+ (?:were|had been)\b[^.\n]*\Z",
    re.I,
)
_NOT_RUN_AFTER = re.compile(
    r"[^\w\n.,;]*(?:(?:is|was|will|does|gets|be|line) ?){0,3}"
    r"(?:skipped|ignored|(?:not|never|n't) (?:be )?(?:execut|run|reach))",
    re.I,
)


class Statement(NamedTuple):
    """A chain of equalities about an assignment, a condition or the print, or else mere working.

    `terms` leave out the variable that is assigned, and the word "print".
    """

    kind: Kind
    target: str | None
    terms: list[Term]
    start: int
    end: int
    before: Token

    @property
    def value(self) -> Stated | None:
        return self.terms[-1].value if self.terms else None

    @property
    def code(self) -> str | None:
        """The expression as the text quotes it, with no spaces, brackets or capitals."""
        quoted = self.terms and any(token.kind == "name" for token in self.terms[0])
        return "".join(token.text for token in self.terms[0].unbracketed) if quoted else None


def find_statements(text: str, code: Code) -> Iterator[Statement]:
    """The statements of a response, in order, less those that it says do not run."""
    names = tuple(sorted({*code.inputs, *(line.target for line in code.walk() if line.target)}))
    flags = {line.target for line in code.walk() if set(line.code.split()) & set(COMPARISONS)}
    aliases = tuple((word, "print") for word in _PRINT_WORDS if word not in names)
    vocabulary = Vocabulary(names, ("True", "False"), aliases=aliases, code=True)
    tokens = tokenize(_IN_WORDS.sub(_as_symbol, text), vocabulary)
    for chain in group(list(_with_logic(tokens))):
        for before, terms in _clauses(chain) if isinstance(chain, Chain) else ():
            start, end = terms[0][0].start, terms[-1][-1].end
            statement = Statement(*_classified(before, terms, flags), start, end, before)
            skips = _NOT_RUN_BEFORE.search(text, max(0, start - 40), start)
            if statement.kind != "assign" or not (skips or _NOT_RUN_AFTER.match(text, end)):
                yield statement


def verdict(text: str, test: Statement, end: int) -> tuple[str, int | None, int | None] | None:
    """Whether the words say that a condition holds, and where, if they call it true or false."""
    operands = [term for term in test.terms if len(term.leaves) > 1]
    if stated := _VERDICT.search(text, operands[-1][-1].end if operands else test.start, end):
        return str((stated["truth"].lower() == "true") != bool(stated["negated"])), *stated.span()
    implied = _IMPLIED.search(text, test.start, end)
    return (str(bool(implied["true"] or implied["tick"])), None, None) if implied else None


def _as_symbol(words: re.Match[str]) -> str:
    return f"{'>' if words[1] else '<'}{'=' if words[2] else ''}".ljust(len(words[0]))


def _with_logic(tokens: list[Token]) -> Iterator[Token]:
    """`not` before an operand is an operator, and so are `and` and `or` after a comparison."""
    compares = False
    for token, after in zip(tokens, [*tokens[1:], NOTHING], strict=False):
        compares = token.text in COMPARISONS or (compares and token.kind not in (*LINKS, "stop"))
        is_logic = token.text == "not" or (compares and token.text in ("and", "or"))
        has_operand = after.kind in ("name", "open", *VALUES) or after.text in ("not", "-")
        yield token._replace(kind="operator") if is_logic and has_operand else token


def _clauses(chain: Chain) -> Iterator[tuple[Token, list[Term]]]:
    """A colon or an arrow after a value starts anew, as in `i = 1: b += a` and `Line 4: c > 15`."""
    before, terms = chain.before, list[Term]()
    kinds = [token.kind for term in chain.terms for token in term]
    is_change = kinds == ["name", "number", "number"] and len(chain.links) == 2  # `s: 10 → 14`
    for term, link in zip(chain.terms, [*chain.links, None], strict=True):
        terms += filter(None, [term] if link else _split_result(term))
        if terms and (link is None or (link.kind == "arrow" and term.value and not is_change)):
            yield before, terms
            terms = []
        if link and not terms and before.text not in _TEST_WORDS:
            before = link


def _split_result(term: Term) -> list[Term]:
    """Part a value in brackets from the code before it, as in `t -= y (-2)` and `print(x) (0)`."""
    spaced = [(a, b) for a, b in pairwise(term) if a.end < b.start]
    notes = [b for a, b in spaced if a.kind in ("name", "close") and b.kind == "open"]
    is_result = notes and notes == term[-3:-2] and Term(term[-3:]).value
    return [Term(term[:-3]), Term(term[-3:])] if is_result else [term]


def _classified(
    before: Token, terms: list[Term], flags: set[str | None]
) -> tuple[Kind, str | None, list[Term]]:
    """`flags` are the variables to which the program assigns a comparison."""
    head = terms[0]
    if len(terms) == 2 and head.value and (target := terms[1].name):
        # "23 is printed", or "assigns 2 to z"
        return ("print", None, [head]) if target == "print" else ("assign", target, [head])
    if len(terms) == 3 and head.name and terms[2].name == "print":  # "s = 19, which is printed"
        return "print", None, terms[:2]
    if head.leaves and head.leaves[0].value == "print":
        printed = Term(token for token in head if token.value != "print")
        return "print", None, [printed] * bool(printed.leaves) + terms[1:]
    compared = [head] if head.name and head.name in flags else terms  # as in `c = 19 > 15`
    is_compared = any(token.text in COMPARISONS for term in compared for token in term)
    if is_compared or (before.text in _TEST_WORDS and not head.name):
        return "test", None, terms
    match head.unbracketed:
        case [Token("name")] if terms[1:]:
            return "assign", head.name, terms[1:]
        case [Token("name", value=name), Token("operator")] if terms[1:]:  # as in `x += 1`
            return "assign", str(name), [Term(head + terms[1]), *terms[2:]]
    return "working", None, terms
