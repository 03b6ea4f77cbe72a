"""Splitting a worked trace into tokens, each judged by itself.

Markdown, LaTeX, currency signs and check marks are stepped over, and words that mean `=` or an
operator become one. `tokens.py` then reads each token beside its neighbors.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from interp.reading.numbers import (
    EQUALS_SIGN,
    INDEX,
    LIST_MARKER,
    MINUS,
    MINUS_SIGNS,
    NON_FINITE,
    STEP_LABEL,
    UNSIGNED,
    unsigned_value,
)
from interp.reading.sentences import CONTROL_TAG
from interp.reading.values import Value
from interp.reading.vocabulary import Vocabulary


class Token(NamedTuple):
    """A piece of the text, at `start:end`.

    | `kind` | Is | `value` |
    |---|---|---|
    | `name` | a name of the vocabulary | the name, as the problem spells it |
    | `number`, `literal` | a signed number; a word of the vocabulary | the number or word |
    | `operator`, `open`, `close` | a sign, with Python's spelling as `text`; brackets | |
    | `equals`, `arrow`, `is`, `gives` | links: `=` or `≈`; `→` or `:`; "is"; "which gives" | |
    | `label`, `marker` | `Step 3`; a list's or a table row's `3.` | 3 |
    | `stop`, `comma`, `cell`, `word` | the end of a sentence or line; `,`; a bar; the rest | |
    """

    kind: str
    text: str
    start: int
    end: int
    value: Value = 0


_HEDGE = r"""(?:[ ](?:approximately|approx\.?|about|roughly|around|exactly|now|then|just|simply
    |also|still|again|therefore|thus|us|me|assigned|(?:equal|set|updated|assigned)[ ]to
    |(?:the|a)[ ]value(?:[ ]of)?|the[ ]same[ ]as)\b)*"""
_IS = rf"""(?:(?:will|would|should|must){_HEDGE}[ ])?
    (?:(?:goes|went|(?:is[ ])?(?:chang|updat|increas|decreas)e[sd])[ ](?:from|by)[ ]\S{{1,40}}[ ]to
    |(?:(?:chang|increas|decreas)es|amounts|adds[ ]up)[ ]to|totals
    |is|are|be|equals?(?:[ ]to)?|becomes?|was|holds|gets|copies|stays|remains
    |ends[ ]up(?:[ ](?:as|being|at))?|(?:has|takes(?:[ ]on)?)(?=[ ](?:the|a)[ ]value)
    |(?:comes?|works?|evaluates?|turns)(?:[ ]out)?[ ](?:to|as|at)(?:[ ]be)?
    |(?:the|a)(?=[ ]value[ ](?:of[ ])?[{MINUS}0-9])[ ]value(?:[ ]of)?)"""
_GIVES = rf"""(?:,[ ])?(?:(?:which|that|this|it)(?:'s|[ ]{_IS})
    |(?:which[ ])?(?:gives?|giving|yields?|yielding|makes|leaves|produces
        |results[ ]in|resulting[ ]in|simplifies[ ]to|namely|i\.e\.,?[ ]\$?(?=[0-9]))
    |(?:we|I|you|to)[ ](?:get|obtain))"""
_NAME = rf"[A-Za-z]{INDEX}"
# Each group is a kind of token. A match with no group is markup.
_PROSE = rf"""(?P<marker>{LIST_MARKER} | (?m:^)\|?[ *]{{0,9}}[0-9]{{1,4}}[ *]*(?=\|))
    | (?m:^)[ \t]*+[-+*\#>]++[ ]
    | (?=[^ ])(?:
      (?P<label>{STEP_LABEL})(?:(?:[ ]of[ ]|/)[0-9]+)?(?:\**[ ][{MINUS}—][ ])?
    | (?P<number>{UNSIGNED} | {NON_FINITE})
    | (?P<stop>[\n\f] | [.!?](?=[*"]*(?:\s|\Z))(?<!\.\.) | \\\\ | <br[ ]?/?> | {CONTROL_TAG})
    | </?(?:b|i|em|strong|code)> | <<[^<>\n]{{0,200}}>> | ['’]s[ ]value\b
    | \*\*+ | \\[,;:!()\[\]] | \b(?:USD|EUR|GBP|Rs\.?)(?=[ ]?[0-9])
    | (?<=[0-9])[ ]?\((?:[a-z ]+)\)
    | (?<=[0-9]):(?:00\b|[0-5][0-9](?=[ ]?(?i:[ap]\.?m\b))) | (?i:[ap]\.m)\.(?=[ ][^A-Z])
    | (?P<equals>:?==?(?!>) | (?!=){EQUALS_SIGN} | ← | <- | ~(?!\\)
        | \\(?:leftarrow|gets)(?![a-z]))
    | (?P<arrow>[-=][-=]?> | [→⇒⟶⟹:：] | —(?=[ *]*-?[0-9]) | (?<=[ ])(?:\#|//)(?=[ ])
        | (?<=[0-9])\](?=[ ]-?[0-9]) | (?<=[0-9*][ ])\((?={_NAME}\))
        | \\(?:to|[Rr]ightarrow|implies|[Ll]ongrightarrow)\b)
    | (?P<operator>[{MINUS}+*/×÷·⋅^] | \}}\{{ | \\(?:times|cdot|div)(?![a-z])
        | (?<=[0-9)])x(?=[0-9(]) | (?:%|percent)[ ]of\b
        | (?i:plus|minus|times|multiplied[ ]by|divided[ ]by|over)\b)
    | (?P<gives>(?i:{_GIVES})\b{_HEDGE})
    | (?P<is>(?i:{_IS})\b{_HEDGE})
    | (?i:now|then|therefore|thus|also|approximately|about|exactly|roughly)\b
    | (?P<comma>[,;<>≤≥≠!?—](?!/?answer>) | \\(?:[lg]eq?|neq?)\b)
    | \\(?!(?:sqrt|pi|ln|log)\b)[A-Za-z]+(?:\{{align\w*\*?\}})?
    | (?P<word></?answer> | √ | \\?[^\W\d_]+(?:{INDEX}|'[a-z]+)?)
    | (?P<open>\() | (?P<close>\)) | (?P<cell>\| | (?<=\S)\t))
    """
_TOKEN = re.compile(_PROSE, re.X)
_CODE_TOKEN = re.compile(
    rf"""(?P<code>[=!<>]=(?!>) | <(?![-<]|/?[a-z]+>|\|) | (?<!\n)>(?!>) | [≤≥≠%]
        | (?<![ ]{{2}})// | \\(?:[lg]eq?|neq?|bmod)\b) | {_PROSE}""",
    re.X,
)
# Notes on an operand, as in `10 (from v3) * 3`, `(v3=10) * 3` and `v3[10] * 3`.
_SIGN = rf"[{MINUS}+*/×÷=]"
_ASIDE = re.compile(
    rf"(?<=[0-9] )\([A-Za-z][\w ]{{0,30}}\)(?= ?{_SIGN})"
    rf"|(?<={_SIGN} \(){_NAME} ?=(?= ?-?[0-9.]+\))"
    rf"|(?<=[0-9])\[-?[0-9.]+\](?= ?{_SIGN})"
)
_EMPHASIS = re.compile(r"(?<![\w*)])\*(?![\s*])([^*\n]{1,200})(?<!\s)\*(?![\w*(])")
_NARROW_SPACE = re.compile(r"(?<![0-9])[\u00a0\u2009\u202f]|[\u00a0\u2009\u202f](?![0-9]{3})")
_SYMBOLS = {
    **dict.fromkeys([*MINUS_SIGNS, "minus"], "-"),
    **dict.fromkeys([*"×·⋅x", "\\times", "\\cdot", "times", "multiplied by"], "*"),
    **dict.fromkeys(["% of", "percent of"], "*"),
    **dict.fromkeys(["÷", "}{", "\\div", "divided by", "over"], "/"),
    **dict.fromkeys(["≤", "\\le", "\\leq"], "<="),
    **dict.fromkeys(["≥", "\\ge", "\\geq"], ">="),
    **dict.fromkeys(["≠", "\\ne", "\\neq"], "!="),
    "\\bmod": "%",
    "plus": "+",
}
_DIGITS = re.compile(r"[0-9]+")


def scan(text: str, vocabulary: Vocabulary) -> Iterator[Token]:
    """Where the vocabulary and the general grammar match at one place, the longer match wins."""
    text = _NARROW_SPACE.sub(" ", text).replace("\u00a0", "\u202f")
    text = _ASIDE.sub(lambda aside: " " * len(aside[0]), _EMPHASIS.sub(r" \1 ", text))
    lexicon, grammar = vocabulary.lexicon, _CODE_TOKEN if vocabulary.code else _TOKEN
    position, known = 0, lexicon.pattern.search(text)
    while (match := grammar.search(text, position)) or known:
        if known and (not match or (known.start(), -known.end()) <= (match.start(), -match.end())):
            match = known
            yield Token(
                str(known.lastgroup), known[0].lower(), *known.span(), lexicon.meaning(known)
            )
        elif match and match.lastgroup:
            yield _token(match.lastgroup, match)
        assert match is not None
        position = match.end()
        if known and known.start() < position:
            known = lexicon.pattern.search(text, position)


def _token(kind: str, match: re.Match[str]) -> Token:
    written = match[0].lower()
    if kind == "number":
        return Token(kind, written, *match.span(), unsigned_value(match))
    if kind in ("label", "marker"):
        return Token(kind, written, *match.span(), int(_DIGITS.findall(written)[0]))
    if kind in ("operator", "code"):
        return Token("operator", _SYMBOLS.get(written, written), *match.span())
    return Token(kind, written, *match.span())
