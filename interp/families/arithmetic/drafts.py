"""Guessing a model's next words by executing the procedure on the model's own values.

The last step that the model wrote is the template for the next, so a guess follows its format.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from interp.errors import InterpError
from interp.families.arithmetic.habits import Habit
from interp.families.arithmetic.procedure import Instruction
from interp.families.problem import Problem
from interp.reading.values import Number, apply, from_text

_SLOT = re.compile(
    r"""(?P<name>(?<=S)\d+|(?<=S_)\d+|(?<=S_\{)\d+)
    | (?P<label>(?<=[Ss]tep\s)\d+|(?<=[Ss]tep)\d+|^\d+(?=[.)]\s))
    | (?P<value>(?:(?<![\w)])-)?\d{1,40}(?:\.\d+)?)
    | (?P<symbol>(?<=\S\s)[-+*/](?=\s|$)|(?<=\d)[-+*/](?=[\dS]))""",
    re.X | re.M,
)
#: A step of the worked examples, in each format.
_EXAMPLES = {"working": "Step 1: S3 = S1 + S2 = 1 + 2 = 3", "values": "S3 = 3"}
_NAMED = re.compile(r"= *S(\d{1,6}) *([-+*/]) *S(\d{1,6})")
_BRACKETS = re.compile(r"[()]")
_OTHER_ANSWER = re.compile(r"<answer>[^<]+(.*)")
_STEPS_AHEAD, _FARTHEST = 3, 10_000


@dataclass
class Drafter:
    """Call it with the continuation of `prefill` so far. It returns "" when it has no guess."""

    problem: Problem
    prefill: str = ""
    has_examples: bool = False
    _lines: str | None = None
    _state: "_State" = field(init=False)

    def __call__(self, continuation: str) -> str:
        text = self.prefill + continuation
        lines = text[: text.rfind("\n") + 1]
        if lines != self._lines:
            self._lines, self._state = lines, self._read(lines)
        try:
            return self._guess(text[self._state.end :])
        except (InterpError, KeyError, ValueError):
            return ""

    def _read(self, lines: str) -> "_State":
        call = self.problem.data
        due, steps = call.procedure.instructions, self.problem.read(lines).steps
        values = {1: call.x, 2: call.y} | {
            s.number + 2: s.value for s in steps if isinstance(s.value, int | float)
        }
        if not steps:
            example = _EXAMPLES[self.problem.prompter.format] if self.has_examples else ""
            return _State(0, values, example, "\n", len(lines), due[:_STEPS_AHEAD])
        last = steps[-1]
        gap = lines[steps[-2].end : last.start] if len(steps) > 1 else "\n"
        written = [
            Instruction(step.number, int(named[1]), named[2], int(named[3]))
            for step in steps
            if (named := _NAMED.search(lines, step.start, step.end))
        ]
        if len(due) < last.number < _FARTHEST:
            # A model that has run past the end will go on.
            beyond = range(len(due) + 1, last.number + _STEPS_AHEAD + 1)
            due = (*due, *(replace(due[-1], step=number) for number in beyond))
        habit, ahead = Habit.of(written, due), written[-1:]
        for step in due[last.number : last.number + _STEPS_AHEAD]:
            ahead.append(habit.next(step, ahead[-1]) if written else step)
        template = lines[last.start : last.end]
        return _State(last.number, values, template, gap, last.end, ahead[bool(written) :])

    def _guess(self, begun: str) -> str:
        """The rest of the step that `begun` opens, then the next few."""
        state, call = self._state, self.problem.data
        if not state.template:
            return ""
        values, ahead = dict(state.values), state.ahead
        started = begun.lstrip()
        if not ahead or started.startswith("<"):
            ending = f"<answer>{values[state.step + 2]}</answer>"
            if ending.startswith(started):
                return ending.removeprefix(started)
            other = _OTHER_ANSWER.fullmatch(started)
            return "</answer>".removeprefix(other[1]) if other else ""
        first = _fill(state.template, ahead[0], values, started)
        if not first:
            return ""
        steps = [first, *(_fill(state.template, step, values, "") for step in ahead[1:])]
        ending = f"\n<answer>{values[ahead[-1].variable]}</answer>"
        space = state.gap.removeprefix(begun) if state.step and not started else ""
        text = state.gap.join(steps) + (ending if ahead[-1].step == len(call.procedure) else "")
        return space + text[len(started) :]


@dataclass(frozen=True)
class _State:
    """The last complete step: its number, the values so far, its text, and where it ends."""

    step: int
    values: Mapping[int, Number]
    template: str
    gap: str
    end: int
    #: The next few steps, as the model is likely to write them.
    ahead: Sequence[Instruction]


def _fill(template: str, step: Instruction, values: dict[int, Number], begun: str) -> str:
    """The template for `step`. What the model has `begun` wins, and the rest follows from that."""
    slots = list(_SLOT.finditer(template))
    numbers = sum(slot.lastgroup == "value" for slot in slots)
    roles = {
        "name": ["variable", "left", "right"],
        "value": ["left_value", "right_value", "result"][-numbers:],
    }
    chosen = {"label": str(step.step), "symbol": step.symbol, "variable": str(step.variable)}
    chosen |= {"left": str(step.left), "right": str(step.right)}

    def expected(role: str) -> str:
        if role in chosen:
            return chosen[role]
        if role != "result":
            # For a variable that has no value yet, the latest is as good a guess as any.
            name = int(chosen[role.removesuffix("_value")])
            return _spell(values.get(name, values[max(values)]))
        left, right = from_text(expected("left_value")), from_text(expected("right_value"))
        return _spell(apply(chosen["symbol"], left, right))

    written = _SLOT.finditer(begun)
    text, end, reached, done = "", 0, 0, 0
    for slot in slots:
        kind = slot.lastgroup or ""
        role = kind if kind not in roles else roles[kind].pop(0) if roles[kind] else None
        own = next(written, None)
        if own and own.lastgroup != kind:
            return ""
        filling = expected(role) if role else slot[0]
        if own and not (own.end() == len(begun) and filling.startswith(own[0])):
            filling = own[0]
        if role:
            chosen[role] = filling
        text, end = text + template[end : slot.start()] + filling, slot.end()
        if own:
            reached, done = len(text) - len(filling) + len(own[0]), own.end()
    values[step.variable] = from_text(expected("result"))
    # Brackets come and go with negative numbers, so the model's own stand.
    rest, since = (text + template[end:])[reached:], begun[done:]
    if not rest.startswith(since):
        rest, since = _BRACKETS.sub("", rest), _BRACKETS.sub("", since)
    return begun + rest[len(since) :] if rest.startswith(since) else ""


def _spell(value: Number) -> str:
    return str(value) if isinstance(value, int) else f"{round(value, 3):g}"
