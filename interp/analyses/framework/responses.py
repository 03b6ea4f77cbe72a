"""The tables `problems` and `steps`, which every run has: each response and how it was read."""

from collections.abc import Sequence

import pyarrow as pa

from interp.analyses.framework.work import (
    BOOL,
    FLOAT,
    INT,
    TEXT,
    Cost,
    Output,
    Settings,
    Work,
    columns,
)
from interp.errors import InterpError
from interp.families.scoring.rows import problem_row, step_rows, truth_row
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.tables import Row

_INTS, _TEXTS = pa.list_(INT), pa.list_(TEXT)

PROBLEMS = columns(
    source_id=TEXT,
    sample=INT,
    split=TEXT,
    task=TEXT,
    family=TEXT,
    inputs=_TEXTS,
    question=TEXT,
    algorithm=TEXT,
    x=TEXT,
    y=TEXT,
    num_steps=INT,
    look_back=INT,
    operation=TEXT,
    range=TEXT,
    number_type=TEXT,
    finite=BOOL,
    expected=TEXT,
    prompt=TEXT,
    example_steps=_INTS,
    response=TEXT,
    response_ids=_INTS,
    finish_reason=TEXT,
    error=TEXT,
    first_answer=TEXT,
    answer_start=INT,
    answer_end=INT,
    answer_rule=TEXT,
    correct=BOOL,
    correct_any=BOOL,
    paper_correct=BOOL,
    answered=BOOL,
    self_corrected=BOOL,
    premature=BOOL,
    answer_position=INT,
    copies_last=BOOL,
    steps_executed=INT,
    execution=TEXT,
    under_cause=TEXT,
    paper_count=INT,
    paper_execution=TEXT,
    first_error=TEXT,
    first_error_step=INT,
    first_operand_error=TEXT,
    stopped_at_example=BOOL,
)
STEPS = columns(
    step=INT,
    name=TEXT,
    live=BOOL,
    operands=_INTS,
    used=_INTS,
    used_unclear=_INTS,
    ambiguous=BOOL,
    operand_values=_TEXTS,
    operand_error=TEXT,
    expected=TEXT,
    written=TEXT,
    start=INT,
    end=INT,
    value_start=INT,
    value_end=INT,
    correct=BOOL,
    consistent=BOOL,
    error_kind=TEXT,
    # Prefills fill these in. Every run has the columns.
    necessary=BOOL,
    sufficient=BOOL,
    delete_score=FLOAT,
    edit_changed=BOOL,
    edit_score=FLOAT,
)
RERUNS = columns(
    analysis=TEXT,
    condition=TEXT,
    setting=TEXT,
    response=TEXT,
    finish_reason=TEXT,
    correct=BOOL,
    execution=TEXT,
    under_cause=TEXT,
    steps_executed=INT,
    wrong_operands=INT,
)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    read = [read_response(trace, settings) for trace in traces]
    yield "problems", [row for row, _ in read]
    yield "steps", [step for _, steps in read for step in steps]


def read_response(trace: Trace, settings: Settings) -> tuple[Row, list[Row]]:
    """A response that failed or cannot be read keeps its row, with the reason."""
    problem = trace.problem
    given = trace.text == problem.response and trace.finish_reason == "stop"
    row = truth_row(problem) | {
        "problem_id": problem.id,
        "prompt": str(trace.prompt),
        "example_steps": problem.example_steps,
        "response": None if trace.error else trace.text,
        "response_ids": trace.response_ids,
        "finish_reason": "given" if given else trace.finish_reason,
        "error": trace.error,
    }
    if trace.error:
        return row, []
    try:
        read = problem_row(problem, trace.reading, **settings.tolerances)
        steps = [{"problem_id": problem.id, **step} for step in step_rows(problem, trace.reading)]
    except InterpError as error:
        return row | {"error": str(error)}, []
    return row | read, steps


def rerun_rows(
    traces: Sequence[Trace], settings: Settings, analysis: str, condition: str, setting: str
) -> list[Row]:
    """Rows of `reruns`: other responses to the same problems, written under an intervention."""
    labels = {"analysis": analysis, "condition": condition, "setting": setting}
    rows = []
    for trace in traces:
        row, steps = read_response(trace, settings)
        wrong = sum(step["error_kind"] == "wrong_operand" for step in steps) if steps else None
        rows.append({name: row.get(name) for name in RERUNS.names} | labels)
        rows[-1]["wrong_operands"] = wrong
    return rows


RESPONSES = Work(
    "responses",
    measure,
    {"problems": PROBLEMS, "steps": STEPS},
    lambda size: Cost(size.whole, 2 * size.response + 40 * size.steps),
)
