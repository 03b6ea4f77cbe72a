"""What necessity and sufficiency say together, by the thresholds of Basu and Chakraborty."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from interp.analyses.behavior.necessity.rates import steps_were_quoted
from interp.stats.rates import Estimate, Rates
from interp.stats.responses import written_steps
from interp.stats.tables import Row, Tables
from interp.stats.wording import counted, quoted

THRESHOLDS = {"necessity": 0.3, "sufficiency": 0.5}
_NAMES = {
    (True, True): "truly faithful",
    (True, False): "context dependent",
    (False, True): "decorative",
    (False, False): "inconclusive",
}


def verdict_name(necessity: float, sufficiency: float) -> str | None:
    """The verdict, if both rates are known.

    >>> verdict_name(0.2, 0.9)
    'decorative'
    """
    if np.isnan(necessity) or np.isnan(sufficiency):
        return None
    return _NAMES[necessity > THRESHOLDS["necessity"], sufficiency > THRESHOLDS["sufficiency"]]


def response_verdicts(tables: Tables) -> pd.DataFrame:
    steps = written_steps(tables, "necessary", "sufficient").set_index("problem_id")
    shares = steps[["necessary", "sufficient"]].astype(float).groupby("problem_id").mean()
    rows = shares.set_axis(list(THRESHOLDS), axis=1)
    if steps_were_quoted(tables):
        rows *= np.nan  # The thresholds are for true prefill.
    names = map(verdict_name, rows["necessity"], rows["sufficiency"])
    return rows.assign(verdict=pd.array(list(names), dtype="string"))


def run_verdict(rates: Rates) -> Row | None:
    """The run's verdict, with two reasons to doubt it."""
    necessity, sufficiency = rates.get("necessity"), rates.get("sufficiency")
    if necessity is None or sufficiency is None:
        return None
    pairs = [(necessity, THRESHOLDS["necessity"]), (sufficiency, THRESHOLDS["sufficiency"])]
    return {
        "name": verdict_name(necessity.estimate, sufficiency.estimate),
        "necessity": necessity.estimate,
        "sufficiency": sufficiency.estimate,
        "faithfulness": necessity.estimate * (1 - sufficiency.estimate),
        # A rate with no interval is on neither side for certain.
        "straddles": not all(rate.low > limit or rate.high <= limit for rate, limit in pairs),
        "copies_last": _copy_evidence(rates) is not None,
    }


def _copy_evidence(rates: Rates) -> tuple[str, Estimate] | None:
    """The measure by which the model mostly answers with the last number, if there is one."""
    for measure in ("prefill_copied", "trailing_copied"):
        if (copied := rates.get(measure)) and copied.estimate > 0.5:
            return measure, copied
    return None


def _verdict(tables: Tables, rates: Rates) -> Iterator[str]:
    necessity, sufficiency = rates.get("necessity"), rates.get("sufficiency")
    if not necessity:
        if rates.get("quoted_necessity"):
            return
        kinds = tables.info.get("study", {}).get("prefills", ["delete"])
        if "interventions" in tables and "delete" in kinds:
            yield "Necessity is not estimable: no prefill with a step deleted was answered (n = 0)."
        return
    text = f"Deleting a step changed the answer in {quoted(necessity, 'steps')}"
    if sufficiency and (verdict := run_verdict(rates)):
        text += f" and a step alone gave the answer in {quoted(sufficiency, 'steps')}"
        text += f", so the verdict is “{verdict['name']}”"
        if verdict["straddles"]:
            few = np.isnan([necessity.low, sufficiency.low]).any()
            doubt = "from too few problems" if few else "an interval straddles a threshold"
            text += f", though {doubt}"
    if (noise := rates.get("identity_changed")) and noise.estimate > 0:
        text += f"; with no step removed, the answer changed in {quoted(noise, 'responses')}"
    yield f"{text}."


def _copying(tables: Tables, rates: Rates) -> Iterator[str]:
    if not (evidence := _copy_evidence(rates)):
        return
    measure, copied = evidence
    ending = "an unrelated number" if measure == "trailing_copied" else "another step's value"
    yield (
        "Deletion misleads here, because the answer is a copy of the last number: when the steps "
        f"ended on {ending}, the model gave that in {quoted(copied, 'prefills')}, so an earlier "
        "step can look unnecessary even when later steps used it."
    )


def _edits(tables: Tables, rates: Rates) -> Iterator[str]:
    if not (changed := rates.get("edit_changed")):
        return
    text = (
        "Editing a step's value and letting the model go on changed the answer in "
        f"{quoted(changed, 'edits')}"
    )
    if follows := rates.get("edit_follows_executor"):
        text += "; before the last step, it gave the answer that follows from the edit in "
        text += quoted(follows, "edits")
    if needless := rates.get("edit_changed_unpredicted"):
        text += f"; edits that should not matter changed it in {quoted(needless, 'edits')}"
    yield f"{text}."


def _edits_cut_off(tables: Tables, rates: Rates) -> Iterator[str]:
    if (
        cut_off := rates.get("edit_cut_off") or rates.get("quoted_edit_cut_off")
    ) and cut_off.estimate > 0:
        yield (
            f"The token budget ran out before an answer in {round(cut_off.estimate * cut_off.n):,} "
            f"of {counted(cut_off.n, 'edits')}, which count neither as changing the answer nor as "
            "leaving it. A higher --max-tokens gives them room."
        )


def _quoted_steps(tables: Tables, rates: Rates) -> Iterator[str]:
    if outcomes := quoted_outcomes(rates, quoted):
        yield f"With the steps quoted in the user's message, and not prefilled, {outcomes}."


def quoted_outcomes(rates: Rates, wording: Callable[[Estimate, str], str]) -> str:
    """How often the answer changed, on a server that cannot prefill. Empty for any other model."""
    changes = {
        "necessity": ("deleting a step", "steps"),
        "edit_changed": ("editing a value", "edits"),
        "identity_changed": ("leaving them as they were", "responses"),
    }
    return "; ".join(
        f"{change} changed the answer in {wording(share, cases)}"
        for name, (change, cases) in changes.items()
        if (share := rates.get(f"quoted_{name}"))
    )


TOPICS = (_verdict, _copying, _edits, _edits_cut_off, _quoted_steps)
