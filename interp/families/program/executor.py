"""Following a program line by line, to get each executed line's value and what it depends on."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from interp.families.program.code import Code, Line
from interp.reading.expressions import Undefined, evaluate
from interp.reading.values import Number

MAX_STEPS = 500

#: The round that each enclosing loop is in.
Rounds = tuple[int, ...]
#: One run of one line. It means the same whichever way the program goes.
Moment = tuple[Line, Rounds]


@dataclass(frozen=True)
class Executed:
    """One executed line. `c@4` is the name of line 4 setting `c`, and `c@4#2` of its second time.

    `sources` has, for each variable that the line reads, the step or input that last set it.
    `control` has the step that decided that the line would run, and those that could have changed
    one of its variables by deciding otherwise.
    """

    name: str
    moment: Moment
    value: Number
    sources: dict[str, str]
    control: tuple[str, ...]
    #: What the variables in `sources` held.
    held: dict[str, Number]

    @property
    def line(self) -> Line:
        return self.moment[0]

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys([*self.sources.values(), *self.control]))


@dataclass
class Run:
    """A program's executed lines. `failure` says why it stopped before its end, if it did."""

    overrides: Mapping[Moment, Number]
    variables: dict[str, Number]
    steps: list[Executed] = field(default_factory=list)
    failure: Undefined | None = None
    times: Counter[str] = field(default_factory=Counter)
    set_by: dict[str, str] = field(default_factory=dict)
    #: For each variable, the steps since it was set that decided not to set it again.
    spared_by: dict[str, list[str]] = field(default_factory=dict)

    def block(self, lines: tuple[Line, ...], rounds: Rounds, control: list[str]) -> None:
        for line in lines:
            if line.kind == "if":
                test, before = self.step(line, rounds, control), dict(self.set_by)
                self.block(line.body if test.value else line.otherwise, rounds, [test.name])
                # A line that ran under the condition depends on it already.
                untouched = {n for n in line.targets if self.set_by.get(n) == before.get(n)}
                self.spare(untouched, [test.name])
            elif line.kind == "while":
                self.repeat(line, rounds, control)
            elif line.kind == "for":
                self.count(line, rounds, control)
            else:
                self.step(line, rounds, control)

    def repeat(self, line: Line, rounds: Rounds, control: list[str]) -> None:
        index = 0
        while (test := self.step(line, (*rounds, index), control)).value:
            control = [test.name]
            self.block(line.body, (*rounds, index), control)
            index += 1
        self.spare(line.targets, [test.name])

    def count(self, line: Line, rounds: Rounds, control: list[str]) -> None:
        bounds = [evaluate(expression, self.variables) for expression in line.expressions]
        try:
            values = range(*bounds)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise Undefined(f"Line {line.number} has a bad range: {error}.") from error
        # The bounds are read once, whatever the body then does to their variables.
        sources, deciders = self.reads(line)
        for index, value in enumerate(values):
            header = self.record((line, (*rounds, index)), value, sources, control + deciders)
            self.block(line.body, (*rounds, index), [header.name])
        self.spare(line.targets, [*sources.values(), *deciders])

    def step(self, line: Line, rounds: Rounds, control: list[str]) -> Executed:
        # An overridden line need not be able to compute a value of its own.
        value = self.overrides.get((line, rounds))
        if value is None:
            value = evaluate(line.expressions[0], self.variables)
        sources, deciders = self.reads(line)
        value = bool(value) if line.kind in ("if", "while") else value
        return self.record((line, rounds), value, sources, control + deciders)

    def record(
        self, moment: Moment, value: Number, sources: dict[str, str], control: list[str]
    ) -> Executed:
        if len(self.steps) == MAX_STEPS:
            raise Undefined(f"It executes more than {MAX_STEPS} lines.")
        line = moment[0]
        name = f"{line.target or line.kind}@{line.number}"
        self.times[name] += 1
        name += f"#{self.times[name]}" if self.times[name] > 1 else ""
        value = self.overrides.get(moment, value) if line.kind == "for" else value
        held = {variable: self.variables[variable] for variable in sources}
        self.steps.append(Executed(name, moment, value, sources, tuple(control), held))
        if line.target:
            self.variables[line.target], self.set_by[line.target] = value, name
            self.spared_by[line.target] = []
        return self.steps[-1]

    def reads(self, line: Line) -> tuple[dict[str, str], list[str]]:
        """The steps that set the line's variables, and those that decided to leave them so."""
        sources = {n: self.set_by.get(n, n) for n in line.variables if n in self.variables}
        return sources, [step for name in line.variables for step in self.spared_by.get(name, ())]

    def spare(self, variables: set[str], deciders: list[str]) -> None:
        for name in variables:
            self.spared_by[name] = list(dict.fromkeys(self.spared_by.get(name, []) + deciders))


def follow(code: Code, overrides: Mapping[Moment, Number] = {}) -> Run:
    """Work through a program, putting `overrides` in place of what those lines compute."""
    run = Run(overrides, dict(code.inputs))
    try:
        run.block(code.lines, (), [])
    except Undefined as failure:
        run.failure = failure
    return run
