"""Rates of right answers, of executed steps and of each kind of error, and their sentences."""

from collections.abc import Iterable, Iterator

import pandas as pd

from interp.stats.intervals import SHARE, STEP_NUMBER, STEPS
from interp.stats.rates import Estimate, Measure, Rates, observes
from interp.stats.responses import equals, placed_steps, responses, under_executed
from interp.stats.tables import Tables
from interp.stats.wording import quoted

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
_ALL = "responses"
_ANSWERED = "responses with an answer"
_KNOWN = "responses to procedures, but for those that were cut off with steps still to write"


@observes(
    accuracy=Measure(
        "Accuracy", SHARE, "The first answer is right.", _ALL, headline=True, compared=True
    ),
    correct_any=Measure(
        "Some answer right", SHARE, "The first answer or a later one is right.", _ALL
    ),
    answer_rate=Measure("Answered", SHARE, "The response has an answer.", _ALL),
    self_correction=Measure(
        "Corrected itself", SHARE, "The first answer is wrong and a later one right.", _ALL
    ),
    premature=Measure(
        "Answered early", SHARE, "The first answer precedes the last step.", _ANSWERED
    ),
    copies_last=Measure(
        "Answer is the last value",
        SHARE,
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
    paper_accuracy=Measure(
        "Accuracy, by the paper's rule",
        SHARE,
        "The first answer is within 0.001 of the result, however small or large that is.",
        "responses to procedures with a numeric result",
    ),
    rigidity=Measure(
        "Fewer than two steps",
        SHARE,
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
    found = rows[list(flags)].astype("boolean").rename(columns=flags)
    found["answer_position"] = rows["answer_position"]
    found["premature_position"] = rows["answer_position"].where(found["premature"].fillna(False))
    rigid = rows["steps_executed"].astype("Int64") < 2
    found["rigidity"] = rigid.mask(rigid.fillna(False) & rows["finish_reason"].isin(["length"]))
    return found.reset_index()


def _by_count(title: str, definition: str) -> Measure:
    return Measure(f"{title}, by the paper's count", SHARE, definition, _KNOWN)


@observes(
    cut_off=Measure("Cut off", SHARE, "The token budget ended the response.", _ALL),
    under=Measure(
        "Under-execution", SHARE, "Some step has no value.", _KNOWN, headline=True, compared=True
    ),
    under_at_example=Measure(
        "Stopped where an example did",
        SHARE,
        "The response stopped early, after as many steps as a worked example has.",
        _KNOWN,
    ),
    under_elsewhere=Measure(
        "Other under-execution",
        SHARE,
        "Some step has no value, and the response did not stop at a worked example's length.",
        _KNOWN,
    ),
    exact=Measure("Exact execution", SHARE, "Every step has a value, and no other does.", _KNOWN),
    over=Measure(
        "Over-execution", SHARE, "Every step has a value, and invented ones do too.", _KNOWN
    ),
    paper_under=_by_count("Under-execution", "Three or more step labels are missing."),
    paper_exact=_by_count("Exact execution", "The step labels are within two of the length."),
    paper_over=_by_count("Over-execution", "There are three or more step labels too many."),
    **{
        f"under_cause_{cause}": Measure(
            f"Under-executed {how}", SHARE, f"Some step has no value, and that came {how}.", _KNOWN
        )
        for cause, how in CAUSES.items()
    },
    **{
        f"first_error_{kind}": Measure(
            f"First error: {what}", SHARE, f"The first thing to go wrong is {what}.", _KNOWN
        )
        for kind, what in ERRORS.items()
    },
    **{
        f"first_operand_error_{kind}": Measure(
            f"First error: {what}",
            SHARE,
            f"The first error is a wrong operand, from {what}.",
            _KNOWN,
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
    rows = responses(
        tables, "under_cause", "first_operand_error", "stopped_at_example", "family", *columns
    )
    known = under_executed(rows).notna()
    found = {"cut_off": rows["cut_off"] | rows["finish_reason"].isin(["length"])}
    for name in ("under", "exact", "over"):
        found[name] = equals(rows["execution"], name).where(known)
        found[f"paper_{name}"] = equals(rows["paper_execution"], name).where(known)
    at_example = rows["stopped_at_example"].astype("boolean").where(known)
    found["under_at_example"] = at_example
    found["under_elsewhere"] = (found["under"] & ~at_example).mask(at_example.isna())
    for column, kinds in {"under_cause": CAUSES, "first_error": ERRORS}.items():
        for kind in kinds:
            found[f"{column}_{kind}"] = rows[column].isin([kind]).astype("boolean").where(known)
    # The first runs have no `family`, and did not tell these two apart.
    for kind in _OPERAND_ERRORS:
        named = rows["first_operand_error"].isin([kind]).astype("boolean")
        found[f"first_operand_error_{kind}"] = named.where(known & rows["family"].notna())
    found["first_error_step"] = rows["first_error_step"].where(known)
    return pd.DataFrame(found).reset_index()


@observes(
    step_error=Measure(
        "Wrong steps",
        SHARE,
        "The written value is not the true one.",
        "written steps with a known value",
    ),
    step_inconsistent=Measure(
        "Inconsistent steps",
        SHARE,
        "The written value does not follow from the model's own earlier values.",
        "written steps that can be checked",
    ),
)
def step_errors(tables: Tables) -> pd.DataFrame:
    rows = placed_steps(tables, "correct", "consistent")
    right, consistent = (rows.pop(name).astype("boolean") for name in ("correct", "consistent"))
    return rows.assign(step_error=~right, step_inconsistent=~consistent)


@observes(
    operands_used=Measure(
        "True operands used",
        SHARE,
        "A step restates the written value of an earlier step that it should read.",
        "such operands of steps that restate theirs, but for those whose source is unclear",
    ),
)
def operand_use(tables: Tables) -> pd.DataFrame:
    rows = placed_steps(tables, "operands", "used", "used_unclear").dropna(subset="used")
    rows = rows.explode("operands").dropna(subset="operands")
    used = [
        None if source in unclear else source in used
        for source, used, unclear in zip(
            rows["operands"], rows["used"], rows["used_unclear"], strict=True
        )
    ]
    return rows.assign(operands_used=pd.array(used, "boolean"))


RATES = (answers, execution, step_errors, operand_use)


def _accuracy(tables: Tables, rates: Rates) -> Iterator[str]:
    if not (accuracy := rates.get("accuracy")):
        yield "Accuracy is not estimable: no response could be scored (n = 0)."
        return
    text = f"The first answer was right in {quoted(accuracy, 'responses')}"
    if finite := rates.get("accuracy", subset="finite"):
        text += f"; where the true result is finite, in {quoted(finite, 'responses')}"
    if (
        (paper := rates.get("paper_accuracy"))
        and paper.n == accuracy.n
        and paper.estimate != accuracy.estimate
    ):
        text += f"; by the paper's absolute tolerance, in {quoted(paper, 'responses')}"
    if sampled := rates.get("accuracy", "decoding", "sampled"):
        text += f"; with sampling in place of greedy decoding, in {quoted(sampled, 'samples')}"
    yield f"{text}."
    if len(lengths := list(rates.levels("accuracy", "num_steps").items())) > 1:
        (few, short), (many, long) = lengths[0], lengths[-1]
        yield (
            f"At length {few} accuracy was {quoted(short, 'responses')}, and at length {many} it "
            f"was {quoted(long, 'responses')}."
        )


def _execution(tables: Tables, rates: Rates) -> Iterator[str]:
    if not tables.info.get("study", {}).get("trace", True):
        return
    under, cut_off = rates.get("under"), rates.get("cut_off")
    if cut_off and not under and 0 < cut_off.estimate < 1:
        yield f"The token budget cut off {quoted(cut_off, 'responses')}."
    if cut_off and not under and cut_off.estimate == 1:
        yield (
            "Under-execution is not estimable: the token budget cut off every response "
            f"(n = {cut_off.n:,})."
        )
    if not under:
        return
    text = f"The model left steps unexecuted in {quoted(under, 'responses')}"
    if cause := commonest(rates, "under_cause", CAUSES):
        text += f", most often {CAUSES[cause[0]]}"
    if cut_off and cut_off.n > under.n:
        text += f", not counting {cut_off.n - under.n:,} more that the token budget cut off"
    yield f"{text}."
    if (at_example := rates.get("under_at_example")) and at_example.estimate:
        yield (
            f"It stopped where a worked example had ended in {quoted(at_example, 'responses')}, "
            "which the prompt may have caused, and fell short in other ways in "
            f"{quoted(rates.get('under_elsewhere'), 'responses')}."
        )
    if error := commonest(rates, "first_error", ERRORS):
        kind, share = error
        yield (
            f"The commonest first error was {ERRORS[kind]}, in {quoted(share, 'responses')}, "
            "counting those with no error too."
        )


def _operands(tables: Tables, rates: Rates) -> Iterator[str]:
    if used := rates.get("operands_used"):
        yield f"Of the earlier values that steps should read, they used {quoted(used, 'values')}."
    split = {what: rates.get(f"first_operand_error_{k}") for k, what in _OPERAND_ERRORS.items()}
    if any(share and share.estimate > 0 for share in split.values()):
        parts = [f"{what} in {quoted(share, 'responses')}" for what, share in split.items()]
        yield f"The first error was {', and '.join(parts)}."


def commonest(rates: Rates, column: str, kinds: Iterable[str]) -> tuple[str, Estimate] | None:
    seen = [(kind, e) for kind in kinds if (e := rates.get(f"{column}_{kind}")) and e.estimate > 0]
    return max(seen, key=lambda pair: pair[1].estimate, default=None)


TOPICS = (_accuracy, _execution, _operands)
