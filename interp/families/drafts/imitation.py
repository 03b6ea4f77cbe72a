"""The next steps of a chain of operations, written in the form of the model's last one.

A written step is split into fixed text and slots: `Step [1]: S[3] = S[1] [+] S[2] = [7] [+] [3] =
[10]`. Another step fills the slots anew. What the model has already put in a slot stands, and the
later slots follow from it.
"""

import re

from interp.families.drafts.habits import REMEMBERED_STEPS, Slots, best_habits
from interp.families.drafts.lines import rest_of_line
from interp.families.named import Naming
from interp.families.steps import Operation
from interp.reading.response import Reading
from interp.reading.tokens import tokenize
from interp.reading.values import Value, apply, from_text

_STEPS_AHEAD = 3
_DIGITS, _NUMBER = re.compile(r"[0-9]{1,9}"), re.compile(r"-[0-9.]*|[0-9.]+")
#: What a model may have put in a slot of each role.
_TYPED = {
    **dict.fromkeys(("label", "name", "left", "right"), _DIGITS),
    **dict.fromkeys(("left_value", "right_value", "result"), _NUMBER),
    "symbol": re.compile(r"[-+*/]"),
}
# Brackets come and go with negative numbers, so they are no part of a form.
_BRACKETED = re.compile(r"(?<!\\)\((-[0-9.]*)\)?")


#: A written step: each slot's role with its text, and "" with the fixed text between.
Form = list[tuple[str, str]]


class Imitator:
    """Guesses how a text goes on from `reading`. Before any step, `example` gives the form."""

    def __init__(self, naming: Naming, reading: Reading, example: str) -> None:
        self.naming = naming
        steps, text = reading.steps[-REMEMBERED_STEPS:], reading.text
        self.last, self.end = (steps[-1].number, steps[-1].end) if steps else (0, len(text))
        self.gap = text[steps[-2].end : steps[-1].start] if len(steps) > 1 else "\n"
        self.values = dict(naming.inputs)
        self.values |= {
            naming.name(s.number): s.value for s in reading.steps if s.value is not None
        }
        forms = [self._form(text[step.start : step.end]) for step in steps]
        self.form = forms[-1] if forms else self._form(example)
        self.habits = best_habits(list(map(dict, forms)), [self._due(s.number) for s in steps])

    def __call__(self, text: str) -> str:
        length, values, begun = len(self.naming.steps), dict(self.values), text[self.end :].lstrip()
        if self.last == length or begun.startswith("<"):
            return (
                rest_of_line(f"<answer>{values[self.naming.name(self.last)]}</answer>", begun) or ""
            )
        # A model that has run past the end will go on.
        ahead = self.last + _STEPS_AHEAD
        lines: list[str] = []
        before = dict(self.form)
        for number in range(
            self.last + 1, 1 + (ahead if self.last > length else min(ahead, length))
        ):
            slots = self._due(number)
            slots |= {role: habit(slots[role], before[role]) for role, habit in self.habits.items()}
            if (line := self._fill(slots, "" if lines else begun, values)) is None:
                return ""
            lines.append(line)
            values[self.naming.name(number)] = from_text(self._filling("result", slots, values))
            before = slots
        space = self.gap.removeprefix(text[self.end :]) if self.last and not begun else ""
        ending = (
            f"\n<answer>{values[self.naming.name(number)]}</answer>" if number == length else ""
        )
        return space + self.gap.join(lines) + ending

    def _form(self, written: str) -> Form:
        written = _BRACKETED.sub(r"\1", written)
        tokens = tokenize(written, self.naming.vocabulary)
        count = sum(token.kind == "number" for token in tokens)
        roles = {
            "label": ["label"],
            "marker": ["label"],
            "name": ["name", "left", "right"],
            "number": ["left_value", "right_value", "result"][-count:],
            "operator": ["symbol", "symbol"],
        }
        form, end = [], 0
        for token in tokens:
            role = roles[token.kind].pop(0) if roles.get(token.kind) else None
            if role and (slot := _TYPED[role].search(written, token.start, token.end)):
                form += [("", written[end : slot.start()]), (role, slot[0])]
                end = slot.end()
        return [*form, ("", written[end:])]

    def _due(self, number: int) -> dict[str, str]:
        """The slots that the procedure settles. Past its end, its last operation is repeated."""
        step = self.naming.step(number) or self.naming.steps[-1]
        assert isinstance(step, Operation)
        names = self.naming.name(number), *step.reads
        name, left, right = (one.removeprefix(self.naming.vocabulary.stem) for one in names)
        return {
            "label": str(number),
            "name": name,
            "left": left,
            "right": right,
            "symbol": step.symbol,
        }

    def _fill(self, slots: dict[str, str], begun: str, values: dict[str, Value]) -> str | None:
        """What follows `begun` in a step, unless it has another form. `slots` is completed."""
        rest, typed = "", _BRACKETED.sub(r"\1", begun)
        for role, fixed in self.form:
            piece = self._filling(role, slots, values) if role else fixed
            if piece.startswith(typed):
                rest, typed = rest + piece.removeprefix(typed), ""
            elif role and (slot := _TYPED[role].match(typed)):
                piece, typed = slot[0], typed[slot.end() :]
            elif not role and typed.startswith(fixed):
                typed = typed.removeprefix(fixed)
            else:
                return None
            slots[role] = piece
        return None if typed else rest

    def _filling(self, role: str, slots: Slots, values: dict[str, Value]) -> str:
        if role in slots:
            return slots[role]
        if role == "result":
            sides = (self._filling(side, slots, values) for side in ("left_value", "right_value"))
            value: Value = apply(slots["symbol"], *map(from_text, sides))
        else:
            # For a name that has no value yet, the latest value is as good a guess as any.
            name = self.naming.vocabulary.stem + slots[role.removesuffix("_value")]
            value = values.get(name, next(reversed(values.values())))
        return f"{round(value, 3):g}" if isinstance(value, float) else str(value)
