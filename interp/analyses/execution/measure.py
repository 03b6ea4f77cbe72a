"""Getting the model's response to each problem, and reading how far it followed the procedure."""

from collections.abc import Sequence
from dataclasses import replace

from interp.analyses.measurement import Attempt, Output, Row, Settings
from interp.errors import InterpError
from interp.families.rows import problem_row, step_rows, truth_row
from interp.model.base import Completion, Engine


def respond(
    engine: Engine, attempts: Sequence[Attempt], samples: Sequence[int], settings: Settings
) -> list[Completion]:
    """Sample 0 is greedy. A response that came with the problem is taken as it is."""
    requests = [
        attempt.request(
            temperature=settings.temperature if sample else 0.0,
            seed=settings.rng(attempt.id, "response").getrandbits(31),
        )
        for attempt, sample in zip(attempts, samples, strict=True)
        if attempt.problem.response is None
    ]
    generated = iter(engine.generate(requests))
    return [
        next(generated)
        if problem.response is None
        else Completion(problem.response, "length" if problem.cut_off else "stop")
        for problem in (attempt.problem for attempt in attempts)
    ]


def read_response(
    attempt: Attempt, completion: Completion, settings: Settings
) -> tuple[Attempt | None, Row, list[Row]]:
    """The attempt with its trace, its `problems` row and its `steps` rows.

    A response that failed or cannot be read keeps its row, with the reason, and has no attempt.
    """
    problem = attempt.problem
    given = problem.response is not None and completion.finish_reason == "stop"
    row = truth_row(problem) | {
        "problem_id": attempt.id,
        "prompt": attempt.prompt.text,
        "example_steps": list(settings.prompter.example_steps) if problem.call else None,
        "response": None if completion.error else completion.text,
        "response_ids": completion.ids,
        "finish_reason": "given" if given else completion.finish_reason,
        "error": completion.error,
    }
    if completion.error:
        return None, row, []
    try:
        trace = attempt.read(completion)
        row |= problem_row(problem, trace, **settings.tolerances)
        steps = [{"problem_id": attempt.id, **step} for step in step_rows(problem, trace)]
    except InterpError as error:
        return None, row | {"error": str(error)}, []
    return replace(attempt, trace=trace, ids=completion.ids), row, steps


def rerun_rows(
    attempts: Sequence[Attempt],
    completions: Sequence[Completion],
    settings: Settings,
    analysis: str,
    condition: str,
    setting: str,
) -> Output:
    """The `reruns` table: other responses to the same problems, written under an intervention."""
    kept = "problem_id response finish_reason correct execution under_cause steps_executed"
    labels = {"analysis": analysis, "condition": condition, "setting": setting}
    rows = []
    for attempt, completion in zip(attempts, completions, strict=True):
        _, row, steps = read_response(attempt, completion, settings)
        wrong = sum(step["error_kind"] == "wrong_operand" for step in steps) if steps else None
        rows.append(
            {name: row.get(name) for name in kept.split()} | labels | {"wrong_operands": wrong}
        )
    yield "reruns", rows
