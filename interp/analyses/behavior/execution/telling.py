"""Choosing the one problem whose graphs a report opens with."""

from interp.analyses.framework import catalog
from interp.charts.records import records
from interp.stats.responses import responses
from interp.stats.tables import Row, Tables

#: The length at which the picture reads best.
TELLING_STEPS = 8
#: Ranking every problem of a large run would mean reading all of its steps.
CANDIDATES = 200


def telling_problem(tables: Tables) -> str | None:
    """A short problem with a graph, and with a wrong fetch that it shows well if any has one."""
    rows = responses(tables, "first_error")
    rows = rows[rows["greedy"]]
    distance = (rows["num_steps"].astype(float).fillna(TELLING_STEPS) - TELLING_STEPS).abs()
    distance += TELLING_STEPS * ~rows["first_error"].isin(["wrong_operand"])
    steps = tables.read("steps", problem_id=distance.nsmallest(CANDIDATES).index)
    drawable = steps.reindex(columns=["operands"])["operands"].notna()
    if "dependencies" in tables:
        attributed = tables.read("dependencies", ["problem_id"])["problem_id"]
        drawable |= steps["problem_id"].isin(attributed)
    problems: dict[str, list[Row]] = {}
    for step in records(steps[drawable]):
        problems.setdefault(step["problem_id"], []).append(step)
    # The picture leads to a step's panels, which limits give to some problems only.
    measured = [
        set(tables.read(name, ["problem_id"], problem_id=list(problems))["problem_id"])
        for name in {panel.table for analysis in catalog.analyses() for panel in analysis.panels}
        if name in tables
    ]
    return min(
        problems,
        key=lambda name: _drawbacks(problems[name], sum(name not in ids for ids in measured)),
        default=None,
    )


def is_wrong_fetch(step: Row) -> bool:
    """Whether a step read the wrong value. Its `error_kind` may name a wrong operation as well."""
    return step.get("error_kind") == "wrong_operand" or (
        step.get("consistent") is False and _swaps_a_source(step)
    )


def _swaps_a_source(step: Row) -> bool:
    due, used, unclear = ({*step.get(key, ())} for key in ("operands", "used", "used_unclear"))
    return bool(due - used - unclear and used - due)


def _drawbacks(steps: list[Row], unmeasured: int) -> tuple[float, ...]:
    """What speaks against a problem, the weightiest first."""
    errors = [step for step in steps if "error_kind" in step]
    fetch = next((step for step in errors if is_wrong_fetch(step)), {})
    repeats = len(steps) - len({step.get("written") for step in steps})
    return (
        len(steps) > 2 * TELLING_STEPS,
        not fetch,
        not _swaps_a_source(fetch),
        not errors,
        unmeasured,
        not fetch.get("live"),
        len(errors) + (repeats + abs(len(steps) - TELLING_STEPS)) / 2,
        -sum(len(step.get("operands", ())) for step in steps),
    )
