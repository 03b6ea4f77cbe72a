"""How a problem is put to a model, before any chat template."""

import random
import re
from dataclasses import dataclass
from functools import cached_property

from interp.errors import InterpError
from interp.families.arithmetic.suites import bounded_call
from interp.families.problem import Call, Problem

Messages = tuple[dict[str, str], ...]

_PLACEHOLDER = re.compile(r"\{(question|algorithm|x|y)\}")
_TAGS = "between <answer> and </answer>."
_RUN_WITH_TRACE = (
    "Run this procedure. Write every step in order with its value, then put the returned value "
    + _TAGS
)
_RUN_ANSWER_ONLY = f"Run this procedure. Write nothing but the returned value, {_TAGS}"


@dataclass(frozen=True)
class Prompter:
    """Builds the messages for a problem.

    `example_steps` has the length of each worked example that precedes a procedure. Every problem
    gets the same examples, so an engine computes them once. `template` replaces our wording.
    """

    trace: bool = True
    example_steps: tuple[int, ...] = ()
    template: str | None = None

    def __post_init__(self) -> None:
        if self.template is None:
            return
        found = set(_PLACEHOLDER.findall(self.template))
        if "question" not in found and found != {"algorithm", "x", "y"}:
            raise InterpError("A template needs {question}, or all of {algorithm}, {x} and {y}.")

    def messages(self, problem: Problem) -> Messages:
        if problem.given_messages:
            return problem.given_messages
        if problem.call is None:
            return (_message("user", self._ask_question(problem)),)
        turns = []
        for index, example in enumerate(self.examples):
            turns.append(_message("user", self._ask_call(example, first=index == 0)))
            turns.append(_message("assistant", worked_solution(example, self.trace)))
        return (*turns, _message("user", self._ask_call(problem.call, first=not turns)))

    @cached_property
    def examples(self) -> list[Call]:
        rng = random.Random("worked examples")
        return [bounded_call(rng, length, look_back=2) for length in self.example_steps]

    def _ask_call(self, call: Call, first: bool) -> str:
        if self.template is not None:
            return self._fill(question=call, algorithm=call.procedure, x=call.x, y=call.y)
        instruction = _RUN_WITH_TRACE if self.trace else _RUN_ANSWER_ONLY
        return f"{instruction}\n\n{call}" if first else str(call)

    def _ask_question(self, problem: Problem) -> str:
        if self.template is not None:
            return self._fill(question=problem.question)
        answer = {
            "number": "the final number",
            "label": f"one of these labels ({', '.join(problem.labels)})",
            "choice": f"the letter of the right option ({', '.join(problem.labels)})",
        }[problem.answer_type]
        if self.trace:
            return f"{problem.question}\n\nReason step by step first. Then put {answer} {_TAGS}"
        return f"{problem.question}\n\nGive no explanation. Write only {answer}, {_TAGS}"

    def _fill(self, **fields: object) -> str:
        # Not str.format: templates hold other braces, as in \boxed{}.
        assert self.template is not None
        if missing := set(_PLACEHOLDER.findall(self.template)) - set(fields):
            raise InterpError(f"The template's {{{min(missing)}}} is only for procedures.")
        return _PLACEHOLDER.sub(lambda match: str(fields[match[1]]), self.template)


def worked_solution(call: Call, trace: bool = True) -> str:
    """The response of a model that does exactly as asked."""
    values = call.values
    lines = [
        f"{step} = {values[step.left]} {step.symbol} {values[step.right]} = {values[step.variable]}"
        for step in (call.procedure.instructions if trace else ())
    ]
    return "\n".join([*lines, f"<answer>{call.result}</answer>"])


def raw_prompt(messages: Messages) -> str:
    """The messages as plain text, for a model that is run without a chat template."""
    endings = {"user": "\n", "assistant": "\n\n"}
    return "".join(
        m["content"].removesuffix("\n") + endings.get(m["role"], "\n\n") for m in messages
    )


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
