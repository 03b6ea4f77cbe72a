"""The next steps of a chain of operations, written in the form of the model's last one.

A written step is split into fixed text and slots: `Step [1]: S[3] = S[1] [+] S[2] = [7] [+] [3] =
[10]`. Another step fills the slots anew. What the model has already put in a slot stands, and the
later slots follow from it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from interp.families.named import Naming
from interp.families.steps import Operation
from interp.reading.tokens import tokenize
from interp.reading.values import Value, apply, from_text

_DIGITS, _NUMBER = re.compile(r"[0-9]{1,9}"), re.compile(r"-[0-9.]*|[0-9.]+")
#: What a model may have put in a slot of each role.
_TYPED = {
    **dict.fromkeys(("label", "name", "left", "right"), _DIGITS),
    **dict.fromkeys(("left_value", "right_value", "result"), _NUMBER),
    "symbol": re.compile(r"[-+*/]"),
}
# Brackets come and go with negative numbers, so they are no part of a form.
_BRACKETED = re.compile(r"(?<!\\)\((-[0-9.]*)\)?")


@dataclass(frozen=True)
class Form:
    """A written step in `pieces`: each slot's role with its text, and "" with fixed text."""

    naming: Naming
    pieces: list[tuple[str, str]]

    @staticmethod
    def of(naming: Naming, written: str) -> "Form":
        written = _BRACKETED.sub(r"\1", written)
        tokens = tokenize(written, naming.vocabulary)
        count = sum(token.kind == "number" for token in tokens)
        roles = {
            "label": ["label"],
            "marker": ["label"],
            "name": ["name", "left", "right"],
            "number": ["left_value", "right_value", "result"][-count:],
            "operator": ["symbol", "symbol"],
        }
        pieces, end = [], 0
        for token in tokens:
            role = roles[token.kind].pop(0) if roles.get(token.kind) else None
            if role and (slot := _TYPED[role].search(written, token.start, token.end)):
                pieces += [("", written[end : slot.start()]), (role, slot[0])]
                end = slot.end()
        return Form(naming, [*pieces, ("", written[end:])])

    def finish(self, number: int, begun: str, values: dict[str, Value]) -> str | None:
        """What follows `begun` in step `number`, unless it has another form.

        The step's result is added to `values`.
        """
        slots, rest, typed = self._planned(number), "", _BRACKETED.sub(r"\1", begun)
        for role, fixed in self.pieces:
            due = self._filling(role, slots, values) if role else fixed
            if due.startswith(typed):
                rest, typed = rest + due.removeprefix(typed), ""
            elif role and (slot := _TYPED[role].match(typed)):
                due, typed = slot[0], typed[slot.end() :]
            elif not role and typed.startswith(fixed):
                typed = typed.removeprefix(fixed)
            else:
                return None
            slots[role] = due
        values[self.naming.name(number)] = from_text(self._filling("result", slots, values))
        return None if typed else rest

    def _planned(self, number: int) -> dict[str, str]:
        """The slots that the procedure settles. Past its end, its last operation is repeated."""
        step = self.naming.step(number) or self.naming.steps[-1]
        assert isinstance(step, Operation)
        names = self.naming.name(number), *step.reads
        name, left, right = (one.removeprefix(self.naming.vocabulary.stem) for one in names)
        return dict(label=str(number), name=name, left=left, right=right, symbol=step.symbol)

    def _filling(self, role: str, slots: Mapping[str, str], values: Mapping[str, Value]) -> str:
        if role in slots:
            return slots[role]
        if role == "result":
            sides = (self._filling(side, slots, values) for side in ("left_value", "right_value"))
            return spelled(apply(slots["symbol"], *map(from_text, sides)))
        # For a name that has no value yet, the latest value is as good a guess as any.
        name = self.naming.vocabulary.stem + slots[role.removesuffix("_value")]
        return spelled(values.get(name, next(reversed(values.values()))))


def spelled(value: Value) -> str:
    return f"{round(value, 3):g}" if isinstance(value, float) else str(value)
