"""From a response's text to its steps and answers. `docs/reading-responses.md` has the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from interp.errors import InterpError
from interp.reading.asked import Asked
from interp.reading.echoes import without_recitals
from interp.reading.finding import find_answers, thinking_end
from interp.reading.numbers import find_numbers
from interp.reading.response import Answer, Reading, WrittenStep
from interp.reading.sentences import statements
from interp.reading.values import Value

MAX_CHARACTERS = 8_000_000


@dataclass(frozen=True)
class StepReader:
    """How the steps of one procedure are read.

    `read` takes a text, its answers and whether it was cut off. `next_problem` gives the place at
    which a text goes on to a problem of its own. `true_value` takes a step's number.
    """

    read: Callable[[str, Sequence[Answer], bool], Sequence[WrittenStep]]
    next_problem: Callable[[str], int | None]
    true_value: Callable[[int], Value | None]

    def is_foreign(self, working: str) -> bool:
        """Whether `working` starts at the first step, with values that are not this problem's."""
        steps = [step for step in self.read(working, (), False) if step.value is not None]
        differs = any(self.true_value(step.number) != step.value for step in steps)
        # One line can equal an example's last by chance.
        return len(steps) > 1 and steps[0].number == 1 and differs


def read_trace(
    asked: Asked, reader: StepReader | None, response: str, prompt: str, cut_off: bool
) -> Reading:
    """Read the model's own steps and answers. With no `reader`, the steps are its statements."""
    if len(response) > MAX_CHARACTERS:
        raise InterpError(
            f"A response has {len(response):,} characters; the limit is {MAX_CHARACTERS:,}."
        )
    answers = find_answers(asked, response, prompt, cut_off)
    is_foreign = reader.is_foreign if reader and asked.procedure else None
    text = without_recitals(asked, response, prompt, answers, is_foreign)
    if text != response:
        answers = find_answers(asked, text, prompt, cut_off)
    if reader and (end := reader.next_problem(text)) is not None:
        # The model ended its reply itself, whatever became of the rest.
        text, cut_off = text[:end], False
        answers = find_answers(asked, text, prompt, cut_off)
    steps = reader.read(text, answers, cut_off) if reader else _free_steps(text, answers)
    unread = tuple(step.number for step in steps if reader and step.value is None)
    steps = tuple(step for step in steps if not reader or step.value is not None)
    return Reading(response, steps, tuple(answers), thinking_end(response), cut_off, unread)


def _free_steps(text: str, answers: Sequence[Answer]) -> tuple[WrittenStep, ...]:
    """The statements before the first answer or, if there are none, those that explain it."""
    spans = statements(text)
    if answers:
        before = [span for span in spans if span[1] <= answers[0].frame_start]
        limit = answers[1].frame_start if len(answers) > 1 else len(text)
        spans = before or [s for s in spans if answers[0].frame_end <= s[0] and s[1] <= limit]
    steps = []
    for number, (start, end) in enumerate(spans, 1):
        numbers = find_numbers(text, start, end)
        steps.append(WrittenStep(number, start, end, *(numbers[-1] if numbers else ())))
    return tuple(steps)
