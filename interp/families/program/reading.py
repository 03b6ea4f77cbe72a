"""Which executed line each of a response's statements is about."""

import re
from collections.abc import Iterator, Sequence

from interp.families.program.code import Code
from interp.families.program.executor import Executed
from interp.families.program.statements import (
    COMPARISONS,
    Kind,
    Statement,
    find_statements,
    verdict,
)
from interp.families.steps import as_value
from interp.reading.equalities import Term
from interp.reading.response import Operand, WrittenStep
from interp.reading.tokens import LINKS
from interp.reading.traces import share_of_line
from interp.reading.values import Value

_KINDS: dict[str, Kind] = {"assign": "assign", "for": "assign", "print": "print"}
_KINDS |= {"if": "test", "while": "test"}
#: Words that show a header to have been attempted, though they give it no value.
_HEADINGS = {
    "for": re.compile(r"\b(?:iteration|round|pass|loop \d)[^\n:]{0,12}", re.I),
    "if": re.compile(r"\b(?:branch|block|clause)\b", re.I),
}
#: How far apart the parts of one step may stand, in characters.
_REACH = 200


def read_lines(code: Code, steps: Sequence[Executed], text: str) -> list[WrittenStep]:
    """The steps that `text` attempts. A line that should not have run is an extra step."""
    # A model may copy the program out before it traces it.
    reader = _Reader(code, steps, text.replace(code.source, "\n" * len(code.source)))
    statements = list(find_statements(reader.text, code))
    limits, limit = [], len(text)
    for statement in reversed(statements):
        limits.append(limit)
        limit = limit if statement.kind == "working" else statement.start
    for statement, limit in zip(statements, reversed(limits), strict=True):
        reader.read(statement, limit)
    reader.give_up()
    return reader.written


