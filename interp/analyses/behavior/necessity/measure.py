"""Running prefills, and comparing each outcome with the model's original answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from interp.analyses.behavior.necessity import edits, prefills
from interp.analyses.behavior.necessity.prefills import Prefill, Subject
from interp.analyses.framework.work import Cost, Output, Settings, Size, Work
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.answers import matches
from interp.reading.editing import Editor
from interp.reading.finding import cued_answer
from interp.reading.numbers import find_numbers
from interp.reading.response import Answer
from interp.reading.values import Value, to_text
from interp.stats.tables import Row, columns

Kind = Callable[[Subject], Iterator[Prefill]]

_INTERVENTIONS = columns(
    step=int,
    kind=str,
    draw=int,
    prefill=str,
    continuation=str,
    finish_reason=str,
    error=str,
    mode=str,
    answer=str,
    changed=bool,
    copied=bool,
    logprob_change=float,
    edited_value=str,
    predicted=str,
    predicted_change=bool,
    follows_executor=bool,
)
# The columns of `steps` that a kind fills: whether the answer changed, and its graded score.
_STEP_COLUMNS = {
    "delete": ("necessary", "delete_score"),
    "only": ("sufficient",),
    "edit": ("edit_changed", "edit_score"),
}
# Room for a cued answer beyond the original's length, and the tokens of a cue with its answer.
_ANSWER_SLACK, _CUE_TOKENS = 16, 8


@dataclass(frozen=True)
class _Trial:
    """A prefill, and what the model wrote `after` it."""

    subject: Subject
    prefill: Prefill
    after: Trace

    @cached_property
    def answer(self) -> Answer | None:
        if self.after.error:
            return None
        if not self.prefill.cued:
            return self.after.reading.answer
        cue = self.after.prefill[len(self.prefill.text) - len(self.subject.editor.frame[0]) :]
        return cued_answer(self.after.problem.asked, cue, self.after.continuation)


def measure(kind: Kind, model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    """One kind's rows of `interventions` and `edit_effects`, and each step's outcomes."""
    subjects = [
        Subject(trace, editor, model, settings)
        for trace in traces
        if (editor := Editor.of(trace.reading)) and editor.steps
    ]
    name = kind.__name__
    for batch in _batches(model, ((s, prefill) for s in subjects for prefill in kind(s))):
        options = [_options(name, *pair) for pair in batch]
        written = model.generate(
            [subject.trace for subject, _ in batch],
            **{key: [chosen[key] for chosen in options] for key in options[0]},
        )
        trials = [_Trial(*pair, after) for pair, after in zip(batch, written, strict=True)]
        rows, edited = [], []
        for trial, change in zip(trials, _logprob_changes(model, trials), strict=True):
            rows.append(_row(trial) | {"kind": name, "logprob_change": change})
            if trial.prefill.edit and not trial.after.error:
                edited.append(edits.Edit(trial.subject, *trial.prefill.edit, trial.after.reading))
                rows[-1] |= edits.answer_columns(edited[-1])
        yield "interventions", rows
        if name in _STEP_COLUMNS:
            yield "steps", list(map(_step_outcome, rows))
        if edited:
            yield "edit_effects", edits.effect_rows(model, edited)


def _batches(
    model: Model, pairs: Iterator[tuple[Subject, Prefill]]
) -> Iterator[list[tuple[Subject, Prefill]]]:
    """As many prefills as stay cached between generating and scoring."""
    batch: list[tuple[Subject, Prefill]] = []
    tokens = 0
    for subject, prefill in pairs:
        size = len(subject.trace.response_ids or subject.trace.text)
        if batch and tokens + size > model.cache_tokens:
            yield batch
            batch, tokens = [], 0
        batch.append((subject, prefill))
        tokens += size
    if batch:
        yield batch


def _options(kind: str, subject: Subject, prefill: Prefill) -> Row:
    """The arguments of `generate` for one prefill."""
    trace, editor, model = subject.trace, subject.editor, subject.model
    closer = editor.frame[1]
    tagged = ("</answer>",) if "</answer>" in closer else ()
    options: Row = {"prefill": prefill.text, "stop": trace.problem.stop + tagged}
    options |= {"max_tokens": None, "temperature": 0.0, "seed": 0, "draft": True}
    if prefill.sampled:
        seed = subject.rng(kind, prefill.step, prefill.draw).getrandbits(31)
        return options | {"temperature": subject.settings.temperature, "seed": seed}
    if not prefill.cued:
        return options
    # The cue must not end inside a token: ">-" and " B" are single ones.
    whole = prefill.text + editor.written_answer + closer
    cut = model.trace(trace, whole).token_start(len(prefill.text))
    options |= {"prefill": whole[:cut], "stop": tagged, "draft": whole}
    if model.prefill_mode == "message":
        return options
    budget = model.count_tokens(whole[cut:]) + _ANSWER_SLACK
    return options | {"max_tokens": budget, "stop": tagged or ("\n\n",)}


def _logprob_changes(model: Model, trials: Sequence[_Trial]) -> list[float | None]:
    """The original answer in the place of the new one, less the same without the intervention."""
    leads = [() if model.served else _leads(trial) for trial in trials]
    traces, places = [], []
    for trial, pair in zip(trials, leads, strict=True):
        for text, span in map(trial.subject.answered, pair):
            traces.append(model.trace(trial.subject.trace, text))
            places.append(at(span=span))
    scores = (score for (score,) in model.score(traces, places)) if traces else iter(())
    changes = [next(scores) - next(scores) if pair else math.nan for pair in leads]
    return [None if math.isnan(change) else change for change in changes]


def _leads(trial: _Trial) -> tuple[str, ...]:
    """The text before the answer, with the intervention and without it."""
    editor, prefill, answer = trial.subject.editor, trial.prefill, trial.answer
    if prefill.cued:
        return prefill.text, editor.cue(trial.subject.whole)
    if prefill.sampled or not answer:
        return ()
    text = trial.after.text
    same_frame = text[answer.frame_start : answer.start] == editor.frame[0]
    lead = text[: answer.start] if same_frame else editor.cue(text[: answer.frame_start])
    # Unlike a cue, a continuation has whatever the model writes between its steps and answer.
    return lead, trial.subject.trace.text[: editor.answer.start]


def _row(trial: _Trial) -> Row:
    subject, after, answer = trial.subject, trial.after, trial.answer
    asked, tolerances = after.problem.asked, subject.settings.tolerances
    changed = copied = None
    if answer:
        changed = not matches(asked, answer.value, subject.editor.answer.value, **tolerances)
        if trial.prefill.cued and (last := _last_value(trial, answer.value)) is not None:
            copied = matches(asked, answer.value, last, **tolerances)
    return {
        "problem_id": after.problem.id,
        "step": trial.prefill.step,
        "draw": trial.prefill.draw,
        "prefill": after.prefill,
        "continuation": None if after.error else after.continuation,
        "finish_reason": after.finish_reason,
        "error": after.error,
        "mode": subject.model.prefill_mode,
        "answer": to_text(answer.value) if answer else None,
        "changed": changed,
        "copied": copied,
    }


def _last_value(trial: _Trial, answer: Value) -> Value | None:
    """What a model that copies would answer: the prefill's last number, or last step's word."""
    prefill, problem = trial.after.prefill, trial.after.problem
    if trial.prefill.note is not None and isinstance(answer, str):
        return trial.prefill.note
    if not isinstance(answer, str):
        numbers = find_numbers(prefill, max(0, len(prefill) - 2000))
        return numbers[-1].value if numbers else None
    steps = problem.read(prefill).steps if problem.steps and not problem.labels else ()
    return steps[-1].value if steps else None


def _step_outcome(row: Row) -> Row:
    changed, change = row["changed"], row["logprob_change"]
    if row["kind"] == "only" and changed is not None:
        changed = not changed
    values = changed, None if change is None else -change
    outcome = dict(zip(_STEP_COLUMNS[row["kind"]], values, strict=False))
    return {"problem_id": row["problem_id"], "step": row["step"], **outcome}


def _work(kind: Kind, new_tokens: Callable[[Size], tuple[float, float]]) -> Work:
    """`new_tokens` gives the number of prefills, and how many tokens of each are not cached."""

    def cost(size: Size) -> Cost:
        count, tokens = new_tokens(size)
        return Cost(count * (tokens + _CUE_TOKENS), count * 80)

    name = kind.__name__
    effects = {"edit_effects": edits.EFFECTS} if kind is prefills.edit else {}
    return Work(
        name,
        partial(measure, kind),
        {"interventions": _INTERVENTIONS, **effects},
        cost,
        group="prefills",
        marks={"kind": [name]},
        fills=_STEP_COLUMNS.get(name, ()),
    )


def _rest(size: Size) -> float:
    """The tokens that follow a step, on average."""
    return (size.response - size.step) / 2


IDENTITY = _work(prefills.identity, lambda size: (1, 0))
DELETE = _work(prefills.delete, lambda size: (size.tested, _rest(size)))
ONLY = _work(prefills.only, lambda size: (size.tested, size.step))
SHUFFLE = _work(prefills.shuffle, lambda size: (prefills.SHUFFLES, size.response))
EDIT = _work(prefills.edit, lambda size: (size.tested, 2 * _rest(size)))
TRUNCATE = _work(prefills.truncate, lambda size: (size.tested, 0))
FILLER = _work(prefills.filler, lambda size: (size.tested, size.step))
TRAILING = _work(prefills.trailing, lambda size: (1, 16))
RESAMPLE = _work(
    prefills.resample,
    lambda size: (
        min(2 * size.tested, size.steps) * size.settings.resamples,
        _rest(size) + size.step,
    ),
)
