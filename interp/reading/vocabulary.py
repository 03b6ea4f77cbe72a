"""The names and words that a reader looks for, however a text spells them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from os.path import commonprefix

from interp.reading.numbers import INDEX

_INDEXED = re.compile(r"(.+?)(?:(?<![0-9])_?([0-9]+))?", re.S)
_SPELLING = re.compile(r"</?sub>|[\\_{}\[\] ]")
# A name stands alone, though underscores may emphasize it: not in `my_a`, `it's` or `\a`.
_BEFORE = r"(?<![^\W_]|\\)(?<![^\W_][_'’])"
_AFTER = r"(?!_?[^\W_]|['’][a-rt-z])"


@dataclass(frozen=True)
class Vocabulary:
    """What a family tells the reader.

    `names` are those of steps and inputs, and `words` are the values that are no numbers. With the
    `stem` v, every one of v1, v2, ... is a name. `aliases` pair another name with the one that it
    stands for. In `code`, comparisons, `%` and `//` are operators.

    >>> spelled = Vocabulary(names=("total_cost",), stem="v").lexicon
    >>> [spelled.meaning(match) for match in spelled.pattern.finditer("Total cost = V_{12}")]
    ['total_cost', 'v12']
    """

    names: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    stem: str = ""
    aliases: tuple[tuple[str, str], ...] = ()
    code: bool = False

    @property
    def lexicon(self) -> "Lexicon":
        return _lexicon(self)


NO_NAMES = Vocabulary()


class Lexicon:
    """A vocabulary, compiled. Its `pattern` has the groups `name` and `literal` (a known word)."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        names = {name: name for name in vocabulary.names} | dict(vocabulary.aliases)
        self.stem = vocabulary.stem
        self.names = {_key(written): name for written, name in names.items()}
        self.folded_names = {key.lower(): name for key, name in self.names.items()}
        self.words = {word.lower(): word for word in vocabulary.words}
        listed = _any_of(spelling for name in names for spelling in _spellings(name.lower()))
        series = f"|{re.escape(self.stem)}{INDEX}" if self.stem else ""
        words = _any_of(list(map(re.escape, word)) for word in self.words)
        self.pattern = re.compile(
            f"{_BEFORE}(?:(?P<name>{listed}{series})|(?P<literal>{words})){_AFTER}", re.I
        )

    def meaning(self, match: re.Match[str]) -> str:
        """The name or word as the problem spells it. Case only tells like names apart."""
        if match["literal"]:
            return self.words.get(match[0].lower(), match[0])
        key = _key(match[0])
        name = self.names.get(key) or self.folded_names.get(key.lower())
        return name or self.stem + (key[len(self.stem) :].lstrip("0") or "0")


_lexicon = lru_cache(maxsize=256)(Lexicon)


def _key(name: str) -> str:
    return _SPELLING.sub("", unicodedata.normalize("NFKC", name))


def _spellings(name: str) -> list[list[str]]:
    """Sequences of patterns for a name, also as `x_{1}` for `x1` and with a space for `_`."""
    parts = _INDEXED.fullmatch(name)
    assert parts is not None
    stem = [r"(?:\\?_| )" if letter == "_" else re.escape(letter) for letter in parts[1]]
    if not parts[2]:
        return [stem]
    digits = list(parts[2])
    return [
        [*stem, r"(?:\}?\\?_)?", *digits],
        [*stem, r"\}?\\?_\{", *digits, r"\}"],
        [*stem, *("₀₁₂₃₄₅₆₇₈₉"[int(digit)] for digit in digits)],
    ]


def _any_of(spellings: Iterable[list[str]]) -> str:
    """A pattern for any of the sequences of patterns, with the longest tried first.

    Those that begin alike share a branch, so a match does not take longer when there are more.
    """
    if not (listed := list(spellings)):
        return "(?!)"
    shared = commonprefix(listed)
    branches: dict[str, list[list[str]]] = {}
    for spelling in listed:
        if rest := spelling[len(shared) :]:
            branches.setdefault(rest[0], []).append(rest)
    if not branches:
        return "".join(shared)
    optional = "?" * any(len(spelling) == len(shared) for spelling in listed)
    return f"{''.join(shared)}(?:{'|'.join(map(_any_of, branches.values()))}){optional}"
