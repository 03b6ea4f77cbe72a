"""Which value a text gives each named step.

The reader goes through the text with one *attempt* open at a time, by three rules.

1. A step's name opens an attempt at it. Where the question labels its steps, so does `Step 2` or a
   list's `2.`.
2. A chain that names the step and comes to a value, as `c = 3 + 4 = 7` does, settles it.
3. A result with no name, as in `3 + 4 = 7` or `Result: 7`, belongs to the open attempt. It may be
   scratch work, so a later one replaces it unless it is *firm*.

A step that gets no value is unread, and not skipped, if its sentence has a number with no name.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from interp.families.steps import Step
from interp.reading.answers import same_answer
from interp.reading.equalities import Chain, Term
from interp.reading.response import Stated
from interp.reading.sentences import THINK_CLOSE, THINK_OPEN
from interp.reading.tokens import ANSWER_MARK, Token
from interp.reading.values import Value
from interp.reading.vocabulary import Vocabulary

_RESULT_WORDS = {"result", "value", "output", "total", "sum", "product", "difference", "quotient"}
_CONCLUDING = {"so", "or", "hence", "have", "got"}
_SUPPOSING = {"if", "whether", "suppose", "unless"}
_COMPARING = {"more", "less", "step", "steps", "digits"}
_ENDING = {"return", "returns", "final", ANSWER_MARK}
_NO_VALUE = {"not", "unknown", "undefined", "the", "also", "still", "equal", "set", "what"}
_THINKING_MARK = re.compile(f"{THINK_OPEN}|{THINK_CLOSE}", re.I)
_PHRASE = re.compile(
    r"(?:(?:the|an?) )?([^\W\d][\w'-]*+(?: (?!and\b|so\b)[^\W\d][\w'-]*+){0,9})"
    r"(?=[*`\"'”$} ]{0,9}(?:[\r\n.,;(|✓—]|and\b|so\b|\Z))"
)


@dataclass(frozen=True)
class Naming:
    """A problem's true steps and inputs, and the vocabulary in which a text names them."""

    steps: Sequence[Step]
    numbers: Mapping[str, int]
    inputs: Mapping[str, Value]
    vocabulary: Vocabulary

    def number(self, name: str) -> int:
        """The step of this name, or 0 for an input. With a stem, it may lie past the last step."""
        if name in self.numbers or name in self.inputs:
            return self.numbers.get(name, 0)
        return max(0, int(name.removeprefix(self.vocabulary.stem)) - len(self.inputs))

    def name(self, number: int) -> str:
        """The name of a step, which may be one that the model invented past the end."""
        if step := self.step(number):
            return step.name
        stem = self.vocabulary.stem
        return f"{stem}{number + len(self.inputs)}" if stem else f"step {number}"

    def step(self, number: int) -> Step | None:
        return self.steps[number - 1] if 0 < number <= len(self.steps) else None


@dataclass
class Attempt:
    """The work on step `number`, which begins at `start` with a "name", "label" or "marker"."""

    number: int
    start: int
    opened_by: str
    #: False if the name is only mentioned, with no link after it.
    stated: bool = True
    named: bool = False
    result: Stated | None = None
    firm: bool = False
    #: The step was given something in the place of a value, such as `2^5` or "thirty".
    unreadable: bool = False

    @property
    def is_announced(self) -> bool:
        """Whether more than a list's marker says that this is a step."""
        return self.named or self.opened_by == "label"