class _Reader:
    def __init__(self, code: Code, steps: Sequence[Executed], text: str) -> None:
        self.steps, self.text = steps, text
        self.lines = code.walk()
        self.quotes = {line: re.sub(r"[\s()]", "", line.code).lower() for line in self.lines}
        self.unwritten = dict(enumerate(steps, 1))
        self.written: list[WrittenStep] = []
        #: The last true step that was written, and what the text last said of each variable.
        self.last = 0
        self.said = {name: as_value(value) for name, value in code.inputs.items()}
        self.claims: set[tuple[str, str | None, Value | None]] = set()
        #: A statement that has no value yet, as `c = a + b` before `12 + 7 = 19`.
        self.unfinished: Statement | None = None

    def read(self, statement: Statement, limit: int) -> None:
        """`limit` is where the next statement about a line starts."""
        if (earlier := self.unfinished) and self.continues(earlier, statement):
            terms = earlier.terms + statement.terms[statement.code is not None :]
            statement = earlier._replace(terms=terms, end=statement.end)
        elif statement.kind == "working":
            # An expression that is worked out stands for the line that is due, if that has it.
            due = self.unwritten.get(self.last + 1)
            if not due or self.quotes[due.line] != statement.code or len(statement.terms) < 2:
                return
            statement = statement._replace(kind=_KINDS[due.line.kind], target=due.line.target)
        elif self.only_repeats(statement):
            return
        else:
            self.give_up()
        self.unfinished = None
        if statement.kind == "test":
            self.read_test(statement, min(limit, statement.end + _REACH))
        elif self.notes_operand(statement):
            self.unfinished = statement._replace(terms=[*statement.terms[:-1], Term()])
        elif statement.value:
            self.write(statement, *statement.value)
        else:
            self.unfinished = statement

    def continues(self, earlier: Statement, later: Statement) -> bool:
        if later.start - earlier.end > _REACH or len(earlier.terms) > 5:
            return False
        if later.kind == "working":
            announced = later.before.kind in (*LINKS, "cell") or earlier.kind == "print"
            announced |= later.terms[0][0].kind == "open"  # as in `y = x * 3 (12)`
            has_working = len(later.terms) > 1 or not later.value
            return later.code in (None, earlier.code) and (announced or has_working)
        if earlier.kind == "print" and self.last == len(self.steps) - 1 and later.target:
            return self.quotes[self.lines[-1]] == later.target.lower()  # "prints b, which is 23"
        return later[:2] == earlier[:2] and later.code is None

    def notes_operand(self, statement: Statement) -> bool:
        """Whether the 3 of `t -= y (3)` is what y holds, and not the line's result."""
        if len(statement.terms) != 2 or not statement.value or statement.terms[1][0].kind != "open":
            return False
        code, due = statement.terms[0], self.unwritten.get(self.last + 1)
        is_held = code.is_formula and statement.value.value == self.said.get(str(code[-1].value))
        return is_held and not (due and due.value == statement.value.value)

    def only_repeats(self, statement: Statement) -> bool:
        """Whether a value is only restated, as in a list of the variables after each line."""
        if len(statement.terms) != 1 or not statement.value or statement.kind == "test":
            return False
        value, due = statement.value.value, self.unwritten.get(self.last + 1)
        # A loop's header and `x = 0` have no working to show.
        is_plain = due and (due.line.kind == "for" or not due.sources)
        is_due = due and is_plain and (due.line.target, due.value) == (statement.target, value)
        return value == self.said.get(statement.target or "print") and not is_due

    def read_test(self, statement: Statement, limit: int) -> None:
        number = self.step_for(statement)
        after_test = self.last and _KINDS[self.steps[self.last - 1].line.kind] == "test"
        if after_test and number != self.last + 1 and not (number and statement.code):
            return  # The verdict is being explained.
        if stated := verdict(self.text, statement, limit):
            self.write(statement, *stated)
        elif number and statement.before.text in ("since", "because", "as"):
            # The text asserts the condition itself, or its opposite.
            symbols = {token.text for token in statement.terms[0] if token.text in COMPARISONS}
            holds = symbols <= set(self.steps[number - 1].line.code.split())
            self.write(statement, str(holds))
        else:
            self.unfinished = statement

    def give_up(self) -> None:
        """A line that is only quoted was not attempted. One with working but no value is unread."""
        statement, self.unfinished = self.unfinished, None
        if statement and len(statement.terms) > 1 and self.step_for(statement) == self.last + 1:
            self.write(statement, None)

    def step_for(self, statement: Statement) -> int:
        """The next run of the line that is quoted or, failing that, of any line like it."""
        alike = {line for line in self.lines if (_KINDS[line.kind], line.target) == statement[:2]}
        quoted = {one for one in alike if one.kind != "for" and self.quotes[one] == statement.code}
        numbers = [n for n, step in self.unwritten.items() if step.line in (quoted or alike)]
        later = [number for number in numbers if number > self.last]
        # Going back to a step that was passed over takes more than the same variable.
        passed = [n for n in numbers if quoted or self.unwritten[n].line.kind == "for"]
        return next(iter(later or passed), 0)

    def write(self, statement: Statement, value: Value | None, *span: int | None) -> None:
        floor = self.written[-1].end if self.written else 0
        claim = statement.kind, statement.target, value
        if number := self.step_for(statement):
            line = self.unwritten[number].line
            jumps = 0 < self.last < number - 1
            if jumps and line.kind == "for" and line is self.steps[self.last - 1].line:
                return  # "The loop runs for i = 0 and i = 1" only announces the later rounds.
            header = self.unwritten.get(number - 1)
            words = _HEADINGS.get(header.line.kind) if header else None
            if words and (heading := words.search(self.text, floor, statement.start)):
                self.written.append(WrittenStep(number - 1, *heading.span()))
                floor = heading.end()
                del self.unwritten[number - 1]
            del self.unwritten[number]
            self.last = number
        elif claim in self.claims:
            return  # The model goes over its work again.
        else:
            number = len(self.written) + len(self.unwritten) + 1
        self.claims.add(claim)
        if value is not None:
            self.said[statement.target or statement.kind] = value
        first, last = span or (None, None)
        end = max(statement.end, last or 0)
        start, end = share_of_line(self.text, min(floor, statement.start), statement.start, end)
        set_by = {step.line.target: step.name for step in self.steps[: min(number - 1, self.last)]}
        operands = tuple(_operands(statement.terms, set_by))
        self.written.append(WrittenStep(number, start, end, value, first, last, operands))


def _operands(terms: list[Term], set_by: dict[str | None, str]) -> Iterator[Operand]:
    """The first term's names, each with the value in its place in a term that has only values."""
    code = terms[0].leaves if terms else []
    filled = [
        term.leaves
        for term in terms[1:]
        if len(term.leaves) == len(code) and all(leaf.kind != "name" for leaf in term.leaves)
    ]
    for place, leaf in enumerate(code):
        if leaf.kind == "name":
            name = set_by.get(str(leaf.value), str(leaf.value)), leaf.start, leaf.end
            # After `-a`, the number `-3` is not what `a` holds.
            if filled and not (place == 0 and terms[0].unbracketed[0].text == "-"):
                shown = filled[0][place]
                yield Operand(shown.value, shown.start, shown.end, *name)
            else:
                yield Operand(None, None, None, *name)
