"""What changing one written value did to the rest, held against what the executor predicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from interp.analyses.behavior.necessity.prefills import Subject
from interp.errors import InterpError
from interp.families.problem import Execution
from interp.model.model import Model
from interp.model.places import at
from interp.reading.answers import matches, same_answer
from interp.reading.asked import Asked
from interp.reading.response import Reading, WrittenStep
from interp.reading.values import Value, to_text
from interp.stats.tables import Row, columns

EFFECTS = columns(
    step=int,
    later_step=int,
    operand=bool,
    descendant=bool,
    changed=bool,
    predicted_change=bool,
    follows_executor=bool,
    logprob_change=float,
)


@dataclass(frozen=True)
class Edit:
    """`step`'s value was replaced by the text `written`, and the response became `after`."""

    subject: Subject
    step: WrittenStep
    written: str
    after: Reading

    @cached_property
    def values_after(self) -> dict[int, Value | None]:
        return {step.number: step.value for step in self.after.steps}

    @cached_property
    def executed(self) -> tuple[Execution, Execution] | None:
        """What the executor makes of the model's own values so far: without the edit, and with."""
        problem, value = self.subject.trace.problem, self.values_after.get(self.step.number)
        if not problem.executable or value is None:
            return None
        steps = [s for s in self.subject.editor.steps if s.start <= self.step.start]
        given = {step.number: step.value for step in steps if step.value is not None}
        try:
            return problem.execute(given), problem.execute(given | {self.step.number: value})
        except InterpError:
            return None

    @property
    def later(self) -> list[WrittenStep]:
        return [s for s in self.subject.trace.steps if s.start > self.step.start]

    def same(self, a: Value, b: Value) -> bool:
        if isinstance(a, str) or isinstance(b, str):
            return same_answer(a, b)
        return matches(Asked(procedure=True), a, b, **self.subject.settings.tolerances)


def answer_columns(edit: Edit) -> Row:
    """The `interventions` columns that only an edit has."""
    row: Row = {"edited_value": to_text(edit.values_after.get(edit.step.number, edit.written))}
    before, after = (run.answer for run in edit.executed) if edit.executed else (None, None)
    if before is None or after is None:
        return row
    asked, tolerances = edit.subject.trace.problem.asked, edit.subject.settings.tolerances
    row["predicted"] = to_text(after)
    row["predicted_change"] = not matches(asked, before, after, **tolerances)
    if given := edit.after.answer:
        row["follows_executor"] = matches(asked, given.value, after, **tolerances)
    return row


def effect_rows(model: Model, edits: Sequence[Edit]) -> list[Row]:
    """One row per edit and later step.

    `changed` comes from the model's own continuation, so it reaches every descendant.
    `logprob_change` holds all other text fixed, so it shows direct use only.
    """
    edits = [edit for edit in edits if edit.later]
    rows = []
    for edit, changes in zip(edits, _logprob_changes(model, edits), strict=True):
        for later, change in zip(edit.later, changes, strict=True):
            rows.append(_effect(edit, later))
            rows[-1]["logprob_change"] = None if math.isnan(change) else change
    return rows


def with_fixed_edit(
    text: str, step: WrittenStep, value: str, steps: Sequence[WrittenStep]
) -> tuple[str, list[tuple[int, int]]]:
    """The text with one step's value replaced, and where the later of the `steps` now lie."""
    edited = text[: step.value_start] + value + text[step.value_end :]
    shift = len(edited) - len(text)
    return edited, [(s.start + shift, s.end + shift) for s in steps if s.start > step.start]


def _logprob_changes(model: Model, edits: Sequence[Edit]) -> list[list[float]]:
    if model.served or not edits:
        return [[math.nan] * len(edit.later) for edit in edits]
    traces, places = [], []
    for edit in edits:
        trace, step = edit.subject.trace, edit.step
        text = trace.text[: edit.later[-1].end]
        for value in (text[step.value_start : step.value_end], edit.written):
            version, later = with_fixed_edit(text, step, value, trace.steps)
            traces.append(model.trace(trace, version))
            places.append(at(span=later))
    scores = model.score(traces, places)
    pairs = zip(scores[::2], scores[1::2], strict=True)
    return [[new - old for old, new in zip(*pair, strict=True)] for pair in pairs]


def _effect(edit: Edit, later: WrittenStep) -> Row:
    problem, step = edit.subject.trace.problem, edit.step.number
    row: Row = {"problem_id": problem.id, "step": step, "later_step": later.number}
    if not problem.steps:
        return row
    row["operand"] = step in problem.operands(later.number)
    row["descendant"] = later.number in problem.descendants(step)
    value = edit.values_after.get(later.number)
    if value is not None and later.value is not None:
        row["changed"] = not edit.same(value, later.value)
    if edit.executed:
        # A step has no value where a branch no longer leads to it.
        before, after = (run.values.get(later.number) for run in edit.executed)
        if before is not None:
            row["predicted_change"] = after is None or not edit.same(before, after)
        if value is not None:
            row["follows_executor"] = after is not None and edit.same(value, after)
    return row
