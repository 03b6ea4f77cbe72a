"""What changing one written value did to the rest, held against what the executor predicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from interp.analyses.measurement import Row
from interp.analyses.necessity.prefills import Subject
from interp.errors import InterpError
from interp.model.base import Engine, Scoring
from interp.text.answers import matches
from interp.text.reading import Reading, WrittenStep
from interp.text.values import Number, to_text


@dataclass(frozen=True)
class Edit:
    """`step`'s value was replaced by the text `written`, and the response became `after`."""

    subject: Subject
    step: WrittenStep
    written: str
    after: Reading

    @cached_property
    def values_after(self) -> dict[int, Number | None]:
        return {step.number: step.value for step in self.after.steps}

    @cached_property
    def executed(self) -> tuple[dict[int, Number], dict[int, Number]] | None:
        """The executor's values from the model's own so far: without the edit, and with it."""
        call, value = self.subject.attempt.problem.call, self.values_after.get(self.step.number)
        if call is None or value is None:
            return None
        steps = [s for s in self.subject.editor.steps if s.start <= self.step.start]
        given = {step.number + 2: step.value for step in steps if step.value is not None}
        edited = given | {self.step.number + 2: value}
        try:
            return (
                call.procedure.execute(call.x, call.y, given),
                call.procedure.execute(call.x, call.y, edited),
            )
        except InterpError:
            return None

    @property
    def later(self) -> list[WrittenStep]:
        return [s for s in self.subject.attempt.steps if s.start > self.step.start]

    def same(self, a: Number | str, b: Number | str) -> bool:
        return matches(self.subject.attempt.problem.asked, a, b, **self.subject.settings.tolerances)


def answer_columns(edit: Edit, finished: bool) -> Row:
    """The `interventions` columns that only an edit has."""
    row: Row = {"edited_value": to_text(edit.values_after.get(edit.step.number, edit.written))}
    call = edit.subject.attempt.problem.call
    if call and edit.executed:
        before, after = (values[call.procedure.returns] for values in edit.executed)
        answer = edit.after.answer
        row["predicted"], row["predicted_change"] = to_text(after), not edit.same(before, after)
        if finished:
            row["follows_executor"] = answer is not None and edit.same(answer.value, after)
    return row


def effect_rows(engine: Engine, edits: Sequence[Edit]) -> list[Row]:
    """One row per edit and later step.

    `changed` comes from the model's own continuation, so it reaches every descendant.
    `logprob_change` holds all other text fixed, so it shows direct use only.
    """
    edits = [edit for edit in edits if edit.later]
    scores = engine.score([_later_steps(e, changed) for e in edits for changed in (False, True)])
    rows = []
    for index, edit in enumerate(edits):
        for place, later in enumerate(edit.later):
            change = scores[2 * index + 1][place] - scores[2 * index][place] if scores else math.nan
            rows.append(
                _effect(edit, later) | {"logprob_change": None if math.isnan(change) else change}
            )
    return rows


def _later_steps(edit: Edit, changed: bool) -> Scoring:
    attempt, step = edit.subject.attempt, edit.step
    text = attempt.trace.text[: edit.later[-1].end]
    if changed:
        # The new value is as long as the old, so every span stays where it was.
        text = text[: step.value_start] + edit.written + text[step.value_end :]
    return Scoring(attempt.prompt, text, tuple((later.start, later.end) for later in edit.later))


def _effect(edit: Edit, later: WrittenStep) -> Row:
    attempt, step = edit.subject.attempt, edit.step.number
    row: Row = {"problem_id": attempt.id, "step": step, "later_step": later.number}
    if (call := attempt.problem.call) is None:
        return row
    row["operand"] = step in call.procedure.instructions[later.number - 1].operand_steps
    row["descendant"] = later.number in call.procedure.descendants(step)
    value = edit.values_after.get(later.number)
    if value is not None and later.value is not None:
        row["changed"] = not edit.same(value, later.value)
    if edit.executed:
        before, after = (values[later.number + 2] for values in edit.executed)
        row["predicted_change"] = not edit.same(before, after)
        row["follows_executor"] = None if value is None else edit.same(value, after)
    return row
