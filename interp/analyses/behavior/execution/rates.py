"""Rates of right answers, of executed steps and of each kind of error."""

from functools import partial

import pandas as pd

from interp.stats.intervals import STEP_NUMBER, STEPS
from interp.stats.rates import Measure, observes, share
from interp.stats.responses import equals, placed_steps, responses, under_executed
from interp.stats.tables import Tables

CAUSES = {
    "stopped_early": "by stopping early",
    "skipped": "by skipping steps",
    "no_trace": "by writing no steps",
    "looped": "by looping",
}
ERRORS = {
    "skipped": "a skipped step",
    "ended_early": "ending early",
    "operands_swapped": "swapped operands",
    "wrong_operation": "a wrong operation",
    "wrong_operand": "a wrong operand",
    "arithmetic": "an arithmetic slip",
    "wrong_result": "a wrong result",
}
_OPERAND_ERRORS = {
    "wrong_name": "naming the wrong variable",
    "wrong_value": "fetching the wrong value for the right variable",
}
_ANSWERED = "responses with an answer"
_KNOWN = "responses to procedures, but for those that were cut off with steps still to write"


_known = partial(share, over=_KNOWN)


@observes(
    accuracy=share("Accuracy", "The first answer is right.", headline=True, compared=True),
    correct_any=share("Some answer right", "The first answer or a later one is right."),
    answer_rate=share("Answered", "The response has an answer."),
    self_correction=share("Corrected itself", "The first answer is wrong and a later one right."),
    premature=share("Answered early", "The first answer precedes the last step.", _ANSWERED),
    copies_last=share(
        "Answer is the last value",
        "The answer equals the value of the last step before it.",
        "responses with an answer after a step's value",
    ),
    answer_position=Measure(
        "Steps before the answer", STEPS, "The steps that precede the first answer.", _ANSWERED
    ),
    premature_position=Measure(
        "Steps before an early answer",
        STEPS,
        "The steps that precede an answer that came before the last step.",
        "responses that answered early",
    ),
    paper_accuracy=share(
        "Accuracy, by the paper's rule",
        "The first answer is within 0.001 of the result, however small or large that is.",
        "responses to procedures with a numeric result",
    ),
    rigidity=share(
        "Fewer than two steps",
        "The response has one step or none.",
        "responses, but for those that were cut off before a second step",
    ),
)
def answers(tables: Tables) -> pd.DataFrame:
    flags = {
        "correct": "accuracy",
        "correct_any": "correct_any",
        "answered": "answer_rate",
        "self_corrected": "self_correction",
        "premature": "premature",
        "copies_last": "copies_last",
        "paper_correct": "paper_accuracy",
    }
    rows = responses(tables, *flags, "answer_position", "steps_executed", "finish_reason")
    outcomes = rows[list(flags)].astype("boolean").rename(columns=flags)
    outcomes["answer_position"] = rows["answer_position"]
    early = outcomes["premature"].fillna(False)
    outcomes["premature_position"] = rows["answer_position"].where(early)
    rigid = rows["steps_executed"].astype("Int64") < 2
    outcomes["rigidity"] = rigid.mask(rigid.fillna(False) & rows["finish_reason"].isin(["length"]))
    return outcomes.reset_index()


def _by_count(title: str, definition: str) -> Measure:
    return _known(f"{title}, by the paper's count", definition)


