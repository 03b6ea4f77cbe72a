"""What a response says about holders and things, before it is known which step each remark is.

The patterns run on a copy of the text in lower case, in which each holder is overwritten with H and
each thing with T: "Box A has the key" becomes "HHHHH has the TTT". So they serve every story.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase

from interp.families.boxes.story import NOTHING
from interp.reading.response import Operand
from interp.reading.sentences import Span

_MARKUP = re.compile(
    r"""[*_`$"“”{}\[\]\u00a0\u202f\ufe0f\U0001f300-\U0001faff] | (?<!\w)' | '(?!\w)
    | \\(?:text\w*|math\w+|boxed|[()\[\],;! ])""",
    re.X,
)
_INDEX = re.compile(r"(?<=\w)\[")  # `A[pen]` is read as `A(pen)`
_ARROW = r"(?:[→⇒⟶➔➡]|[-=]{1,2}>|\\(?:to|rightarrow)\b)"
_THE = r"(?:(?:the|an?|her|his|its|their)[ ]++)?"
_HAD = r"""(?:(?:originally|initially|previously|currently)[ ])?
    (?: had | held | contained | was(?:[ ](?:dancing[ ]with|playing|holding|with))?
      | got(?=[^,.\n]{1,60},[ ]so\b) )"""
_HAS = rf"""(?:(?:now|will|would|should|then|still|also|finally|just|is|be|:|{_ARROW})[ ]++){{0,4}}
    (?: has | have | holds? | contains? | gets? | got | receive[sd]? | takes? | becomes? | remains
      | keeps | ends[ ]up(?:[ ](?:with|as))? | (?:danc|partner|pair|left)\w*[ ]with | with
      | (?:chang\w+[ ]|goes[ ])?from[ ]++{_THE}T++[ ]++to
      | (?:trade|swap|exchange)s[ ]++{_THE}T++[ ]++for
      | playing | plays? | owns? | holding | reading | is | are | be | [:=←–—|(-] | {_ARROW} )
    (?:[ ]++(?:now|over|as|at)\b){{0,2}}"""
# Only an article shows that a word which the question lacks is meant as a thing.
_THING = r"""(?: T++ | (?:(?<=the[ ])|(?<=\ba[ ]))
    (?!(?:contents?|things?|items?|objects?|same|new|other|box|swap|following|answer|one)\b)
    [a-z]++(?![-\w]|[ ]++T) )"""
_ASIDE = r"(?:['’]s[ ]\w+|[ ]*+\([^()\n]{0,60}\)|,[ ](?:who|which)[^,\n]{0,60},)?"
_GOES = rf"""[ :]++(?:(?:is|goes|move[sd]|now|will|be|placed|put|ends|up|back)[ ]++){{0,4}}
    (?:(?:from[ ]|in[ ])?[ ]*+(?P<origin>H++)[ ]++(?:goes[ ]|moves[ ])?)?
    (?:in|into|to|with|{_ARROW})[ ]++"""
# A holder has a thing, or a thing goes to a holder, or a thing is named in some other way.
_REMARK = re.compile(
    rf"""(?:(?P<former>H++)[ ]++{_HAD}[ ]++{_THE}(?P<formerly>{_THING})[^HT\n]{{0,40}}+)?
        (?P<holder>H++)(?!:[ ]++{_THE}T++[ ]++in[ ]++H){_ASIDE}[ ]*+
        (?:(?:{_HAD}|(?:currently|no[ ]longer)[ ]\w+)[ ]++{_THE}T++[ ,.;]*+
            (?:(?:and|but|so|it|s?he|now)[ ]){{1,3}})?
        (?:{_HAS}|(?=the[ ]++T))[ ]*+
        (?: what[ ](?P<had>H++)[ ]++{_HAD}[ :,(=]++(?:which[ ]is[ ])?
          | (?P<owner>H++)['’]s[ ]++\(? )?
        {_THE}(?P<thing>{_THING})(?![ ]++(?:goes|moves|is|{_ARROW}[ ]*+H++(?![ ]*+[:=])))
        (?P<history>(?:[ ]*+(?:{_ARROW}|\|)[ ]*+{_THE}T++)*+)
        (?:[ (]++from[ ]++(?P<giver>H++)\)?)?
    | (?P<moved>T++)(?:{_GOES}(?P<receiver>H++))?
    | H++[ ]*+(?:has|gets|[:=]|{_ARROW})[ ]++(?P<unknown>[a-z]++)(?=[,.;\n])""",
    re.X,
)
_FILLER = r"""(?:[ :'’]++ | T++ | \([^()\n]{0,40}\) | (?:s|the|contents?|items?|things?|what|is|of
    |in|from|between|box|boxes|and|with|to|into|an?)\b){0,24}?"""
_INSTRUCTION = re.compile(
    rf"""\b(?:swap|switch|trad|exchang|mov|transfer)[a-z]*+{_FILLER}H++{_FILLER}H++
    | H++[ ]++(?:and|&)[ ]++H++[ ]++(?:then[ ])?(?:swap|switch|trade|exchange)
    | H++[ ]++(?:swap|switche|trade)s[a-z ]{{0,20}}with[ ]++H++
    | (?<!H)(?<!T:[ ])H++[ ]*+(?:[↔⇄⇔]|<[-=]>|\\leftrightarrow|{_ARROW})[ ]*+H++(?![ ]*+[=:][ ]*+T)
    | \b(?:replac|put)[a-z]*+{_FILLER}H++(?:[ ]++with[ ]++{_THE}T++)?""",
    re.X,
)
_LABEL = re.compile(r"\W{0,8}(?:[a-z]+ ){0,2}(\d{1,4})\b")
_EMPTY_CELL = r"(?<=\| )[-–—](?= +\|)"
_CELL = re.compile(r"[^|\n]+")
_LOWER_CASE = str.maketrans(ascii_uppercase, ascii_lowercase)


@dataclass(frozen=True)
class Remark:
    """`text[start:end]` says that `holder` has `thing`, perhaps from the holder in `source`.

    A remark with no holder names a thing in words that cannot be read.
    """

    holder: str | None
    thing: Operand
    source: Operand | None
    start: int
    end: int


@dataclass(frozen=True)
class Instruction:
    """`text[start:end]` repeats an instruction about `holders`, on a line numbered `label`."""

    holders: frozenset[str]
    label: int | None
    start: int
    end: int


class MaskedText:
    """A response with its holders and things found, in any of their usual spellings."""

    def __init__(self, text: str, holders: Iterable[str], things: Iterable[str]) -> None:
        self.text = text
        holders_by_key = {_key(holder): holder for holder in holders}
        things_by_key = _thing_spellings(set(things))
        keys = sorted({*holders_by_key, *things_by_key}, key=len, reverse=True)
        # A box may go by its letter alone, if that is a capital.
        spelled = [
            rf"box +{key}|(?-i:{key.upper()})"
            if holders_by_key.get(key) == f"box {key.upper()}"
            else r"[- ]+".join(map(re.escape, key.split()))
            for key in keys
        ]
        #: The holder or thing that starts at each offset.
        self.names: dict[int, str] = {}
        plain = _MARKUP.sub(lambda markup: " " * len(markup[0]), _INDEX.sub("(", text))
        letters = list(plain.translate(_LOWER_CASE))
        any_name = rf"(?<![\w'’])(?:{'|'.join(spelled)})(?!\w)|{_EMPTY_CELL}"
        for name in re.finditer(any_name, plain, re.I):
            key = _key(name[0]) if name[0] not in "-–—" else NOTHING
            if meant := holders_by_key.get(key) or things_by_key.get(key):
                self.names[name.start()] = meant
                letters[slice(*name.span())] = "HT"[key not in holders_by_key] * len(name[0])
        self.masked = "".join(letters)

    def instructions(self) -> Iterator[Instruction]:
        end = 0
        for match in _INSTRUCTION.finditer(self.masked):
            line_start = max(end, self.masked.rfind("\n", end, match.start()))
            label, end = _LABEL.match(self.masked, line_start, match.start()), match.end()
            starts = (match.start() + holder.start() for holder in re.finditer("H+", match[0]))
            holders = frozenset(self.names[start] for start in starts)
            yield Instruction(holders, int(label[1]) if label else None, *match.span())

    def numbered_lines(self) -> Iterator[Instruction]:
        for line in re.finditer(r".+", self.masked):
            if (label := _LABEL.match(self.masked, *line.span())) and int(label[1]):
                yield Instruction(frozenset(), int(label[1]), *label.span())

    def remarks(self) -> list[Remark]:
        """The remarks of sentences, lists and tables, in order."""
        cells = {cell.thing.start: cell for cell in self._table_cells()}
        in_prose = [remark for remark in self._prose() if remark.thing.start not in cells]
        return sorted([*cells.values(), *in_prose], key=lambda remark: remark.start)

    def _prose(self) -> Iterator[Remark]:
        for match in _REMARK.finditer(self.masked):
            start, end = match.span()
            holders = [match.start(group) for group in ("holder", "receiver") if match[group]]
            holder = self.names[holders[0]] if holders else None
            # In "box A: key → pen", the key is what it had before.
            things = self._things(*match.span("history")) if match["history"] else []
            things = things or [max(map(match.span, ("thing", "moved", "unknown")))]
            givers = [match.span(g) for g in ("had", "owner", "giver", "origin") if match[g]]
            source = self._operand(things[0], givers[0]) if givers else None
            if match["former"] and not source:
                source = self._operand(match.span("formerly"), match.span("former"))
            for thing in things:
                stop = end if thing is things[-1] else thing[1]
                yield Remark(holder, self._operand(thing), source, start, stop)
                start = stop

    def _table_cells(self) -> Iterator[Remark]:
        """The things in the rows of a table that has a column for each holder."""
        columns: dict[int, str] = {}
        for row in re.finditer(r"(?m)^.*\|.*", self.masked):
            cells = list(enumerate(_CELL.finditer(self.masked, *row.span())))
            heading = {
                column: self.names[cell.start() + cell[0].index("H")]
                for column, cell in cells
                if re.fullmatch(r"H+(?:['’]s \w+)?", cell[0].strip())
            }
            if len(heading) > 1 and "T" not in row[0]:
                columns = heading
                continue
            for column, cell in cells:
                things = self._things(*cell.span())
                if column in columns and things and "H" not in cell[0]:
                    yield Remark(columns[column], self._operand(things[-1]), None, *things[-1])

    def _things(self, start: int, end: int) -> list[Span]:
        return [thing.span() for thing in re.compile("T+").finditer(self.masked, start, end)]

    def _operand(self, thing: Span, holder: Span | None = None) -> Operand:
        value = self.names.get(thing[0], self.text[slice(*thing)])
        if holder is None:
            return Operand(value, *thing)
        return Operand(value, *thing, self.names[holder[0]], *holder)


def _key(name: str) -> str:
    return re.sub(r"^(?:the|box) ", "", " ".join(re.split(r"[-_\s]+", name.lower())))


def _thing_spellings(things: set[str]) -> dict[str, str]:
    """A word that tells the things apart will do: "pink" for a ball, "Gatsby" for a title."""
    spellings = {_key(thing): thing for thing in things}
    words = Counter(word for key in spellings for word in key.split())
    titles = {_key(t).split()[-1]: t for t in things if re.search(r" [A-Z][a-z]{3,}$", t)}
    shortened = {key.rpartition(" ")[0]: thing for key, thing in spellings.items()}
    if len(shortened) == len(things) and not shortened.keys() & {"", "left", "right"}:
        spellings |= shortened
    spellings |= {word: title for word, title in titles.items() if words[word] == 1}
    return dict.fromkeys((NOTHING, "empty", "none", "∅"), NOTHING) | spellings
