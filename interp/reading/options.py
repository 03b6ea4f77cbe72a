"""The labels or options that a stretch of text names."""

import re
from functools import lru_cache
from itertools import pairwise

from interp.reading.asked import Asked
from interp.reading.formulas import math_spans
from interp.reading.response import Stated
from interp.reading.sentences import Span

_ALTERNATIVE = re.compile(
    r"[*)\"'}$]*(?:(?:,? ?(?:\\text\{ ?)?\bor\b ?\}?| and|,)"
    r" ?(?:maybe |possibly |perhaps )?| ?[/|&] ?)"
    r"(?:[Oo]ption )?[*(\"'$]*"
)
_WORD = re.compile(r"(?<![\\a-z])[a-z]{2}", re.I)
_NEGATION = re.compile(
    r"(?:\bnot|n't|\bnor|\bneither|\bthan|\binstead of|\brules? out|\bruling out|\bexclud\w+"
    r"|\beliminat\w+|\bunlike|\bnon-)\s*(?:(?:an?|the|be|option|choice|very|really) )*[*(\"' ]*$",
    re.I,
)
_REJECTED = re.compile(
    r"[*)\"']* (?:is|are|seems|can be) (?:not|incorrect|wrong|unlikely|less|ruled|excluded)", re.I
)
_OPTION = re.compile(
    r"(?:^\(?|(?<=\s)\((?=[A-Z]\)))([A-Z])[.):] +(.+?)\.?(?=[ \t\r]*$| +\([A-Z]\) )", re.M
)
# The article, as in "A fever", and names such as "vitamin D" or "B cells" are not options.
_LETTER = (
    r"(?<![\w'’°/-])(?<!(?i:vitamin) )(?<!(?i:hepatitis) )(?<!(?i:group) )(?<!(?i:type) )"
    r"(?<!(?i:protein) )(?![AI] (?!(?:is|and|or|because|since|as|seems|would|fits)\b)[a-z0-9])"
    r"(?:{})(?![\w'’/-]|\. (?:coli|diff|aureus)| cells?\b)"
)
_DRESS = re.compile(r"\\(?:boxed|text[a-z]*|math(?:rm|bf|it)|mbox)|\\[ ,;]|[{}*$~\s]")
_MARKED_LETTER = re.compile(r"\([A-Za-z]\)(?![-+*/^=(]\w?\W)|[A-Z](?:[.):]|[-(,][A-Za-z]{2})")
_MATHEMATICS = re.compile(r"[\\^_=+<>·×|0-9]|\b[A-Za-z][-/(][A-Za-z]\b|\A[A-Za-z]{2,3}\Z")
_SLASHED = re.compile(r"\b[A-Z]/[A-Z]\b")
_OR_LETTER = re.compile(r"[*)]* or [*(]*[B-HJ-Z]\b")
_REJECTS_ALL = re.compile(r"\b(?:not|neither|wrong|incorrect|unlike|than|rules? out|ruled)\b", re.I)


def mentions(asked: Asked, text: str, start: int, end: int, boxed: bool = False) -> list[Stated]:
    """The labels or options that `text[start:end]` names and does not reject."""
    named = _named(asked, text, start, end, boxed)
    listed = _alternatives(text, named)
    letters = [one for one in named if text[one.start : one.end] == one.value]
    preferred = letters if letters and asked.kind == "choice" else named
    return [one for one in preferred if one.value not in listed]


def offers_several(asked: Asked, text: str, start: int, end: int) -> bool:
    """Whether the stretch leaves a choice of answers, and rejects none of them."""
    named = _named(asked, text, start, end, boxed=False)
    slashed = asked.kind == "choice" and _SLASHED.search(text, start, end)
    denied = _REJECTS_ALL.search(text, start, end)
    return bool(slashed or _alternatives(text, named)) and not denied


def bare_mention(asked: Asked, text: str, start: int, end: int) -> str | None:
    """The label or option that `text[start:end]` names with no other word, as in a list."""
    pattern, values = _names(asked)
    match = pattern.search(text, start, end)
    if match and match.lastindex and not _WORD.search(pattern.sub("", text[start:end])):
        return values[match.lastindex - 1]
    return None


def _named(asked: Asked, text: str, start: int, end: int, boxed: bool) -> list[Stated]:
    pattern, values = _names(asked)
    spans = [(start, end)] if boxed else math_spans(text, start, end)
    symbols = {i: span for span in spans if _is_formula(text, span) for i in range(*span)}
    return [
        Stated(values[match.lastindex - 1], *match.span())
        for match in pattern.finditer(text, start, end)
        if match.lastindex
        # Inside a formula, only the whole of it can be an option.
        and not (match.start() in symbols and _is_part(match, symbols[match.start()]))
        and not _NEGATION.search(text, max(start, match.start() - 32), match.start())
        and not _REJECTED.match(text, match.end(), end)
    ]


def _is_formula(text: str, span: Span) -> bool:
    r"""Whether mathematics is like `m C \Delta T`, and not like `\text{(C) } 12`."""
    bare = _DRESS.sub("", text[slice(*span)])
    return not _MARKED_LETTER.match(bare) and bool(_MATHEMATICS.search(bare))


def _is_part(match: re.Match[str], formula: Span) -> bool:
    around = match.string[slice(*formula)]
    return _DRESS.sub("", around.rpartition("=")[2]) != _DRESS.sub("", match[0])


def _alternatives(text: str, named: list[Stated]) -> set[object]:
    """`positive or negative` and `A, B, C or D` only list what could be said."""
    listed: set[object] = {one.value for one in named if _OR_LETTER.match(text, one.end)}
    for a, b in pairwise(named):
        gap = a.value != b.value and _ALTERNATIVE.fullmatch(text, a.end, b.start)
        # In "B, helium is inert", a new clause begins.
        if gap and ("or" in gap[0] or (a.end - a.start == 1) == (b.end - b.start == 1)):
            listed |= {a.value, b.value}
    return listed


@lru_cache(maxsize=64)
def _names(asked: Asked) -> tuple[re.Pattern[str], list[str]]:
    """A pattern with one group for each way to name an answer, and the answer of each group."""
    letters = asked.labels if asked.kind == "choice" else ()
    if letters:
        options = _OPTION.findall(asked.question)
        names = {name.strip("$") or name: key for key, name in options if key in letters}
    else:
        names = {label: label for label in asked.labels}
    ordered = sorted(names, key=len, reverse=True)
    groups = [rf"(?<![^\W_])(?<![0-9]\.)(?i:{_loosely(n)})(?![^\W_]|\.[0-9])" for n in ordered]
    groups += [rf"{_LETTER.format(key)}|(?<=[ *]\(){key.lower()}(?=\)[.*]*$)" for key in letters]
    pattern = re.compile("|".join(f"({group})" for group in groups))
    return pattern, [*(names[name] for name in ordered), *letters]


def _loosely(name: str) -> str:
    """`Sci/Tech` also matches `Sci / Tech` and `sci-tech`."""
    return "[ /_-]{1,3}".join(map(re.escape, re.split(r"(?<=\w)[ /_-](?=\w)", name)))
