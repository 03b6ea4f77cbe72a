"""The same problems answered without a trace, which shows what the trace gains."""

from collections.abc import Sequence

from interp.analyses.measurement import Attempt, Output, Settings
from interp.families.rows import problem_row
from interp.model.base import Engine


def measure(engine: Engine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    asked = [attempt.answer_only(engine, settings) for attempt in attempts]
    requests = [attempt.request(stop=("</answer>",), draft=None) for attempt in asked]
    rows = []
    for attempt, completion in zip(asked, engine.generate(requests), strict=True):
        rows.append(
            {
                "problem_id": attempt.id,
                "prompt": attempt.prompt.text,
                "finish_reason": completion.finish_reason,
                "error": completion.error,
            }
        )
        if not completion.error:
            read = problem_row(attempt.problem, attempt.read(completion), **settings.tolerances)
            rows[-1] |= {
                "response": completion.text,
                "answer": read["first_answer"],
                "correct": read["correct"],
            }
    yield "direct", rows
