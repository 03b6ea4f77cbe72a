"""One thing to ask a model, with its right answer."""

from dataclasses import dataclass, field
from functools import cached_property

from interp.families.arithmetic.procedure import Procedure
from interp.text.asked import AnswerType, Asked
from interp.text.values import Number


@dataclass(frozen=True)
class Call:
    """A procedure with its inputs."""

    procedure: Procedure
    x: Number
    y: Number

    @cached_property
    def values(self) -> dict[int, Number]:
        """The true value of every variable, by index."""
        return self.procedure.execute(self.x, self.y)

    @property
    def result(self) -> Number:
        return self.values[self.procedure.returns]

    def __str__(self) -> str:
        return f"{self.procedure}\n\nx = {self.x}, y = {self.y}"


@dataclass(frozen=True)
class Problem:
    """A procedure (`call` is set) or a free-form question.

    `labels` holds the allowed answers of a label task, or the option letters of a choice task.
    `tags` holds the `problems` table's `task`, `look_back`, `operation`, `range` and `number_type`
    where they apply. `response` is one that the user already has, to be read and not generated.
    """

    id: str
    question: str
    expected: Number | str
    answer_type: AnswerType = "number"
    labels: tuple[str, ...] = ()
    call: Call | None = None
    tags: dict[str, str | int] = field(default_factory=dict)
    response: str | None = None
    #: A token budget ended `response`.
    cut_off: bool = False
    #: What `response` answered, if that is known: a rendered prompt, or a conversation.
    prompt: str | None = None
    given_messages: tuple[dict[str, str], ...] = ()

    @property
    def asked(self) -> Asked:
        return Asked(self.answer_type, self.labels, self.question, self.call is not None)


def procedure_problem(id: str, call: Call, **tags: str | int) -> Problem:
    """The problem of executing `call`. Tags that are not given are read off the procedure."""
    symbols = {step.symbol for step in call.procedure.instructions[1:]} or {"+"}
    names = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
    seen: dict[str, str | int] = {
        "task": "procedures",
        "look_back": call.procedure.look_back,
        "operation": names[symbols.pop()] if len(symbols) == 1 else "mixed",
        "number_type": "int" if isinstance(call.x, int) and isinstance(call.y, int) else "float",
    }
    return Problem(id, str(call), call.result, call=call, tags=seen | tags)