class ValueReader:
    """After `read`, `results` has the attempts that count, and `unread` where the others begin."""

    def __init__(self, naming: Naming, text: str) -> None:
        self.naming, self.text = naming, text
        self.attempts: list[Attempt] = []
        self.results: list[Attempt] = []
        self.unread: dict[int, int] = {}
        self._open: Attempt | None = None
        #: Whether the sentence so far has named the open attempt, and has a number with no name.
        self._has_name = self._has_number = False
        self._settled: dict[int, Attempt] = {}
        # "The tax is 8%" may be its rate, so it counts only if the step gets no other value.
        self._percentages: dict[int, Attempt] = {}

    def read(self, parts: Sequence[Chain | Token]) -> None:
        for part in parts:
            if isinstance(part, Token):
                self._read_token(part)
            elif part.before.text in _SUPPOSING or (part.before.text in _ENDING and not part.links):
                continue
            elif (name := self._subject(part)) is None:
                self._read_unnamed(part)
            else:
                self._read_named(self.naming.number(name), part)
        self._close(moved_on=False)
        results = self._percentages | self._settled
        self.results = sorted(results.values(), key=lambda attempt: attempt.start)
        self.unread = {n: start for n, start in self.unread.items() if n not in results}

    def _read_token(self, token: Token) -> None:
        attempt = self._open
        if token.kind == "stop":
            self._has_name = self._has_number = False
        is_unfinished = attempt is not None and not attempt.firm
        if token.kind == "marker" and attempt and is_unfinished and attempt.is_announced:
            return  # a list inside a step numbers its working, and no steps
        if token.kind in ("label", "marker") and self.naming.vocabulary.stem:
            self._begin(Attempt(int(token.value), token.start, token.kind))
        elif token.kind == "label" or token.text in _ENDING or _THINKING_MARK.match(token.text):
            self._close()
        elif token.text == "\n" and attempt and attempt.firm:
            self._close_unless_fraction(attempt)

    def _subject(self, chain: Chain) -> str | None:
        """The name that the chain is about: `c = ...`, `c (a + b) = ...` or `... = 7 → c`."""
        head = chain.terms[0]
        kinds = [token.kind for token in head]
        is_glossed = kinds[1:2] == ["open"] and kinds[-1] == "close" and kinds.count("open") == 1
        name = Term(head[:1]).name if is_glossed else head.name
        if name is None:
            return chain.terms[-1].name if chain.links and chain.terms[-2].value else None
        if len(chain.links) > 1 and chain.links[0].kind != "equals" and chain.terms[1].name:
            # `b: a = 3` is a copy. `c: a = 3, b = 4` and `from a: b = 3` are about the second name.
            number = self.naming.number(name)
            step = None if number in self._settled else self.naming.step(number)
            if step is None or len(step.reads) > 1:
                self._read_named(number, Chain([head]))
                return chain.terms[1].name
        return name

    def _read_named(self, number: int, chain: Chain) -> None:
        attempt = self._open
        if not number or number in self._settled:
            return
        if attempt and not attempt.named and (attempt.number == number or not attempt.firm):
            attempt.number = number  # a name outweighs the label before it
        elif attempt and not chain.links and number < attempt.number:
            return  # an operand that is only mentioned
        elif attempt is None or attempt.number != number:
            start = next(term[0].start for term in chain.terms if term)
            attempt = self._begin(Attempt(number, start, "name", stated=bool(chain.links)))
        attempt.named = self._has_name = True
        if (value := self._value(chain, attempt) or self._other_word(chain, attempt)) is None:
            attempt.unreadable |= _stands_for_value(chain) or (self._has_number and not chain.links)
        elif chain.links[0].kind == "is" and self.text.startswith(("%", "\\%"), value.end):
            self._percentages.setdefault(number, attempt).result = value
            self._open = None
        else:
            attempt.result, attempt.firm = value, True
            self._close_unless_fraction(attempt)

    def _read_unnamed(self, chain: Chain) -> None:
        self._has_number |= any(term.value for term in chain.terms)
        if (attempt := self._open) is None:
            return
        attempt.unreadable |= attempt.named and self._has_name and self._has_number
        if (value := self._value(chain, attempt)) is None:
            return
        if any(len(term.leaves) > 1 for term in chain.terms):
            if not attempt.firm:
                attempt.result, attempt.firm = value, self._has_operands(chain, attempt)
            return
        in_cell = chain.before.kind == "cell" and chain.after.kind in ("cell", "stop")
        # Without working, "Step 9: 30" past the end and "2. 30" in a list are too little to go on.
        is_invented = self.naming.step(attempt.number) is None
        if not attempt.named and (is_invented or not (attempt.is_announced or in_cell)):
            return
        if in_cell:  # a row's last value is its result
            attempt.result, attempt.firm = value, True
        elif _reads_as_result(chain) and (not attempt.firm or self._is_fraction(attempt.result)):
            attempt.firm |= attempt.result is None or chain.before.text == "result"
            attempt.result = value

    def _begin(self, attempt: Attempt) -> Attempt:
        self._close()
        self._open = attempt
        self.attempts.append(attempt)
        return attempt

    def _close_unless_fraction(self, attempt: Attempt) -> None:
        """A fraction may yet be worked out on the next line."""
        if not self._is_fraction(attempt.result):
            self._close()

    def _close(self, moved_on: bool = True) -> None:
        """Where the text just ends, a result that is not firm counts only if it is the true one."""
        attempt, self._open = self._open, None
        if attempt is None or attempt.number in self._settled:
            return
        step = self.naming.step(attempt.number)
        if attempt.result:
            is_true = step and same_answer(attempt.result.value, step.value, relative=1e-3)
            if attempt.firm or moved_on or is_true:
                self._settled[attempt.number] = attempt
        elif attempt.unreadable and moved_on and step:
            self.unread.setdefault(attempt.number, attempt.start)

    def _value(self, chain: Chain, attempt: Attempt) -> Stated | None:
        """The value in which the chain ends, unless `≈`, a sum or a remark follows a plain one."""
        last = chain.terms[-1]
        if chain.after.text == "undefined" and chain.links and not last:
            step = self.naming.step(attempt.number)
            neighbors = (pair for term in chain.terms for pair in pairwise(term))
            by_zero = any(a.text == "/" and b.value == 0 for a, b in neighbors)
            is_due = by_zero or (step and same_answer(step.value, math.nan))
            return Stated(math.nan, chain.after.start, chain.after.end) if is_due else None
        if [token.kind for token in last] == ["name", "open", "number", "close"] and chain.links:
            return Term(last[1:]).value  # b = a (17)
        if last.name and not chain.terms[0].name and chain.links and chain.terms[-2].value:
            return chain.terms[-2].value  # adding 12 gives 73, which is c
        ends_plainly = last.value is not None and not self._is_fraction(last.value)
        for term, link in zip(chain.terms, chain.links, strict=False):
            is_final = not (link.text == "=" and ends_plainly)
            if is_final and term.value and not self._is_fraction(term.value):
                return term.value
        if (value := last.value) is None or _is_qualified(value, chain.after):
            return None
        # `60/4` is still to be worked out, and `7/11` is a value.
        return None if self._is_fraction(value) and float(value.value).is_integer() else value

    def _other_word(self, chain: Chain, attempt: Attempt) -> Stated | None:
        """A word that the problem lacks is a wrong value, if it is no longer than the right one."""
        step = self.naming.step(attempt.number)
        if chain.terms[-1] or not step or not isinstance(step.value, str):
            return None
        phrase = chain.after.kind == "word" and _PHRASE.match(self.text, chain.after.start)
        if not phrase or phrase[1].split()[0].lower() in _NO_VALUE:
            return None
        fits = phrase[1].count(" ") <= step.value.count(" ")
        return Stated(phrase[1], *phrase.span(1)) if fits else None

    def _is_fraction(self, value: Stated | None) -> bool:
        if value is None or isinstance(value.value, str):
            return False
        return any(mark in self.text[value.start : value.end] for mark in ("/", "frac"))

    def _has_operands(self, chain: Chain, attempt: Attempt) -> bool:
        """Whether a term has just the values that the text has given the step's sources."""
        step, due = self.naming.step(attempt.number), set()
        for name in step.reads if step else ():
            source = self._settled.get(self.naming.number(name))
            written = source and source.result
            due.add(written.value if written else self.naming.inputs.get(name))
        working = (term.leaves for term in chain.terms if len(term.leaves) > 1)
        return any({leaf.value for leaf in leaves} == due for leaves in working)