@observes(
    cut_off=share("Cut off", "The token budget ended the response."),
    under=_known("Under-execution", "Some step has no value.", headline=True, compared=True),
    under_at_example=_known(
        "Stopped where an example did",
        "The response stopped early, after as many steps as a worked example has.",
    ),
    under_elsewhere=_known(
        "Other under-execution",
        "Some step has no value, and the response did not stop at a worked example's length.",
    ),
    exact=_known("Exact execution", "Every step has a value, and no other does."),
    over=_known("Over-execution", "Every step has a value, and invented ones do too."),
    any_error=_known("Some error", "Some step is wrong or missing."),
    paper_under=_by_count("Under-execution", "Three or more step labels are missing."),
    paper_exact=_by_count("Exact execution", "The step labels are within two of the length."),
    paper_over=_by_count("Over-execution", "There are three or more step labels too many."),
    **{
        f"under_cause_{cause}": _known(
            f"Under-executed {how}", f"Some step has no value, and that came {how}."
        )
        for cause, how in CAUSES.items()
    },
    **{
        f"first_error_{kind}": _known(
            f"First error: {what}", f"The first thing to go wrong is {what}."
        )
        for kind, what in ERRORS.items()
    },
    **{
        f"first_operand_error_{kind}": _known(
            f"First error: {what}", f"The first error is a wrong operand, from {what}."
        )
        for kind, what in _OPERAND_ERRORS.items()
    },
    first_error_step=Measure(
        "Step of the first error",
        STEP_NUMBER,
        "The number of the first step that goes wrong.",
        "responses with an error",
    ),
)
def execution(tables: Tables) -> pd.DataFrame:
    columns = ["execution", "paper_execution", "first_error", "first_error_step", "finish_reason"]
    rows = responses(tables, "under_cause", "first_operand_error", "stopped_at_example", *columns)
    known = under_executed(rows).notna()
    outcomes = {"cut_off": rows["cut_off"] | rows["finish_reason"].isin(["length"])}
    for name in ("under", "exact", "over"):
        outcomes[name] = equals(rows["execution"], name).where(known)
        outcomes[f"paper_{name}"] = equals(rows["paper_execution"], name).where(known)
    at_example = rows["stopped_at_example"].astype("boolean").where(known)
    outcomes["under_at_example"] = at_example
    outcomes["under_elsewhere"] = (outcomes["under"] & ~at_example).mask(at_example.isna())
    for column, kinds in {"under_cause": CAUSES, "first_error": ERRORS}.items():
        for kind in kinds:
            outcomes[f"{column}_{kind}"] = rows[column].isin([kind]).astype("boolean").where(known)
    # Where the steps show no names, wrong operands cannot be told apart.
    if rows["first_operand_error"].notna().any() or not outcomes["first_error_wrong_operand"].any():
        for kind in _OPERAND_ERRORS:
            named = rows["first_operand_error"].isin([kind]).astype("boolean")
            outcomes[f"first_operand_error_{kind}"] = named.where(known)
    outcomes["any_error"] = rows["first_error"].notna().astype("boolean").where(known)
    outcomes["first_error_step"] = rows["first_error_step"].where(known)
    return pd.DataFrame(outcomes).reset_index()


@observes(
    step_error=share(
        "Wrong steps", "The written value is not the true one.", "written steps with a known value"
    ),
    step_inconsistent=share(
        "Inconsistent steps",
        "The written value does not follow from the model's own earlier values.",
        "written steps that can be checked",
    ),
    step_unread=share("Unread steps", "We could not read the value.", "written steps"),
)
def step_errors(tables: Tables) -> pd.DataFrame:
    rows = placed_steps(tables, "correct", "consistent", "error_kind")
    rows["step_unread"] = rows.pop("error_kind").isin(["unread"])
    right, consistent = (rows.pop(name).astype("boolean") for name in ("correct", "consistent"))
    return rows.assign(step_error=~right, step_inconsistent=~consistent)


@observes(
    operands_used=share(
        "True operands used",
        "A step restates the written value of an earlier step that it should read.",
        "such operands of steps that restate theirs, but for those whose source is unclear",
    )
)
def operand_use(tables: Tables) -> pd.DataFrame:
    rows = placed_steps(tables, "operands", "used", "used_unclear").dropna(subset="used")
    rows = rows.explode("operands").dropna(subset="operands")
    cases = rows[["operands", "used", "used_unclear"]].itertuples(index=False)
    used = [None if source in unclear else source in used for source, used, unclear in cases]
    return rows.assign(operands_used=pd.array(used, "boolean"))


RATES = (answers, execution, step_errors, operand_use)
