r"""Where a stretch of text has a formula, so that `3\sqrt{2}` is not read as 3 or as 2."""

import re

from interp.reading.numbers import MINUS, MODULUS, find_numbers
from interp.reading.sentences import Span

_GAP = "\0"
_FUNCTIONS = r"(?:sqrt|pi|sin|cos|tan|log|ln|exp|[xyz]{2,3}|abc?|mn)(?![A-Za-z])"
_SQUARED = r"(?:\^\{?-?[123]\}?|[²³])?"
_WRAPPER = (
    r"\\(?:boxed|fbox|text[a-z]*|math(?:rm|bf|it|sf)|mbox|bf|displaystyle|q?quad|underline"
    r"|color\{[a-z]+\}|[Ll]arge)(?![a-z])"
)
_LONE = r"(?<![A-Za-z\\])[A-Za-z](?![A-Za-z])"
# What is no part of a formula: words, units, markup, and the signs between one term and the next.
_PROSE = re.compile(
    rf"""{MODULUS} | {_WRAPPER}[ ]?\{{[^{{}}0-9]{{0,80}}\}}{_SQUARED} | {_WRAPPER}[ ]?\{{?
    | (?:°|\^\{{?\\circ\}}?)[ ]?[CF]? | \\?[$€£%] | \\[()\[\]] | (?<![0-9])\*\*|\*\*(?![0-9])
    | \\(?:approx|equiv|[lc]?dots|checkmark|[Rr]ightarrow|implies|to|degree|sim|Omega)(?![a-z])
    | (?<=[0-9])(?:\\?[ ,])?[mgshlLKCFNJWVAMp](?![A-Za-z]){_SQUARED}+(?![ ]?\+)
        (?:/[a-z]+{_SQUARED})?
    | (?<=[0-9])[ ]?(?:±|\\pm)(?=[ ]?[0-9.]++(?![\\√a-z]))
    | /?(?<![A-Za-z\\])(?!{_FUNCTIONS})[A-Za-z](?:[A-Za-z]+|_?[0-9]+)(?![A-Za-z]){_SQUARED}
    | \\\\ | </?[a-z]+> | [=≈≡:;`"'’?\n&]
    """,
    re.X,
)
# In a sentence, a letter is a variable only next to other mathematics, and `!` exclaims.
_PROSE_IN_SENTENCE = re.compile(
    rf"""(?<![0-9{{}}()^+])(?<![0-9][ ][+*/])(?<![0-9a-z][ ]\+[ ]){_LONE}
        (?!\^|[ ]?[+*/][ ]?[0-9(]|[ ]-[ ][0-9]|[ ]\+[ ][a-z]\b)
    | (?<=[0-9])x(?=[0-9]) | (?<=\()[a-z](?=\)(?![0-9^])) | ! | ,(?![^()\[\]]{{0,80}}[)\]])
    """,
    re.X,
)
_SYMBOL = re.compile(
    r"\\(?!times|cdot|div|left|right)[A-Za-z]|(?<![\\A-Za-z])[A-Za-z]|[√π^±≤≥!⁰¹²³⁴-⁹]"
    r"|[(\[][^(\[]*[0-9] ?, ?[^(\[]*[0-9][)\]]|[0-9]\.[0-9]+/[0-9]|/[0-9]+\.[0-9]"
)
_ARITHMETIC = re.compile(
    rf"[0-9][ )}}]*(?:[{MINUS}+*/×÷·,<>]|\*\*|\\times|\\cdot|\\div)[ ({{{MINUS}]*[0-9]"
)
_SENTENCE = re.compile(r"(?<![\\{A-Za-z])(?!sqrt|[a-z]{3}[ (]?[0-9x])[A-Za-z]{3}(?![^{}]{0,80}\})")
_SPACING = re.compile(r"\\[,;! ]")
_EDGES = re.compile(r"[\s,.~]*+(.*[^\s,.~(\[{*+/-])?", re.S)
_MATH = re.compile(
    r"\$\$?(?![0-9][0-9,.]*[ ][a-z]{2})([^$\n]{1,500})\$(?![0-9])|\\[(\[](.{1,500}?)\\[)\]]"
    r"|\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,200})\}",
    re.S,
)


def formulas(text: str, start: int, end: int, *, enclosed: bool = False) -> list[Span]:
    r"""The formulas in `text[start:end]` that are more than a number with its unit.

    In a sentence, `3 - 30` is left out: it may be a range or unfinished work. It counts where the
    stretch is `enclosed`, as by a box or a tag.

    >>> text = r"It is $3\sqrt{2}$ cm, or 4.2 cm^2."
    >>> [text[start:end] for start, end in formulas(text, 0, len(text))]
    ['3\\sqrt{2}']
    """
    masked = list(text[start:end])
    for number in find_numbers(text, start, end):
        # A number's own `\frac` or `^` is hidden, but not a decimal point that shows `1.5/3`.
        for index in range(number.start - start, number.end - start):
            masked[index] = "." if masked[index] == "." else "0"
    view = _blank(_SPACING, _blank(_PROSE, "".join(masked)), " ")
    if not (enclosed := enclosed and not has_words(text, start, end)):
        inside = math_spans(text, start, end)
        prose = list(_blank(_PROSE_IN_SENTENCE, view))
        for begin, stop in inside:
            prose[begin - start : stop - start] = view[begin - start : stop - start]
        view = "".join(prose)
    spans = [_balanced(view, *run.span()) for run in re.finditer(f"[^{_GAP}]+", view)]
    return [
        (start + begin, start + stop)
        for begin, stop in spans
        if re.search(r"[0-9π]|\\pi", view[begin:stop])
        if _SYMBOL.search(view, begin, stop) or (enclosed and _ARITHMETIC.search(view, begin, stop))
    ]


def has_words(text: str, start: int, end: int) -> bool:
    """Whether a stretch has words outside LaTeX's commands and braces."""
    return bool(_SENTENCE.search(text, start, end))


def math_spans(text: str, start: int, end: int) -> list[Span]:
    """What stands between mathematics' delimiters, or in a box."""
    return [match.span(match.lastindex or 0) for match in _MATH.finditer(text, start, end)]


def _blank(pattern: re.Pattern[str], text: str, filling: str = _GAP) -> str:
    return pattern.sub(lambda match: filling * len(match[0]), text)


def _balanced(view: str, start: int, end: int) -> Span:
    """The span without punctuation at its ends, up to a bracket that closes something outside."""
    depth = 0
    for index in range(start, end):
        depth += (view[index] in "([{") - (view[index] in ")]}")
        if depth < 0:
            if view[start:index].strip(" ,."):
                end = index
                break
            start, depth = index + 1, 0
    inner = _EDGES.match(view, start, end)
    return inner.span(1) if inner and inner[1] else (start, start)
