"""The same problems answered without a trace, which shows what the trace gains."""

from collections.abc import Sequence

from interp.analyses.framework.work import BOOL, TEXT, Cost, Output, Settings, Work, columns
from interp.analyses.signals.layout import answer_only
from interp.families.rows import problem_row
from interp.model.model import Model
from interp.model.trace import Trace

_TABLE = columns(
    prompt=TEXT, response=TEXT, finish_reason=TEXT, error=TEXT, answer=TEXT, correct=BOOL
)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    rows = []
    for trace in model.generate([answer_only(model, trace) for trace in traces], stop="</answer>"):
        row = {"problem_id": trace.problem.id, "prompt": str(trace.prompt)}
        row |= {"finish_reason": trace.finish_reason, "error": trace.error}
        if not trace.error:
            read = problem_row(trace.problem, trace.reading, **settings.tolerances)
            row |= {
                "response": trace.text,
                "answer": read["first_answer"],
                "correct": read["correct"],
            }
        rows.append(row)
    yield "direct", rows


DIRECT = Work("direct", measure, {"direct": _TABLE}, lambda size: Cost(size.prompt + 8, 100))
