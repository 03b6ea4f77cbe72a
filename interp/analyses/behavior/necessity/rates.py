"""How often each kind of prefill changes the answer."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.stats.intervals import NATS, SHARE, Estimate
from interp.stats.rates import Measure, Observations, Rates, share
from interp.stats.responses import STEP, placed_steps, require
from interp.stats.tables import Tables

_TESTED = "steps whose prefill was answered"
_MATTER = "answered edits before the last step that should matter"


def steps_were_quoted(tables: Tables) -> bool:
    """Whether the server could not prefill, so that the steps were quoted in the user's message."""
    return tables.model.get("prefill_mode") == "message"


def observes_prefills(
    **measures: Measure,
) -> Callable[[Callable[[Tables], pd.DataFrame]], Observations]:
    """As `observes`. Quoting the steps is another test, so its measures are named `quoted_...`."""
    names = {name: f"quoted_{name}" for name in measures}
    quoted = {
        names[name]: replace(
            measure,
            title=f"{measure.title} (steps quoted)",
            definition=f"{measure.definition} The steps are quoted in the user's message.",
        )
        for name, measure in measures.items()
    }

    def declare(read: Callable[[Tables], pd.DataFrame]) -> Observations:
        def named(tables: Tables) -> pd.DataFrame:
            return read(tables).rename(columns=names if steps_were_quoted(tables) else {})

        return Observations(named, measures | quoted)

    return declare


def prefill_rate(rates: Rates, measure: str, *breakdown: str) -> Estimate | None:
    """A measure by true prefill, or else with the steps quoted. No run has both."""
    return rates.get(measure, *breakdown) or rates.get(f"quoted_{measure}", *breakdown)


def prefill_claim(
    rates: Rates, measure: str, statement: str, cases: str, *breakdown: str
) -> Claim | None:
    """The claim on a share, if the run has it. Its `cases` say if the steps were only quoted."""
    if not (rate := prefill_rate(rates, measure, *breakdown)):
        return None
    if not rates.get(measure, *breakdown):
        measure, cases = f"quoted_{measure}", f"{cases} with the steps quoted"
    return Claim(measure, statement, rate, unit=SHARE, cases=cases)


def read_prefills(tables: Tables, *kinds: str) -> pd.DataFrame:
    """The prefills of these kinds that did not fail."""
    require(tables, "interventions")
    flags = ["changed", "copied", "predicted_change", "follows_executor"]
    columns = [*STEP, "kind", "error", "finish_reason", "logprob_change", *flags]
    rows = tables.read("interventions", columns, kind=kinds)
    types = dict.fromkeys(flags, "boolean") | {"step": "Int64", "logprob_change": "float"}
    return rows[rows["error"].isna()].astype(types)


def step_prefills(tables: Tables, *kinds: str) -> pd.DataFrame:
    """Prefills that are about one step, with that step's `live` and `position`."""
    rows = read_prefills(tables, *kinds).dropna(subset="step")
    return rows.astype({"step": int}).merge(placed_steps(tables), on=STEP)


def score(title: str, when: str, over: str) -> Measure:
    """A graded measure of a prefill."""
    definition = f"How far the original answer's log-probability falls {when}."
    return Measure(f"{title}, graded", NATS, definition, over)


@observes_prefills(
    necessity=share(
        "Necessity by deletion",
        "Deleting the step changes the answer.",
        _TESTED,
        headline=True,
        compared=True,
    ),
    sufficiency=share("Sufficiency", "The step alone gives the same answer.", _TESTED),
    edit_changed=share(
        "Edits that change the answer",
        "With the step's value edited, the model goes on to another answer.",
        _TESTED,
    ),
    delete_score=score("Necessity by deletion", "without the step", "deleted steps"),
    edit_score=score("Necessity by edit", "after the edit", "edited steps"),
)
def _steps(tables: Tables) -> pd.DataFrame:
    flags = ["necessary", "sufficient", "edit_changed"]
    rows = placed_steps(tables, *flags, "delete_score", "edit_score")
    rows = rows.astype(dict.fromkeys(flags, "boolean"))
    return rows.rename(columns={"necessary": "necessity", "sufficient": "sufficiency"})


