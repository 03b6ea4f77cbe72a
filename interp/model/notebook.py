"""A response as a notebook shows it, with its steps and errors marked. Its text stays text."""

from html import escape

from interp.families.problem import Problem, preformatted
from interp.families.scoring.grading import Grade, grade_steps
from interp.reading.response import Reading

# These tints suit a light page and a dark one alike.
_RIGHT, _INHERITED, _ERROR, _UNGRADED = "#0072B226", "#E69F0033", "#D55E0059", "#80808026"


def marked_response(problem: Problem, reading: Reading, heading: str, before: str = "") -> str:
    """The response as HTML, after the text `before`. Steps that it lacks are listed at its end."""
    grades = dict(enumerate(grade_steps(problem, reading), 1)) if problem.steps else {}
    pieces, done = [escape(before)], 0
    for step in reading.steps:
        tint, note = _judged(problem, step.number, grades.pop(step.number, None))
        pieces += [
            escape(reading.text[done : step.start]),
            f'<span title="step {step.number}" style="background: {tint}">',
            f"{escape(reading.text[step.start : step.end])}</span>{_note(note)}",
        ]
        done = step.end
    pieces.append(escape(reading.text[done:]))
    if missing := [str(number) for number, grade in grades.items() if grade.error_kind]:
        pieces.append("\n" + _note(f"steps with no value: {', '.join(missing)}"))
    return preformatted(heading, "".join(pieces))


def _judged(problem: Problem, number: int, grade: Grade | None) -> tuple[str, str]:
    """A written step's tint, and what is wrong with it."""
    if grade is None:
        return (_ERROR, "not in the procedure") if problem.steps else (_UNGRADED, "")
    truth = "" if grade.correct else f"; the true value is {problem.steps[number - 1].value}"
    if grade.error_kind:
        return _ERROR, f"error: {grade.error_kind.replace('_', ' ')}{truth}"
    if grade.correct is False:
        return _INHERITED, f"follows from an earlier error{truth}"
    return _RIGHT if grade.correct else _UNGRADED, ""


def _note(text: str) -> str:
    return text and f'<i style="color: #D55E00; user-select: none">  ← {escape(text)}</i>'
