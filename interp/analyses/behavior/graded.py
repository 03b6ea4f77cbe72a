"""Deletions and edits scored with no generation: cheap enough for every step of a long trace.

The model writes nothing here, so an edit cannot travel through the later steps as it does in
`necessity`. All other text stays as it was, and the scores show direct use only.
"""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from interp.analyses.behavior.necessity import prefills
from interp.analyses.behavior.necessity.edits import with_fixed_edit
from interp.analyses.behavior.necessity.figures import FALL
from interp.analyses.behavior.necessity.rates import score
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, Output, Settings, Size, Work
from interp.charts.chart import Chart
from interp.charts.frames import POSITION, means, with_position
from interp.charts.plots import lines
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.editing import Editor
from interp.stats.intervals import NATS
from interp.stats.rates import Measure, Rates, observes
from interp.stats.responses import STEP, placed_steps, require
from interp.stats.tables import Row, Tables, columns

_SCORES = ("graded_delete", "fixed_edit_answer", "fixed_edit_steps")
_TABLE = columns(step=int, edited_text=str, **dict.fromkeys(_SCORES, float))


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for trace in traces:
        if (editor := Editor.of(trace.reading)) and editor.steps:
            yield "graded", _rows(prefills.Subject(trace, editor, model, settings))


def _rows(subject: prefills.Subject) -> list[Row]:
    """The deletions and the edited values are those that `necessity` draws."""
    editor, trace = subject.editor, subject.trace
    deletions = list(prefills.delete(subject))
    edits = [prefill.edit for prefill in prefills.edit(subject) if prefill.edit]
    versions = [(editor.cue(subject.whole), [(step.start, step.end) for step in editor.steps])]
    versions += [(prefill.text, []) for prefill in deletions]
    for step, value in edits:
        text, later = with_fixed_edit(subject.whole, step, value, editor.steps)
        versions.append((editor.cue(text), later))
    traces, places = [], []
    for lead, steps in versions:
        text, answer = subject.answered(lead)
        traces.append(subject.model.trace(trace, text))
        places.append(at(span=[*steps, answer]))
    original, *changed = subject.model.score(traces, places)

    def fall(before: Sequence[float], after: Sequence[float]) -> float | None:
        difference = sum(before) - sum(after)
        return difference if after and not math.isnan(difference) else None

    rows: dict[int | None, Row] = {}
    for prefill, scores in zip(deletions, changed, strict=False):
        rows[prefill.step] = {"graded_delete": fall(original[-1:], scores)}
    for (step, value), scores in zip(edits, changed[len(deletions) :], strict=True):
        rows[step.number] |= {
            "edited_text": value,
            "fixed_edit_answer": fall(original[-1:], scores[-1:]),
            "fixed_edit_steps": fall(original[-len(scores) : -1], scores[:-1]),
        }
    return [{"problem_id": trace.problem.id, "step": step, **row} for step, row in rows.items()]


def _cost(size: Size) -> Cost:
    # Half of the response follows a step on average, once for the deletion and once for the edit.
    return Cost(size.tested * (size.response + 16), 40 * size.tested)


@observes(
    graded_delete=score("Deletion with no generation", "without the step", "deleted steps"),
    fixed_edit_answer=score(
        "Edit with the rest fixed",
        "when the step's value is edited and the later steps stay as they were",
        "edited steps",
    ),
    fixed_edit_steps=Measure(
        "Edit with the rest fixed, later steps",
        NATS,
        "How far the log-probability of the later steps' original text falls after the edit.",
        "edited steps before the last",
    ),
)
def _scores(tables: Tables) -> pd.DataFrame:
    require(tables, "graded")
    rows = tables.read("graded", [*STEP, *_SCORES])
    return rows.astype({"step": int}).merge(placed_steps(tables), on=STEP)


def _by_position(tables: Tables) -> pd.DataFrame:
    titles = {measure.title: name for name, measure in _scores.measures.items()}
    return means(with_position(_scores.read(tables), tables), titles, ["position"])


def claims(tables: Tables) -> Iterator[Claim]:
    statement = "the mean fall in the answer's log-probability without a step"
    if fall := Rates(tables).get("graded_delete"):
        yield Claim("graded_delete", statement, fall, unit=NATS, cases="deleted steps")


_CHART = Chart(
    "graded_by_position",
    "Deletions and edits with no generation",
    "How far the original answer, or the later steps' text, becomes less likely when one step is "
    "deleted or its value edited. All other text stays as it was, so this shows direct use only.",
    ("graded", "steps"),
    _by_position,
    lambda numbers: lines(numbers, "position", POSITION, FALL, "measure"),
)

GRADED = Work("graded", measure, {"graded": _TABLE}, _cost)
ANALYSIS = Analysis(
    "graded",
    [GRADED],
    requires=["internals"],
    rates=[_scores],
    claims=claims,
    figures={_CHART.name: _CHART},
)
