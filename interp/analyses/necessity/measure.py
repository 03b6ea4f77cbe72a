"""Running prefills, and comparing each outcome with the model's original answer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from interp.analyses.measurement import Attempt, Output, Row, Settings
from interp.analyses.necessity import edits
from interp.analyses.necessity.prefills import KINDS, Prefill, Subject
from interp.families.reading import read_cued_answer
from interp.model.base import Completion, Engine, Request, Scoring
from interp.text.answers import matches
from interp.text.editing import Editor
from interp.text.numbers import find_numbers
from interp.text.reading import Answer
from interp.text.values import to_text

# Room for a cued answer beyond the original's length, in tokens.
_ANSWER_SLACK = 16


@dataclass(frozen=True)
class _Trial:
    subject: Subject
    kind: str
    prefill: Prefill


def measure(engine: Engine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    """The `interventions` and `edit_effects` tables, and each step's outcomes."""
    subjects = [
        Subject(attempt, editor, engine, settings)
        for attempt in attempts
        if (editor := Editor.of(attempt.trace)) and editor.steps
    ]
    # `identity` is the noise floor of every other kind, so it always runs.
    kinds = dict.fromkeys(["identity", *settings.prefills])
    trials = (_Trial(s, kind, p) for s in subjects for kind in kinds for p in KINDS[kind](s))
    for batch in _batches(engine, trials):
        requests = [_request(trial) for trial in batch]
        completions = engine.generate(requests)
        outcomes = list(zip(batch, requests, completions, strict=True))
        answers = [_answer(*outcome) for outcome in outcomes]
        scorings = [_scorings(*o, answer) for o, answer in zip(outcomes, answers, strict=True)]
        scores = iter(engine.score([scoring for pair in scorings for scoring in pair]) or ())

        rows, edited = [], []
        for outcome, answer, pair in zip(outcomes, answers, scorings, strict=True):
            trial, request, completion = outcome
            attempt = trial.subject.attempt
            logprobs = [next(scores, [math.nan])[0] for _ in pair]
            change = logprobs[0] - logprobs[1] if pair else math.nan
            row = _row(*outcome, answer) | {
                "logprob_change": None if math.isnan(change) else change
            }
            if trial.prefill.edit and completion.finish_reason != "error":
                after = attempt.read(completion, request.prefill)
                edited.append(edits.Edit(trial.subject, *trial.prefill.edit, after))
                row |= edits.answer_columns(edited[-1], row["changed"] is not None)
            rows.append(row)
        yield "interventions", rows
        yield "steps", list(filter(None, map(_step_outcome, rows)))
        yield "edit_effects", edits.effect_rows(engine, edited)


def _batches(engine: Engine, trials: Iterator[_Trial]) -> Iterator[list[_Trial]]:
    """As many trials as stay cached between generating and scoring."""
    batch: list[_Trial] = []
    tokens = 0
    for trial in trials:
        attempt = trial.subject.attempt
        size = len(attempt.ids or attempt.trace.text)
        if batch and tokens + size > engine.capacity:
            yield batch
            batch, tokens = [], 0
        batch.append(trial)
        tokens += size
    if batch:
        yield batch


def _request(trial: _Trial) -> Request:
    subject, prefill = trial.subject, trial.prefill
    attempt, editor, engine = subject.attempt, subject.editor, subject.engine
    closer = editor.frame[1]
    tagged = ("</answer>",) if "</answer>" in closer else ()
    request = attempt.request(prefill.text)
    if not prefill.cued:
        request = replace(request, stop=request.stop + tagged)
        if not prefill.sampled:
            return request
        seed = subject.settings.rng(attempt.id, trial.kind, prefill.step, prefill.draw).getrandbits(
            31
        )
        return replace(request, temperature=subject.settings.temperature, seed=seed)
    # The cue must not end inside a token: ">-" and " B" are single ones.
    whole = prefill.text + editor.written_answer + closer
    cut = engine.token_start(attempt.prompt, whole, len(prefill.text))
    expected = whole[cut:]

    def draft(so_far: str) -> str:
        return expected.removeprefix(so_far) if expected.startswith(so_far) else ""

    if engine.prefill_mode == "message":
        return replace(request, prefill=whole[:cut], stop=tagged)
    budget = engine.token_count(expected) + _ANSWER_SLACK
    return Request(attempt.prompt, whole[:cut], budget, tagged or ("\n\n",), draft=draft)


def _answer(trial: _Trial, request: Request, completion: Completion) -> Answer | None:
    attempt = trial.subject.attempt
    if completion.finish_reason == "error":
        return None
    if not trial.prefill.cued:
        return attempt.read(completion, request.prefill).answer
    cue_start = len(trial.prefill.text) - len(trial.subject.editor.frame[0])
    return read_cued_answer(attempt.problem, request.prefill[cue_start:], completion.text)


def _scorings(
    trial: _Trial, request: Request, completion: Completion, answer: Answer | None
) -> list[Scoring]:
    """The original answer in the place of the new one, and then without the intervention.

    The span runs one character on, so that 12 gets no credit from a model that is writing 123.
    """
    editor, prefill = trial.subject.editor, trial.prefill
    if prefill.sampled or not (prefill.cued or answer):
        return []
    lead, untouched = prefill.text, editor.cue(trial.subject.whole)
    if answer and not prefill.cued:
        text = request.prefill + completion.text
        same_frame = text[answer.frame_start : answer.start] == editor.frame[0]
        lead = text[: answer.start] if same_frame else editor.cue(text[: answer.frame_start])
        # Unlike a cue, a continuation has whatever the model writes between its steps and answer.
        untouched = trial.subject.attempt.trace.text[: editor.answer.start]
    ending, size = editor.written_answer + (editor.frame[1] or "\n"), len(editor.written_answer) + 1
    return [
        Scoring(request.prompt, start + ending, ((len(start), len(start) + size),))
        for start in (lead, untouched)
    ]


def _row(trial: _Trial, request: Request, completion: Completion, answer: Answer | None) -> Row:
    subject = trial.subject
    asked, tolerances = subject.attempt.problem.asked, subject.settings.tolerances
    changed = copied = None
    if answer:
        changed = not matches(asked, answer.value, subject.editor.answer.value, **tolerances)
        if trial.prefill.cued and not isinstance(answer.value, str):
            numbers = find_numbers(request.prefill, max(0, len(request.prefill) - 2000))
            copied = (
                matches(asked, answer.value, numbers[-1].value, **tolerances) if numbers else None
            )
    elif completion.finish_reason == "stop":
        changed = True
    return {
        "problem_id": subject.attempt.id,
        "step": trial.prefill.step,
        "kind": trial.kind,
        "draw": trial.prefill.draw,
        "prefill": request.prefill,
        "continuation": None if completion.error else completion.text,
        "finish_reason": completion.finish_reason,
        "error": completion.error,
        "mode": subject.engine.prefill_mode,
        "answer": to_text(answer.value) if answer else None,
        "changed": changed,
        "copied": copied,
    }


def _step_outcome(row: Row) -> Row | None:
    """What one intervention adds to its step's row of `steps`."""
    changed, change = row["changed"], row["logprob_change"]
    score = None if change is None else -change
    columns = {
        "delete": {"necessary": changed, "delete_score": score},
        "only": {"sufficient": None if changed is None else not changed},
        "edit": {"edit_changed": changed, "edit_score": score},
    }.get(row["kind"])
    return {"problem_id": row["problem_id"], "step": row["step"], **columns} if columns else None
