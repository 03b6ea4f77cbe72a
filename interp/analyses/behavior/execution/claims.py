"""Whether the responses can be read at all, are right, and carry the procedure out."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from interp.analyses.behavior.bounds import bounds_claims
from interp.analyses.behavior.execution.rates import CAUSES, ERRORS
from interp.analyses.framework.claims import Claim
from interp.stats.intervals import SHARE, Estimate
from interp.stats.rates import Rates
from interp.stats.tables import Row, Tables

_LONGEST_REASON = 200
PROVOKED = ", under a prompt that provokes stops"


def claims(tables: Tables) -> Iterator[Claim]:
    rates = Rates(tables)
    yield from _task(rates)
    yield from _execution(tables, rates)
    yield from _first_error(tables, rates)
    yield from _cautions(tables)


def _task(rates: Rates) -> Iterator[Claim]:
    def claim(measure: str, statement: str, cases: str = "responses") -> Claim:
        return Claim.of_rate(rates, measure, statement, cases, topic="task")

    accuracy = claim("accuracy", "the first answer is right")
    if not accuracy.estimate:
        yield replace(accuracy, reason="no response could be scored")
        return
    yield replace(accuracy, figure="accuracy_by_length")
    yield from bounds_claims(rates, accuracy)
    answered = claim("answer_rate", "there is an answer")
    if (share := answered.estimate) and share.estimate < 0.9:
        answered = replace(answered, note="A response without one counts as wrong.")
        if share.estimate >= 0.5:
            yield answered
        elif _mostly(wrong := claim("step_error", "the value is wrong", "written steps")):
            yield from (answered, replace(wrong, short_answer="No"))
        else:
            yield replace(answered, short_answer="Not as it was asked")
    if len(lengths := list(rates.levels("accuracy", "num_steps").items())) > 1:
        (few, short), (many, long) = lengths[0], lengths[-1]
        statement = f"it is right less often at length {many} than at length {few}"
        fields: Row = {
            "unit": SHARE,
            "cases": "responses",
            "against": "the shorter",
            "least": -0.05,
        }
        falls = Claim("accuracy_by_length", statement, long, control=short, **fields)
        yield replace(falls, topic="task") if falls.verdict == "yes" else falls


def _execution(tables: Tables, rates: Rates) -> Iterator[Claim]:
    def claim(measure: str, statement: str, cases: str = "responses") -> Claim:
        return Claim.of_rate(rates, measure, statement, cases, topic="execution")

    exact = claim("exact", "it writes every step and no other")
    if not tables.info.get("study", {}).get("trace", True):
        reason = "the prompt asks for the answer alone"
        yield replace(exact, estimate=None, reason=reason, short_answer="Not asked to")
        return
    if not (judged := exact.estimate):
        reason = "every response failed, or was cut off with steps still to write"
        if tables.read("problems", ["num_steps"])["num_steps"].isna().all():
            reason = "these problems have no known steps to hold a response against"
        yield replace(exact, reason=reason)
        return
    if (everyone := rates.get("cut_off")) and (left_out := everyone.n - judged.n):
        exact = replace(exact, note=f"That leaves out {left_out:,} cut off or with no known steps.")
    yield replace(exact, figure="execution_by_length")

    # The prompt may have caused these stops, so they stay out of the model's own rate.
    at_example = claim("under_at_example", "it stops where a worked example ended")
    if _occurs(at_example):
        short = f"{exact.answer}{PROVOKED}"
        yield replace(at_example, note="The prompt may have caused those.", short_answer=short)
        yield claim("under_elsewhere", "it leaves steps out in other ways")
    else:
        for cause in _commonest(rates, "under_cause", CAUSES):
            yield claim(f"under_cause_{cause}", f"it falls short {CAUSES[cause]}")
    yield from filter(_occurs, [claim("over", "it invents steps")])

    complete = exact.answer in ("Yes", "Mostly")
    astray = claim("step_inconsistent", "the value does not follow from its earlier ones", "steps")
    if _mostly(astray):
        yield replace(astray, short_answer="Only in form" if complete else None)
    flawed = Claim.of_rate(rates, "any_error", "some step is wrong or missing", "responses")
    errors = flawed.estimate.estimate if flawed.estimate else 0
    # The responses that are not exact have an error too, and the answer already allows for those.
    if errors - (1 - judged.estimate) > 0.1:
        how = "seldom without error" if errors > 0.8 else "with errors"
        qualified = f"{exact.answer}, but {how}" if complete else None
        flawed = replace(flawed, topic="execution", short_answer=qualified)
    yield flawed
    unread = claim("step_unread", "we could not read the value, and so did not judge it,", "steps")
    yield from filter(_occurs, [unread])


def _first_error(tables: Tables, rates: Rates) -> Iterator[Claim]:
    """By the text alone. Where the run has read each choice of the cycle, that says more."""
    if "decisions" in tables or not tables.info.get("study", {}).get("trace", True):
        return
    for kind in _commonest(rates, "first_error", ERRORS):
        statement, short = (
            f"the commonest first error is {ERRORS[kind]},",
            f"Most often by {ERRORS[kind]}",
        )
        note = provoked_note(rates) * (kind == "ended_early")
        fields = {"topic": "stage", "note": note, "figure": "first_errors"}
        fields["short_answer"] = short + PROVOKED * bool(note)
        yield Claim.of_rate(rates, f"first_error_{kind}", statement, "responses", **fields)


def provoked_note(rates: Rates) -> str:
    """What goes with a count of stops, if some of them came where a worked example ended."""
    provoked = rates.get("under_at_example")
    return "That includes stops that the prompt provoked." if provoked and provoked.count else ""


def _commonest(rates: Rates, column: str, kinds: Mapping[str, str]) -> list[str]:
    """Whichever of the `kinds` occurs most, if any occurs."""
    counts = {kind: share.count for kind in kinds if (share := rates.get(f"{column}_{kind}"))}
    return [max(counts, key=counts.__getitem__)] if any(counts.values()) else []


def _occurs(claim: Claim) -> bool:
    return claim.estimate is not None and claim.estimate.count > 0


def _mostly(claim: Claim) -> bool:
    return claim.estimate is not None and claim.estimate.low > 0.5


def _cautions(tables: Tables) -> Iterator[Claim]:
    """What spoils more than half of the responses, with the option that would help."""
    columns = ["error", "finish_reason", "answered", "execution", "under_cause"]
    rows = tables.read("problems", columns)
    if 2 * (failed := rows["error"].notna()).sum() > len(rows):
        note = f"The commonest reason: {rows['error'].mode()[0][:_LONGEST_REASON].rstrip('.')}."
        if tables.info.get("study", {}).get("server"):
            note += " Check the server, or raise --timeout and --retries."
        yield _caution("failed", "there was a failure", failed, note)
    if (rows := rows[~failed]).empty:
        return
    if (cut_off := rows["finish_reason"].isin(["length"])).mean() > 0.5:
        note = "A higher --max-tokens gives more room"
        if rows["under_cause"][cut_off].isin(["looped"]).mean() > 0.5:
            note += ", but most were going round in a loop, which more --examples may prevent"
        elif rows["execution"][cut_off].isin(["exact", "over"]).mean() > 0.5:
            note += ", but most had written every step, so more --examples may teach it to end"
        yield _caution("cut_off", "it ran out of tokens", cut_off, f"{note}.")
    elif (silent := rows["answered"].isin([False])).mean() > 0.5:
        note = "More --examples, or a --template that asks for <answer> tags, may help."
        yield _caution("unanswered", "no answer could be read", silent, note)


def _caution(name: str, statement: str, holds: pd.Series, note: str) -> Claim:
    """It counts this run's responses, sampled ones too, and so has no interval."""
    share = Estimate(holds.mean(), math.nan, math.nan, len(holds))
    return Claim(name, statement, share, unit=SHARE, cases="responses", topic="caution", note=note)
