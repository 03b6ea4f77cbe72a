"""One thing to ask a model: its right answer and, where they are known, its true steps."""

import hashlib
import html
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from interp.errors import InterpError
from interp.families.drafts.blocks import BlockReader
from interp.families.drafts.cursor import Cursor, find_cursor
from interp.families.drafts.drafter import Drafter
from interp.families.family import FREE_BUDGET, Family
from interp.families.named import Naming
from interp.families.prompts import EXAMPLES, Messages, Prompter
from interp.families.steps import CheckedSteps, Step, as_value, checked_steps
from interp.reading.asked import AnswerType, Asked
from interp.reading.editing import other_value
from interp.reading.response import Reading
from interp.reading.sentences import Span
from interp.reading.traces import StepReader, read_trace
from interp.reading.values import Value
from interp.reading.vocabulary import Vocabulary

_KINDS: dict[str, tuple[Any, str]] = {
    "question": (str, "text"),
    "steps": (Iterable, "a list of interp.Step"),
    "inputs": (Mapping, "a dictionary of names and values"),
    "id": (str, "text"),
    "response": (str | None, "text"),
}


class Execution(NamedTuple):
    """Values by step number, and the answer. A step that no longer runs has no value."""

    values: dict[int, Value]
    answer: Value | None


@dataclass(frozen=True)
class Problem:
    """A question with its answer and, optionally, the true value and sources of every step.

    Steps are numbered from 1. `returns` names the step that is the answer: by default the last.
    `inputs` are values that the question gives, which steps may read and the model need not write.
    `response` is one that you already have, to be studied and not generated.

    >>> steps = [Step("a", 3), Step("c", 9), Step("b", 3, reads=["a"])]
    >>> problem = Problem("a = 3; c = 9; b = a. What is b?", steps)
    >>> problem.answer, sorted(problem.live), problem.operands(3)
    (3, [1, 3], (1,))
    >>> [step.value for step in problem.read("a is 3, c is 9, so b = a = 9").steps]
    [3, 9, 9]
    """

    question: str
    steps: Sequence[Step] = ()
    #: Always set once the problem is made. By default it is the value of `returns`.
    answer: Value = None  # type: ignore[assignment]
    _: KW_ONLY
    returns: str | None = None
    inputs: Mapping[str, Value] = field(default_factory=dict)
    id: str = ""
    response: str | None = None
    #: How steps are executed, written and read. It is set if and only if there are steps.
    family: Family | None = None
    #: Whatever else the family's executor needs.
    data: Any = None
    #: The `problems` table's `task`, `look_back`, `operation`, `range` and `number_type`.
    tags: Mapping[str, str | int] = field(default_factory=dict)
    #: The other cells of its row in the user's file, by which results can be split.
    columns: Mapping[str, str | float | bool | None] = field(default_factory=dict, compare=False)
    #: The allowed answers of a label task, or the option letters of a choice task.
    labels: tuple[str, ...] = ()
    answer_type: AnswerType = None  # type: ignore[assignment]
    #: A token budget ended `response`.
    cut_off: bool = False
    #: Why the request for a given `response` failed. Such a problem is neither right nor wrong.
    error: str | None = None
    prompter: Prompter = None  # type: ignore[assignment]
    #: A conversation that came with the problem, in place of the prompter's.
    given_messages: Messages = ()
    #: A prompt that came with the problem, with any chat template already applied. Beside
    #: `given_messages`, it counts only for a model that has no template, or whose marks it holds.
    prompt: str | None = None

    def __post_init__(self) -> None:
        fill = partial(object.__setattr__, self)
        for name, (kind, wanted) in _KINDS.items():
            if not isinstance(given := getattr(self, name), kind):
                raise InterpError(f"A problem's {name} must be {wanted}, not {given!r:.60}.")
        if not isinstance(self.steps, CheckedSteps):
            fill("inputs", {name: as_value(value) for name, value in self.inputs.items()})
            fill("steps", checked_steps(self.steps, self.inputs, self.returns))
        fill("labels", tuple(self.labels))
        fill("family", (self.family or Family()) if self.steps else None)
        if self.steps and self.returns is None:
            fill("returns", self.steps[-1].name)
        if self.answer is None:
            if self.returns is None:
                raise InterpError("A problem needs an answer, or steps whose last one gives it.")
            fill("answer", self.values[self.returns])
        if self.answer_type is None:
            fill("answer", str(self.answer) if self.labels else as_value(self.answer))
            worded = "label" if self.labels else "text"
            fill("answer_type", worded if isinstance(self.answer, str) else "number")
        if self.prompter is None:
            fill("prompter", Prompter(example_count=EXAMPLES * (self.response is None)))
        if not self.id:
            fill("id", _digest(self.question, self.response)[:12])

    def __hash__(self) -> int:
        return hash(self.id)

    def _repr_html_(self) -> str:
        return preformatted(f"Problem {self.id}, answer {self.answer}", html.escape(self.question))

    @property
    def asked(self) -> Asked:
        """Only a tag or a box answers a procedure whose worked examples show one."""
        family = self.family
        # A response that comes with a published task answers a prompt that is not ours.
        is_foreign = family is not None and family.published and self.response is not None
        needs_tags = family is not None and family.can("sample") and not is_foreign
        return Asked(self.answer_type, self.labels, self.question, needs_tags)

    @property
    def fingerprint(self) -> str | None:
        """A hash of the truth and the family's code, where the question does not settle them."""
        if self.family is None or isinstance(self.steps, CheckedSteps):
            return None
        return _digest(self.family.identity, self.steps, self.returns, self.inputs)

    # The graph

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each step's number, by its name."""
        return {step.name: number for number, step in enumerate(self.steps, 1)}

    @cached_property
    def values(self) -> dict[str, Value]:
        """The true value of every input and step, by name."""
        return {**self.inputs, **{step.name: step.value for step in self.steps}}

    @cached_property
    def naming(self) -> Naming:
        """The steps, with the names and words that a text may have for them."""
        family = self._family
        names = () if family.stem else tuple(self.values)
        vocabulary = Vocabulary(names, tuple(family.words(self)), family.stem, family.aliases)
        return Naming(self.steps, self.numbers, self.inputs, vocabulary)

    def operands(self, number: int) -> tuple[int, ...]:
        """The earlier steps that step `number` reads. Inputs are not steps."""
        reads = self.steps[number - 1].reads
        return tuple(sorted({self.numbers[name] for name in reads if name in self.numbers}))

    @cached_property
    def live(self) -> frozenset[int]:
        """The steps on which the answer depends. The others are dead."""
        needed = {self.numbers[self.returns]} if self.returns in self.numbers else set()
        for number in range(len(self.steps), 0, -1):
            if number in needed:
                needed.update(self.operands(number))
        return frozenset(needed)

    def descendants(self, number: int) -> frozenset[int]:
        """The later steps that depend on step `number`, directly or not."""
        reached = {number}
        for later in range(number + 1, len(self.steps) + 1):
            if reached.intersection(self.operands(later)):
                reached.add(later)
        return frozenset(reached - {number})

    # The executor

    @property
    def executable(self) -> bool:
        """Whether `execute` can say what follows from other values."""
        return self.family is not None and self.family.can("execute")

    def execute(self, given: Mapping[int, Value] = {}) -> Execution:
        """Run the procedure, with each step in `given` taking that value in place of its own."""
        names = {self.steps[n - 1].name: v for n, v in given.items() if 0 < n <= len(self.steps)}
        values = self._family.run(self, names)
        numbered = {n: values[name] for name, n in self.numbers.items() if name in values}
        return Execution(numbered, self._family.answer(self, values))

    def other_value(
        self, number: int | None, written: str, rng: random.Random, every_digit: bool = False
    ) -> str | None:
        """Another text for the value `written` at a step, or as the answer (None).

        A number keeps its form and length. A word need not.
        """
        known = list(self.family.words(self)) if self.family else []
        if self.family and written.upper() in self.labels:
            known = list(self.labels)
        others = [word for word in known if word.casefold() != written.casefold()]
        is_word = len(others) < len(known) or not re.search(r"\d", written)
        if self.family is None or not is_word or not isinstance(as_value(written), str):
            return other_value(written, rng, every_digit)
        return rng.choice(others) if others else None

    # Asking

    @property
    def messages(self) -> Messages:
        """The conversation that is put to the model, before any chat template."""
        return self.prompter.messages(self)

    @property
    def example_steps(self) -> tuple[int, ...] | None:
        """The length of each worked example before the question. None if it can have none."""
        if self.family is None or not self.family.can("sample"):
            return None
        examples = () if self.given_messages or self.prompt else self.prompter.examples(self)
        return tuple(len(example.steps) for example in examples)

    @property
    def stop(self) -> tuple[str, ...]:
        """Without a chat template nothing ends the turn, and a model goes on to invent problems."""
        return self._family.stop if self.example_steps else ()

    @property
    def budget(self) -> int:
        """Tokens for a response: about twice what a written-out trace takes."""
        return self.family.budget(self) if self.family else FREE_BUDGET

    def solution(self) -> str:
        """The response of a model that does exactly as asked."""
        steps = self.steps if self.prompter.trace else ()
        lines = [self._family.write(self, step, self.values) for step in steps]
        return "\n".join([*lines, f"<answer>{self.answer}</answer>"])

    def instruction_spans(self, prompt_text: str) -> dict[int, Span]:
        """Where the rendered prompt asks for each step. A step that it does not show is absent."""
        return self.family.instruction_spans(self, prompt_text) if self.family else {}

    # Reading

    def read(self, text: str, prompt: str = "", cut_off: bool = False) -> Reading:
        """The steps and answers that `text` gives.

        `prompt` is the rendered prompt, and `cut_off` says that a token budget ended the text.
        """
        reader = self._step_reader() if self.family else None
        return read_trace(self.asked, reader, text, prompt, cut_off)

    def _step_reader(self) -> StepReader:
        return StepReader(
            partial(self._family.read, self),
            partial(self._family.next_problem, self),
            lambda number: self.steps[number - 1].value if number <= len(self.steps) else None,
        )

    # Foreseeing

    def drafter(self, prefill: str = "") -> Drafter | None:
        """A function from the continuation of `prefill` so far to a guess at what comes next."""
        return self._drafter(prefill) if self.executable and not self._family.free_form else None

    def cursor(self) -> Callable[[str], Cursor]:
        """A function from an unfinished response to its open step, and what comes next in that."""
        drafter = self._drafter("") if self.family and not self.family.free_form else None
        read = drafter.read if drafter else partial(self.read, cut_off=True)
        return lambda text: find_cursor(
            text, drafter(text) if drafter else "", read, len(self.steps)
        )

    def foresees(self, part: Literal["operands", "value"]) -> bool:
        """Whether `cursor` can tell that this part of a step comes next."""
        if self.family is None or not self.prompter.trace:
            return False
        steps = self.read(self.solution()).steps
        return any(part == "value" or any(o.start for o in step.operands) for step in steps)

    def opening(self, text: str, number: int) -> str:
        """How step `number` begins after `text`, giving away neither operands nor value."""
        with_steps = replace(self, prompter=replace(self.prompter, trace=True))
        return with_steps._drafter(text).opening(number)

    def _drafter(self, prefill: str) -> Drafter:
        # As cut off, since the last number of an unfinished text is not its answer.
        read = BlockReader(partial(self.read, cut_off=True))
        return Drafter(self.naming, read, self._lines_after, prefill)

    def _lines_after(self, number: int, given: Mapping[str, Value]) -> Iterator[str]:
        """The solution after step `number`, if the steps in `given` have those values."""
        family = self._family
        values = family.run(self, given) if given and self.executable else {**self.values, **given}
        for step in self.steps[number:] if self.prompter.trace else ():
            if step.name in values:
                yield family.write(self, step, values)
        yield f"<answer>{family.answer(self, values)}</answer>"

    @property
    def _family(self) -> Family:
        if self.family is None:
            raise InterpError(f"Problem {self.id} has no steps whose true values are known.")
        return self.family


def preformatted(heading: str, body: str) -> str:
    """A heading and some HTML for a notebook. In a `pre`, dollar signs are never read as TeX."""
    style = "white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.6"
    return f'<pre style="{style}"><b>{html.escape(heading)}</b>\n{body}</pre>'


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
