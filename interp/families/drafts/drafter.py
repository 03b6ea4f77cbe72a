"""Guessing a model's next words, by executing the procedure on the model's own values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from interp.errors import InterpError
from interp.families.drafts.imitation import Imitator
from interp.families.drafts.lines import rest_of_line
from interp.families.named import Naming
from interp.families.steps import Operation
from interp.reading.response import Reading
from interp.reading.tokens import tokenize
from interp.reading.values import Value

_LINES_AHEAD = 4


@dataclass
class Drafter:
    """Call it with the continuation of `prefill` so far. It returns "" when it has no guess.

    `read` reads an unfinished text. `solve` gives the family's own lines after a step, and then
    the answer's, for the values that the text has so far.
    """

    naming: Naming
    read: Callable[[str], Reading]
    solve: Callable[[int, Mapping[str, Value]], Iterable[str]]
    prefill: str = ""
    # Whole lines are read once, and not again for each token of the next.
    _lines: str | None = None
    _guess: Callable[[str], str] = field(init=False)

    def __call__(self, continuation: str) -> str:
        text = self.prefill + continuation
        lines = text[: text.rfind("\n") + 1]
        try:
            if lines != self._lines:
                self._lines, self._guess = lines, lambda _: ""
                self._guess = self._guesser(lines)
            return self._guess(text)
        except (InterpError, LookupError, ValueError):  # a model can write anything
            return ""

    def opening(self, number: int) -> str:
        """How step `number` begins, giving away neither operands nor value.

        That is in the model's form as far as the `=`, if nothing but the step's name comes before.
        Else it is in the family's, where a line that starts with an operand gives that one away.
        """
        if isinstance(self.naming.steps[0], Operation):
            head, equals, _ = self("").partition("=")
            tokens = tokenize(head.strip(), self.naming.vocabulary)
            said = [
                token.value for token in tokens if token.kind not in ("label", "marker", "arrow")
            ]
            if equals and said == [self.naming.name(number)]:
                return head + equals
        text = "\n".join(islice(self.solve(0, {}), number)) + "\n"
        step = next((step for step in self.read(text).steps if step.number == number), None)
        if step is None:
            return ""
        start = min(step.start, text.rfind("\n", 0, step.start) + 1)
        places = [step.value_start, *(s for o in step.operands for s in (o.name_start, o.start))]
        openings = (text[start:end].rstrip() for end in sorted(filter(None, places)))
        return next(filter(None, openings), "")

    def _guesser(self, lines: str) -> Callable[[str], str]:
        """A function from a text that goes on from `lines` to the guess at its continuation."""
        reading = self.read(lines)
        if reading.answers:
            return lambda _: ""
        if isinstance(self.naming.steps[0], Operation):
            first_line = next(iter(self.solve(0, {})))
            if not first_line.startswith("<answer>"):  # as it does when no trace is asked for
                return Imitator(self.naming, reading, first_line)
        steps = [step for step in reading.steps if self.naming.step(step.number)]
        given = {self.naming.name(s.number): s.value for s in steps if s.value is not None}
        ahead = list(islice(self.solve(steps[-1].number if steps else 0, given), _LINES_AHEAD))

        def guess(text: str) -> str:
            rest = rest_of_line(ahead[0], text[len(lines) :])
            return "" if rest is None else "\n".join([rest, *ahead[1:]])

        return guess