@observes_prefills(
    prefill_copied=share(
        "Copies the last value",
        "The answer is the last value of the prefill.",
        "answered prefills that end on another step, unless a copy of it is the original answer",
    ),
    edit_follows_executor=share(
        "Edits followed exactly",
        "The answer is the one that follows from the edit: the same one, if the edit is harmless.",
        "answered edits before the last step",
        compared=True,
    ),
    edit_follows_predicted=share(
        "Edits that matter, followed exactly",
        "The answer is the new one that the executor gives.",
        _MATTER,
        headline=True,
    ),
    edit_changed_predicted=share(
        "Response to edits that matter",
        "The answer changes, as the executor's does.",
        _MATTER,
        headline=True,
        compared=True,
    ),
    edit_changed_unpredicted=share(
        "Harmless edits that change the answer",
        "The answer changes although the executor's does not.",
        "answered edits before the last step that should not matter",
    ),
    edit_cut_off=share(
        "Edits cut off",
        "The token budget ran out before an answer, so the edit has no outcome.",
        "edits",
    ),
)
def _steps_changed(tables: Tables) -> pd.DataFrame:
    rows = step_prefills(tables, "delete", "only", "edit")
    kind, last = rows["kind"], rows["position"] == "last"
    # On a whole trace, the right answer and a copy of the last number are the same thing. Only
    # a prefill that ends on another step can tell them apart.
    ends_elsewhere = ((kind == "only") & ~last) | ((kind == "delete") & last)
    # Nor can it, if that step has the answer's value too.
    ends_elsewhere &= ~(rows["copied"] & ~rows["changed"]).fillna(False)
    harmless = (kind == "edit") & ~last & (~rows["predicted_change"]).fillna(False)
    harmful = (kind == "edit") & ~last & rows["predicted_change"].fillna(False)
    cut_off = rows["changed"].isna() & rows["finish_reason"].isin(["length"])
    return rows.assign(
        prefill_copied=rows["copied"].where(ends_elsewhere),
        # After the last step, copying the edited number would count as following it.
        edit_follows_executor=rows["follows_executor"].where((kind == "edit") & ~last),
        edit_follows_predicted=rows["follows_executor"].where(harmful),
        edit_changed_predicted=rows["changed"].where(harmful),
        edit_changed_unpredicted=rows["changed"].where(harmless),
        edit_cut_off=cut_off.astype("boolean").where(kind == "edit"),
    )


@observes_prefills(
    identity_changed=share(
        "Noise floor", "The answer changes with every step left as it was.", "answered prefills"
    ),
    order_sensitivity=share(
        "Order sensitivity", "Shuffling the steps changes the answer.", "answered shuffles"
    ),
    shuffle_score=score("Order sensitivity", "with the steps shuffled", "shuffles"),
)
def _whole_trace(tables: Tables) -> pd.DataFrame:
    rows = read_prefills(tables, "identity", "shuffle")
    shuffled = rows["kind"] == "shuffle"
    return rows.assign(
        identity_changed=rows["changed"].where(~shuffled),
        order_sensitivity=rows["changed"].where(shuffled),
        shuffle_score=-rows["logprob_change"].where(shuffled),
    )


@observes_prefills(
    prefill_unanswered=share(
        "Prefills with no answer",
        "The request failed or no answer could be read, so the prefill has no outcome.",
        "prefills",
    )
)
def _unanswered(tables: Tables) -> pd.DataFrame:
    require(tables, "interventions")
    rows = tables.read("interventions", ["problem_id", "changed"])
    return rows[["problem_id"]].assign(prefill_unanswered=rows["changed"].isna())


RATES = (_steps, _steps_changed, _whole_trace, _unanswered)
