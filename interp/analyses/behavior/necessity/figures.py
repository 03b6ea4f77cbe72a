"""Figures of deletions and edits, and the prefills as the trace explorer shows them."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.behavior.necessity.rates import step_prefills, steps_were_quoted
from interp.analyses.framework.panels import Panel
from interp.charts.chart import Chart
from interp.charts.frames import POSITION, STEPS_SHOWN, means, shares, stack, with_position
from interp.charts.plots import bars, dots, heatmaps, lines
from interp.charts.sampling import read_sampled
from interp.charts.theme import Axis
from interp.stats.tables import Tables

CHANGED = Axis("Answer changed", rate=True)
FALL = Axis("Fall in log-probability (nats)", reference=0)
TESTS = {
    "Deleted": ("necessary", CHANGED),
    "Edited": ("edit_changed", CHANGED),
    "Deleted, graded": ("delete_score", FALL),
    "Edited, graded": ("edit_score", FALL),
}
PREFILLS = {
    "identity": "all steps, unchanged",
    "delete": "one step deleted",
    "only": "one step alone",
    "shuffle": "steps shuffled",
    "edit": "one value edited",
    "truncate": "first steps only",
    "filler": "filler in place of steps",
    "trailing": "unrelated last number",
    "resample": "rewritten from a step on",
}
RELATIONS = ("reads it", "depends on it indirectly", "independent of it")
_GRADED = "Model: the later step's text became less likely"
_TEXTS = ["kind", "prefill", "continuation", "error", "answer", "edited_value", "predicted"]
EXCERPT = 160  # characters of a prefill's end and of its continuation's start


def necessity_by_position(tables: Tables, by_liveness: bool = True) -> pd.DataFrame:
    columns = {name: column for name, (column, _) in TESTS.items()}
    steps = tables.read("steps", ["problem_id", "step", "live", *columns.values()])
    steps["liveness"] = steps["live"].map({True: "live steps", False: "dead steps"})
    by = ["liveness"] if by_liveness and steps["live"].notna().any() else []
    numbers = means(with_position(steps, tables), columns, [*by, "position"])
    if "liveness" in numbers:
        return numbers.sort_values("liveness", ascending=False, kind="stable", ignore_index=True)
    return numbers


def draw_necessity(numbers: pd.DataFrame, color: str) -> go.Figure:
    axes = {name: axis for name, (_, axis) in TESTS.items()}
    return lines(
        numbers, "position", POSITION, axes, color if color in numbers else None, "measure"
    )


def _prefill_effects(tables: Tables) -> pd.DataFrame:
    rows = tables.read("interventions", ["problem_id", "step", "kind", "changed", "copied"])
    rows["prefill"] = pd.Categorical(rows["kind"].map(PREFILLS), list(PREFILLS.values()))
    outcomes = {"answer changed": "changed", "answer copies the last number": "copied"}
    return means(rows, outcomes, ["prefill"])


def _edit_agreement(tables: Tables) -> pd.DataFrame:
    rows = step_prefills(tables, "edit").dropna(subset=["changed", "predicted_change"])
    rows = rows[(rows["position"] == "earlier") | ~rows["predicted_change"]].copy()
    # Both bars count the same edits, and one that leaves no answer has not the executor's.
    rows["follows_executor"] = rows["follows_executor"].fillna(False)
    rows["executor"] = rows["predicted_change"].map({True: "should change", False: "should stay"})
    outcomes = {"answer changed": "changed", "answer equals the executor's": "follows_executor"}
    return means(rows, outcomes, ["executor"])


def _edit_matrix(tables: Tables) -> pd.DataFrame:
    columns = ["step", "later_step", "descendant", "changed", "logprob_change"]
    rows = read_sampled(tables, "edit_effects", columns, later_step=range(STEPS_SHOWN + 1))
    if rows["changed"].isna().all():
        # In free text, the sentences after an edit cannot be matched with the original ones.
        rows["fall"] = -rows["logprob_change"].astype(float)
        return means(rows, {_GRADED: "fall"}, ["step", "later_step"])
    panels = {"Model: the value changed": "changed", "True graph: it depends": "descendant"}
    return means(rows.dropna(subset=["changed"]), panels, ["step", "later_step"])


def _edit_reach(tables: Tables) -> pd.DataFrame:
    columns = ["step", "later_step", "operand", "descendant", "changed", "logprob_change"]
    rows = read_sampled(tables, "edit_effects", columns).dropna(subset=["operand", "descendant"])
    kinds = np.select([rows["operand"].astype(bool), rows["descendant"].astype(bool)], [0, 1], 2)
    rows = rows.assign(
        relation=pd.Categorical.from_codes(kinds, RELATIONS),
        distance=rows["later_step"] - rows["step"],
        fall=-rows["logprob_change"].astype(float),
    )
    rows = rows[rows["distance"] <= STEPS_SHOWN]
    return means(rows, {"Yes or no": "changed", "Graded": "fall"}, ["relation", "distance"])


def _prefills_shown(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """Each prefill in words. One that is about no written step is shown with the answer."""
    text = rows.reindex(columns=_TEXTS).astype("string")
    changed = rows["changed"].astype("boolean").map({True: "changed", False: "same"})
    copied = rows["copied"].isin([True]).map({True: "; copies the last number", False: ""})
    effect = changed.astype("string").fillna(text["error"]).fillna("not measured") + copied
    excerpt = text["prefill"].str[-EXCERPT:] + " ▸" + text["continuation"].str[:EXCERPT].fillna("")
    shown = {
        "Prefill": text["kind"].replace(PREFILLS) + (" to " + text["edited_value"]).fillna(""),
        "Answer": text["answer"].fillna("none"),
        "Effect": effect + ("; the executor gives " + text["predicted"]).fillna(""),
        "Log-prob. change": rows["logprob_change"].astype(float).round(2),
        "Text": excerpt,
    }
    return rows[["problem_id"]].assign(step=rows["step"].mask(rows["step"].isin([0])), **shown)


PANEL = Panel(
    "Prefills",
    "interventions",
    shape=_prefills_shown,
    note="The text is the end of the prefill and, after ▸, what the model wrote. With "
    "--tested-steps, only some steps have prefills.",
)


CHARTS: tuple[Chart[Any], ...] = (
    Chart(
        "necessity_by_position",
        "Necessity by position: deletion beside edit",
        "If only the last step matters when [deleted], the answer is a copy of the last number. "
        "The result does not depend on [dead steps], so any effect there is not the procedure's.",
        ("steps",),
        necessity_by_position,
        lambda numbers: draw_necessity(numbers, "liveness"),
    ),
    Chart(
        "prefill_effects",
        "What each change to the steps does",
        "[Unchanged] steps give the noise floor. A model that follows an [unrelated last number] "
        "is copying, not computing.",
        ("interventions",),
        _prefill_effects,
        lambda numbers: dots(
            numbers, "prefill", "Prefill", Axis("Share of prefills", rate=True), "measure"
        ),
    ),
    Chart(
        "verdicts",
        "Verdicts by problem",
        "Necessity above 30% and sufficiency above 50% is truly faithful; necessity alone, context "
        "dependent; sufficiency alone, decorative; neither, inconclusive.",
        ("verdicts",),
        lambda tables: shares(tables.read("verdicts", ["problem_id", "verdict"]), "verdict"),
        lambda numbers: dots(numbers, "verdict", "Verdict", Axis("Share of problems", rate=True)),
    ),
    Chart(
        "edit_agreement",
        "Edits against the executor",
        "A model that executes the procedure changes its answer only when the executor does, and "
        "to the same value. Edits of the last step are left out, as a copy would pass.",
        ("interventions", "steps"),
        _edit_agreement,
        lambda numbers: bars(
            numbers,
            "executor",
            "What the executor says of the answer",
            Axis("Share of edits", rate=True),
            "measure",
        ),
    ),
    Chart(
        "edit_matrix",
        "The edit matrix against the true graph",
        "A cell is how often editing one step has [changed] a later one. The [true graph] matches "
        "when edits travel only along the procedure's dependencies. In free text, a cell is how "
        "much [less likely] the edit makes the later sentence.",
        ("edit_effects",),
        _edit_matrix,
        lambda numbers: heatmaps(
            numbers,
            "step",
            "Edited step",
            "later_step",
            "Later step",
            FALL if _GRADED in set(numbers["measure"]) else Axis("Share of problems", rate=True),
            "measure",
        ),
    ),
    Chart(
        "edit_reach",
        "How far an edit travels",
        "The effect on a later step, by how that step depends on the edited one. [Independent] "
        "steps are the control.",
        ("edit_effects",),
        _edit_reach,
        lambda numbers: lines(
            numbers,
            "distance",
            "Steps after the edit",
            {"Yes or no": Axis("Later value changed", rate=True), "Graded": FALL},
            "relation",
            "measure",
            controls=RELATIONS[2:],
        ),
    ),
    Chart(
        "compare_necessity",
        "Necessity by position",
        "Deletion beside edit, over live and dead steps together. If deletion matters only at the "
        "last step, the answer is a copy of the last number.",
        ("steps",),
        lambda runs: stack(
            {
                name + " (steps quoted)" * steps_were_quoted(run): necessity_by_position(run, False)
                for name, run in runs.items()
            },
            "run",
        ),
        lambda numbers: draw_necessity(numbers, "run"),
        compares=True,
    ),
)
