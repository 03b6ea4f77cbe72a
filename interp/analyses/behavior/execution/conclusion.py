"""Whether the responses can be read at all, are right, and carry the procedure out."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.behavior.execution.summary import CAUSES, ERRORS, commonest
from interp.analyses.framework.old_claims import Claim, brief, degree
from interp.stats.intervals import MIN_PROBLEMS
from interp.stats.rates import Estimate, Rates
from interp.stats.responses import problem_of
from interp.stats.tables import Tables
from interp.stats.wording import counted

_LONGEST_REASON = 200


def _cautions(tables: Tables, rates: Rates) -> Iterator[Claim]:
    rows = tables.read("problems", ["error", "finish_reason", "answered", "execution"])
    if 2 * len(errors := rows["error"].dropna()) > len(rows):
        reason = errors.mode()[0][:_LONGEST_REASON].rstrip(".")
        text = f"{_most(len(errors), len(rows))} failed, most often with: {reason}."
        if tables.info.get("study", {}).get("server"):
            text += " Check the server, or raise --timeout and --retries."
        yield Claim("caution", text)
    rows = rows[rows["error"].isna()]
    cut_off, silent = rows["finish_reason"].isin(["length"]), rows["answered"].isin([False])
    if 2 * cut_off.sum() > len(rows):
        text = f"{_most(cut_off.sum(), len(rows))} ran out of tokens"
        if silent.any():
            text += f", and {'none' if silent.all() else f'only {(~silent).sum():,}'} had an answer"
        text += ". A higher --max-tokens gives more room"
        if (looped := rates.get("under_cause_looped")) and 2 * _count(looped) > cut_off.sum():
            text += ", but most were going round in a loop, which more --examples may prevent"
        elif 2 * (cut_off & rows["execution"].isin(["exact", "over"])).sum() > cut_off.sum():
            text += ", but most had written every step, so more --examples may teach it to end"
        yield Claim("caution", f"{text}.")
    elif 2 * silent.sum() > len(rows):
        text = (
            f"{_most(silent.sum(), len(rows))} had no answer that could be read, which counts as "
            "wrong. More --examples, or a --template that asks for <answer> tags, may help."
        )
        yield Claim("caution", text)


def _count(share: Estimate) -> int:
    return round(share.estimate * share.n)


def _mostly(rates: Rates, measure: str) -> Estimate | None:
    """The share, if it is clearly over a half."""
    return share if (share := rates.get(measure)) and share.low > 0.5 else None


def _most(count: int, total: int) -> str:
    if count == total:
        return "The response" if total == 1 else f"All {total:,} responses"
    return f"{count:,} of {total:,} responses"


def _task(tables: Tables, rates: Rates) -> Iterator[Claim]:
    if not (accuracy := rates.get("accuracy")):
        yield Claim("task", "No response could be scored.", "Not known")
        return
    answered = rates.get("answer_rate")
    if answered and answered.estimate < 0.5:
        text = f"Only {answered.estimate:.0%} of the responses have an answer, and "
        text = text if answered.estimate else "No response has an answer, so "
        # A response that was still at work when the budget ended may yet have been right.
        cut_off, looped = (
            _count(share) if (share := rates.get(name)) else 0
            for name in ("cut_off", "under_cause_looped")
        )
        answer = "Not known" if 2 * (cut_off - looped) > answered.n else "Not as it was asked"
        text += f"accuracy is {brief(accuracy)}."
        if wrong := _mostly(rates, "step_error"):
            answer = "No"
            text += f" The value is wrong in {brief(wrong, 'written steps')}."
        yield Claim("task", text, answer)
        return
    text = f"The first answer is right in {brief(accuracy, 'responses')}"
    lengths = list(rates.levels("accuracy", "num_steps").items())
    if len(lengths) > 1 and lengths[0][1].low > lengths[-1][1].estimate:
        (few, short), (many, long) = lengths[0], lengths[-1]
        text += f": {short.estimate:.0%} at {few} steps and {long.estimate:.0%} at {many}"
    yield Claim("task", f"{text}.", degree(accuracy))
    if answered and answered.estimate < 0.9:
        text = f"In {1 - answered.estimate:.0%} there is no answer, which counts as wrong"
        if (ended := rates.get("cut_off")) and ended.estimate:
            text += f"; {ended.estimate:.0%} ran out of tokens"
        yield Claim("task", f"{text}.")


def _execution(tables: Tables, rates: Rates) -> Iterator[Claim]:
    if not tables.info.get("study", {}).get("trace", True):
        yield Claim("execution", "The prompt asks for the answer alone.", "Not asked to")
        return
    if not (exact := rates.get("exact")):
        if tables.read("problems", ["num_steps"])["num_steps"].isna().all():
            text = "These problems have no known steps to hold a response against."
        else:
            text = "Every response failed, or was cut off with steps still to write."
        yield Claim("execution", text, "Not known")
        return
    text = f"It writes every step, and no other, in {brief(exact, 'responses')}"
    over, cause = rates.get("over"), commonest(rates, "under_cause", CAUSES)
    if over and over.estimate > (cause[1].estimate if cause else 0):
        text += f", and invents steps in {over.estimate:.0%}"
    elif cause:
        text += f", and falls short {CAUSES[cause[0]]} in {cause[1].estimate:.0%}"
    errors = sum(e.estimate for kind in ERRORS if (e := rates.get(f"first_error_{kind}")))
    answer = degree(exact)
    astray = _mostly(rates, "step_inconsistent")
    if answer in ("Yes", "Mostly") and astray:
        answer = "Only in form"
    elif answer in ("Yes", "Mostly") and errors - (1 - exact.estimate) > 0.1:
        answer += ", but seldom without error" if errors > 0.8 else ", but with errors"
    yield Claim("execution", f"{text}.", answer)
    if (at_example := rates.get("under_at_example")) and at_example.estimate:
        text = f"In {at_example.estimate:.0%} it stops where a worked example ended"
        yield Claim("execution", f"{text}, which the prompt may have caused.")
    if astray:
        text = f"The value does not follow from its own earlier ones in {brief(astray, 'steps')}."
        yield Claim("execution", text)
    if not (error := commonest(rates, "first_error", ERRORS)):
        yield Claim("execution", "No step is wrong.")
    elif error[0] not in ("skipped", "ended_early") or errors > 1.5 * error[1].estimate:
        yield Claim(
            "execution",
            f"Something goes wrong in {errors:.0%}, and the commonest first error is "
            f"{ERRORS[error[0]]} ({error[1].estimate:.0%}).",
        )


def _reach(tables: Tables, rates: Rates) -> Iterator[Claim]:
    rows = tables.read("problems", ["problem_id", "source_id", "num_steps"], error=[None])
    count = problem_of(rows).nunique()
    if count < MIN_PROBLEMS:
        text = f"With {counted(count, 'problems')}, no number has an interval. Raise --n."
    else:
        # Wilson's interval is widest at a half.
        margin = 0.98 / (count + 3.84) ** 0.5
        text = f"With {count:,} problems, accuracy is known to about ±{100 * margin:.0f} points."
        if pd.notna(longest := rows["num_steps"].max()):
            text += f" Nothing longer than {counted(longest, 'steps')} was tried."
    yield Claim("limits", text, weight=9)


CONCLUSION = (_cautions, _task, _execution, _reach)
