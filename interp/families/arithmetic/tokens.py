"""The tokens of a procedure's trace.

Markdown, LaTeX and code punctuation are stepped over, and words that mean `=` or an operator become
one, so every way of writing an equation comes out in the same shape.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from interp.reading.numbers import (
    LIST_MARKER,
    MINUS,
    MINUS_SIGNS,
    NON_FINITE,
    STEP_LABEL,
    UNSIGNED,
    VARIABLE,
    unsigned_value,
)
from interp.reading.response import Answer
from interp.reading.sentences import CONTROL_TAG
from interp.reading.values import Number

OPERANDS = frozenset({"variable", "number", "close"})

_HEDGE = r"""(?:[ ](?:approximately|approx\.?|about|roughly|around|exactly|now|then|just|simply
    |also|still|again|therefore|thus|us|me|assigned|(?:equal|set|updated)[ ]to
    |(?:the|a)[ ]value(?:[ ]of)?)\b)*"""
_IS = rf"""(?:(?:will|would|should|must){_HEDGE}[ ])?
    (?:is|be|equals?|becomes?|was|holds|gets|ends[ ]up(?:[ ](?:as|being|at))?
    |(?:comes?|works?|evaluates?|turns)(?:[ ]out)?[ ](?:to|as|at)(?:[ ]be)?
    |(?:(?:has|takes)[ ])?(?:the|a)(?=[ ]value[ ](?:of[ ])?[{MINUS}0-9])[ ]value(?:[ ]of)?)"""
_GIVES = rf"""(?:,[ ])?(?:(?:which|that|this|it)(?:'s|[ ]{_IS})
    |(?:which[ ])?(?:gives?|giving|yields?|yielding|makes|leaves|produces
        |results[ ]in|resulting[ ]in|simplifies[ ]to)
    |(?:we|I|you|to)[ ](?:get|obtain))"""
# Each group is a kind of token. A match with no group is markup.
_TOKEN = re.compile(
    rf"""(?P<marker>{LIST_MARKER} | (?m:^)\|?[ *]{{0,9}}[0-9]{{1,4}}[ *]*(?=\|))
    | (?m:^)[ \t]*+[-+*\#]++[ ]
    | (?=[^ ])(?:
      (?P<label>{STEP_LABEL})(?:(?:[ ]of[ ]|/)[0-9]+)?(?:\**[ ][{MINUS}—][ ])?
    | (?P<variable>{VARIABLE})
    | (?P<number>{UNSIGNED} | {NON_FINITE})
    | (?P<stop>\n | [.!?](?=[*"]*(?:\s|\Z))(?<!\.\.) | \\\\ | <br[ ]?/?> | {CONTROL_TAG})
    | </?(?:b|i|em|strong|code)>
    | \*\*+ | \\[,;:!()\[\]] | (?<!\S)\*(?=[^\s*][^*\n]{{0,60}}(?<!\s)\*(?!\w))
    | (?<=[^\s*])\*(?=[.,:]?[ \r]*(?:\n|\Z))
    | (?<=[0-9])[ ]?\((?:[a-z ]+)\)
    | (?P<equals>:?==?(?!>) | [≈≃≅←＝] | <- | ~ | \\(?:approx|simeq|leftarrow|gets)\b)
    | (?P<arrow>[-=][-=]?> | [→⇒⟶⟹:：] | —(?=[ *]*-?[0-9]) | (?<=[ ])(?:\#|//)(?=[ ])
        | (?<=[0-9])\](?=[ ]-?[0-9]) | (?<=[0-9*][ ])\((?={VARIABLE}\))
        | \\(?:to|[Rr]ightarrow|implies|[Ll]ongrightarrow)\b)
    | (?P<operator>[{MINUS}+*/×÷·⋅^] | \}}\{{ | \\(?:times|cdot|div)(?![a-z])
        | (?i:plus|minus|times|multiplied[ ]by|divided[ ]by|over)\b)
    | (?P<gives>(?i:{_GIVES})\b{_HEDGE})
    | (?P<is>(?i:{_IS})\b{_HEDGE})
    | (?i:now|then|therefore|thus|also|approximately|about)\b | \\[A-Za-z]+(?:\{{align\w*\*?\}})?
    | (?P<word></?answer> | [^\W\d_]+(?:'[a-z]+)?)
    | (?P<open>\() | (?P<close>\)) | (?P<cell>\| | (?<=\S)\t) | (?P<comma>[,;<>≠!?—]))
    """,
    re.X,
)
# Notes on an operand, as in `10 (from S3) * 3`, `(S3=10) * 3` and `S3[10] * 3`.
_SIGN = rf"[{MINUS}+*/×÷=]"
_ASIDE = re.compile(
    rf"(?<=[0-9] )\([A-Za-z][\w ]{{0,30}}\)(?= ?{_SIGN})"
    rf"|(?<={_SIGN} \(){VARIABLE} ?=(?= ?-?[0-9.]+\))"
    rf"|(?<=[0-9])\[-?[0-9.]+\](?= ?{_SIGN})"
)
_SYMBOLS = {
    **dict.fromkeys([*MINUS_SIGNS, "minus"], "-"),
    **dict.fromkeys([*"×·⋅x", "\\times", "\\cdot", "times", "multiplied by"], "*"),
    **dict.fromkeys(["÷", "}{", "\\div", "divided by", "over"], "/"),
    "plus": "+",
}
_JOINING_WORDS = frozenset({"and", "by", "from", "to", "with"})
_NAMING_WORDS = frozenset({"for", "in", "into", "as"})
_INDEX = re.compile(r"\d+")


class Token(NamedTuple):
    """`value` is a number's value, or the index of a variable, label or list marker."""

    kind: str
    text: str
    start: int
    end: int
    value: Number = 0


NOTHING = Token("stop", "", 0, 0)


def tokenize(text: str, answers: Sequence[Answer] = ()) -> list[Token]:
    """The tokens of the text. Each of `answers`, with its frame, is one token."""
    text = _ASIDE.sub(lambda aside: " " * len(aside[0]), text)
    tokens: list[Token] = []
    start = 0
    for answer in answers:
        assert not isinstance(answer.value, str)
        tokens += _plain_tokens(text, start, answer.frame_start)
        tokens.append(Token("answer", "", answer.start, answer.end, answer.value))
        start = answer.frame_end
    tokens += _plain_tokens(text, start, len(text))
    _read_words(tokens)
    return list(_named_by_column(tokens)) if "|" in text else tokens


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


def _read_words(tokens: list[Token]) -> None:
    """Replace the words whose neighbors make them a variable, an operator or a link."""
    linked = False
    for index, token in enumerate(tokens):
        if token.kind == "word":
            earlier, before = [NOTHING, NOTHING, *tokens[max(0, index - 2) : index]][-2:]
            after = tokens[index + 1] if index + 1 < len(tokens) else NOTHING
            token = tokens[index] = _read_word(token, earlier, before, after, linked)
        if token.kind not in OPERANDS and token.kind not in ("operator", "open"):
            linked = token.kind in ("equals", "arrow", "is", "gives")


def _read_word(word: Token, earlier: Token, before: Token, after: Token, linked: bool) -> Token:
    between_operands = before.kind in OPERANDS and (
        after.kind in ("variable", "number", "open") or after.text == "-"
    )
    if word.text == "x" and between_operands:
        return word._replace(kind="operator", text="*")
    if word.text in ("x", "y"):
        return word._replace(kind="variable", value=1 if word.text == "x" else 2)
    if word.text == "negative" and after.kind == "number":
        return word._replace(kind="operator", text="-")
    if word.text == "to" and earlier.text in ("set", "sets", "setting") and between_operands:
        return word._replace(kind="is")
    if word.text in _NAMING_WORDS and (before.kind, after.kind) == ("number", "variable"):
        return word._replace(kind="arrow")
    if word.text in _JOINING_WORDS and between_operands and not linked:
        return word._replace(kind="operator")  # "the sum of S1 and S2 is 10" is not about S2
    return word


def _named_by_column(tokens: list[Token]) -> Iterator[Token]:
    """Under a table's heading of variables, write each number's variable before it."""
    heading: dict[int, Token] = {}
    for is_stop, group in groupby(tokens, lambda token: token.kind == "stop"):
        row = list(group)
        cells = _cells(row)
        names = {i: c[0] for i, c in enumerate(cells) if len(c) == 1 and c[0].kind == "variable"}
        if is_stop or len(cells) == 1:
            heading = heading if is_stop else {}
            yield from row
        elif len(names) > 1 and all(token.kind not in ("number", "marker") for token in row):
            heading = names
        else:
            bars = [token for token in row if token.kind == "cell"]
            skip = row[0].kind == "cell"
            yield from bars[:skip]
            for column, cell in enumerate(cells):
                if column in heading and cell and cell[-1].kind == "number":
                    yield heading[column]._replace(start=cell[0].start, end=cell[0].start)
                    yield Token("equals", "", cell[0].start, cell[0].start)
                yield from cell
                yield from bars[column + skip : column + skip + 1]


def _cells(row: list[Token]) -> list[list[Token]]:
    cells: list[list[Token]] = [[]]
    for token in row[1:] if row[0].kind == "cell" else row:
        if token.kind == "cell":
            cells.append([])
        else:
            cells[-1].append(token)
    return cells
