"""From a response's text to its steps and answers. `docs/reading-responses.md` has the rules."""

from collections.abc import Sequence
from functools import partial

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.reading.echoes import without_recitals
from interp.reading.finding import cued_answer, find_answers, thinking_end
from interp.reading.numbers import find_numbers
from interp.reading.response import Answer, Reading, WrittenStep
from interp.reading.sentences import statements

MAX_CHARACTERS = 8_000_000


def read_trace(
    problem: Problem, response: str, *, prompt: str = "", cut_off: bool = False
) -> Reading:
    """Read the model's own steps and answers.

    `prompt` is the rendered prompt. It shows which examples the model could be reciting, and
    whether the chat template opened a thinking block. `cut_off` says that the token budget ran out.
    """
    if len(response) > MAX_CHARACTERS:
        raise InterpError(
            f"A response has {len(response):,} characters; the limit is {MAX_CHARACTERS:,}."
        )
    text = response
    answers = find_answers(problem.asked, text, prompt, cut_off)
    is_foreign = partial(_is_foreign, problem) if problem.asked.procedure else None
    if (own := without_recitals(problem.asked, text, prompt, answers, is_foreign)) != text:
        text = own
        answers = find_answers(problem.asked, text, prompt, cut_off)
    if problem.family and (end := problem.family.next_problem(problem, text)) is not None:
        # The model ended its reply itself, whatever became of the rest.
        text, cut_off = text[:end], False
        answers = find_answers(problem.asked, text, prompt, cut_off)
    if problem.family is None:
        steps = _free_steps(text, answers)
    else:
        steps = problem.family.read_response(problem, text, answers, cut_off)
    return Reading(response, steps, tuple(answers), thinking_end(response), cut_off)


def read_cued_answer(problem: Problem, cue: str, continuation: str) -> Answer | None:
    """The answer with which a model continues a cue such as `<answer>` or `The answer is `.

    Spans are offsets in `cue + continuation`. The cue may lack its last characters, which the
    continuation then supplies, and the frame need not be closed.
    """
    return cued_answer(problem.asked, cue, continuation)


def _is_foreign(problem: Problem, working: str) -> bool:
    """Whether `working` starts at the first step, and has values that are not this problem's."""
    assert problem.family is not None
    steps = problem.family.read_response(problem, working, (), False)
    truth = {number: step.value for number, step in enumerate(problem.steps, 1)}
    # One line can equal an example's last by chance.
    return (
        len(steps) > 1
        and steps[0].number == 1
        and any(truth.get(s.number) != s.value for s in steps)
    )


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
