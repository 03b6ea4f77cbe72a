"""The tables `problems` and `steps`, which every run has: each response and how it was read."""

import json
from collections.abc import Sequence

from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.records import problem_record
from interp.families.registry import BUILT_IN
from interp.families.scoring.rows import problem_row, step_rows, truth_row
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.tables import Row, columns

PROBLEMS = columns(
    source_id=str,
    sample=int,
    split=str,
    task=str,
    family=str,
    inputs=[str],
    question=str,
    algorithm=str,
    x=str,
    y=str,
    num_steps=int,
    look_back=int,
    operation=str,
    range=str,
    number_type=str,
    finite=bool,
    expected=str,
    prompt=str,
    example_steps=[int],
    response=str,
    response_ids=[int],
    finish_reason=str,
    error=str,
    first_answer=str,
    answer_start=int,
    answer_end=int,
    answer_rule=str,
    correct=bool,
    correct_any=bool,
    paper_correct=bool,
    answered=bool,
    self_corrected=bool,
    premature=bool,
    answer_position=int,
    copies_last=bool,
    steps_executed=int,
    execution=str,
    under_cause=str,
    paper_count=int,
    paper_execution=str,
    first_error=str,
    first_error_step=int,
    first_operand_error=str,
    stopped_at_example=bool,
    definition=str,
)
STEPS = columns(
    step=int,
    name=str,
    operator=str,
    live=bool,
    operands=[int],
    used=[int],
    used_unclear=[int],
    ambiguous=bool,
    operand_values=[str],
    operand_error=str,
    expected=str,
    written=str,
    start=int,
    end=int,
    value_start=int,
    value_end=int,
    correct=bool,
    consistent=bool,
    error_kind=str,
    # Prefills fill these in. Every run has the columns.
    necessary=bool,
    sufficient=bool,
    delete_score=float,
    edit_changed=bool,
    edit_score=float,
)
RERUNS = columns(
    analysis=str,
    condition=str,
    setting=str,
    response=str,
    finish_reason=str,
    correct=bool,
    execution=str,
    under_cause=str,
    steps_executed=int,
    wrong_operands=int,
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
        "definition": _definition(problem),
    }
    if trace.error:
        return row, []
    try:
        read = problem_row(problem, trace.reading, **settings.tolerances)
        steps = [{"problem_id": problem.id, **step} for step in step_rows(problem, trace.reading)]
    except InterpError as error:
        return row | {"error": str(error)}, []
    return row | read, steps


def _definition(problem: Problem) -> str:
    """As JSON, what it takes beside the other columns to make the problem again."""
    family, kept = problem.family, ["given_messages"]
    settings = family.settings if family else {}
    fields: Row = {"prompter": vars(problem.prompter), "settings": settings}
    if not (family and family.name in BUILT_IN and family.can("parse")):
        kept += ["answer", "answer_type", "labels", "returns", "inputs", "data"]
        fields["steps"] = problem_record(problem)["steps"] if family else None
    # A user's family may keep any object, which is then left out.
    fields |= {name: getattr(problem, name) for name in kept}
    return json.dumps(fields, default=lambda _: None, skipkeys=True)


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
    writes=True,
)
