"""Random programs that execute an exact number of lines, with small and distinct values."""

import random
from dataclasses import dataclass, field

from interp.families.program.code import parse_program
from interp.families.program.executor import follow

_NAMES = "abcdefgh"
_ATTEMPTS = 50
# The most steps for which values of so many digits suffice. Longer programs get four digits.
_STEPS_BY_DIGITS = {2: 20, 3: 150}


@dataclass
class _Draft:
    """A program so far. `recent` has its variables, the one that was set last at the end."""

    rng: random.Random
    look_back: int
    allowed: range
    lines: list[str]
    recent: list[str]
    seen: set[int] = field(default_factory=set)
    values: dict[str, int] = field(default_factory=dict)

    def expression(self, first: str | None = None) -> str:
        pool = self.recent[-self.look_back :]
        left = first or self.rng.choice(pool)
        others = [name for name in pool if name != left]
        by_name = others and self.rng.random() < 0.6
        right = self.rng.choice(others) if by_name else self.rng.randrange(2, self.allowed.start)
        return f"{left} {self.rng.choice('+-')} {right}"

    def target(self) -> str:
        """An old variable as often as a new one, so that a name alone does not give a value."""
        unused = [name for name in _NAMES if name not in self.recent]
        return unused[0] if unused and self.rng.random() < 0.5 else self.rng.choice(self.recent)

    def statement(self, kind: str, rounds: int) -> list[str]:
        if kind == "print":
            return [f"print({self.expression()})"]
        if kind == "assign":
            return [f"{self.target()} = {self.expression()}"]
        if kind == "for":
            name = self.rng.choice(self.recent[-self.look_back :])
            return [f"for i in range({rounds}):", f"    {name} = {self.expression(name)}"]
        name, tested = self.target(), self.rng.choice(self.recent[-self.look_back :])
        bound = self.values[tested] + self.rng.choice((-1, 1)) * self.rng.randrange(2, 10)
        first = second = self.expression()
        while second == first:
            second = self.expression()
        test = f"if {tested} {self.rng.choice('<>')} {bound}:"
        return [test, f"    {name} = {first}", "else:", f"    {name} = {second}"]

    def add(self, kind: str, rounds: int = 0) -> bool:
        """Add the first draw whose values are new and in range, if there is one."""
        start = [f"{name} = {value}" for name, value in self.values.items()]
        for _ in range(_ATTEMPTS):
            lines = self.statement(kind, rounds)
            run = follow(parse_program("\n".join(start + lines + ["print(0)"] * (kind != "print"))))
            steps = [step for step in run.steps if step.line.kind == kind == "print"] or [
                step for step in run.steps if step.line.kind == "assign"
            ]
            values = [int(step.value) for step in steps]
            if len({value for value in values if value in self.allowed} - self.seen) == len(values):
                break
        else:
            return False
        self.lines += lines
        self.seen.update(values)
        for step, value in zip(steps, values, strict=True):
            if name := step.line.target:
                self.values[name] = value
                self.recent = [*(other for other in self.recent if other != name), name]
        return True


def sample_source(rng: random.Random, steps: int, look_back: int, control: float = 0.4) -> str:
    """A program that executes `steps` lines after it has set its two inputs.

    Operands come from the `look_back` variables that were set last. `control` is the chance that a
    statement is an `if` or a loop, where the steps that remain leave room for one.
    """
    digits = next((digits for digits, most in _STEPS_BY_DIGITS.items() if steps <= most), 4)
    allowed = range(10 ** (digits - 1), 10**digits)
    while not (source := _draw(rng, steps, look_back, control, allowed)):
        pass
    return source


def _draw(
    rng: random.Random, steps: int, look_back: int, control: float, allowed: range
) -> str | None:
    """One try at a program, which fails if a statement finds no new value."""
    values = dict(zip("ab", rng.sample(range(allowed.start, allowed.stop // 2), 2), strict=True))
    lines = [f"{name} = {value}" for name, value in values.items()]
    draft = _Draft(rng, look_back, allowed, lines, list(values), set(values.values()), values)
    room = steps - 1
    while room:
        rounds = rng.randint(2, 3)
        costs = {"assign": 1, "if": 2, "for": 2 * rounds}
        kind = rng.choice(("if", "if", "for")) if rng.random() < control else "assign"
        # One step that is left can only be an assignment.
        kind = kind if room > 1 or control < 1 else "assign"
        if costs[kind] <= room:
            if not draft.add(kind, rounds):
                return None
            room -= costs[kind]
    return "\n".join(draft.lines) if draft.add("print") else None