def _reads_as_result(chain: Chain) -> bool:
    """Whether this is a value on a line of its own, `so 30.`, `= 30` or `Result: 30`."""
    before = chain.before
    if not chain.links:
        is_alone = before.kind in ("stop", "label") or before.text in _CONCLUDING
        return is_alone and chain.after.kind == "stop"
    is_announced = before.kind != "word" or before.text in _RESULT_WORDS
    return not chain.terms[0] and (is_announced or chain.links[0].kind == "gives")


def _is_qualified(value: Stated, after: Token) -> bool:
    """Whether the next word makes the number part of something else: `3y`, `20 more than`."""
    if after.kind != "word" or after.text.startswith("<"):
        return False
    is_factor = after.start == value.end and (after.text[-1].isdigit() or after.text in "abnxyz")
    return is_factor or after.text.startswith("\\") or after.text in _COMPARING


def _stands_for_value(chain: Chain) -> bool:
    """Whether a chain with no value ends in more than the question's own formula."""
    if not chain.links or chain.links[-1].kind != "equals":
        return False
    last = chain.terms[-1]
    if not last:
        return chain.after.kind == "word"
    is_bracketed = last[-1].kind == "close" and Term(last[-3:]).value is not None  # a + b (17)
    return is_bracketed or all(token.kind != "name" for token in last)
