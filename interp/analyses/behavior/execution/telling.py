"""Choosing the one problem whose graphs a report opens with."""

from interp.analyses.framework import catalog
from interp.stats.responses import responses
from interp.stats.tables import Tables

#: The length at which the picture reads best.
TELLING_STEPS = 8
#: Only so many problems are looked for in the large tables.
CANDIDATES = 200


def telling_problem(tables: Tables) -> str | None:
    """A short problem with a graph, whose first error spoils its answer if any problem's does."""
    rows = responses(tables, "correct", "first_error", "first_error_step").query("greedy")
    steps = tables.read("steps", ["problem_id", "step", "live", "start", "error_kind"])
    rows["length"] = steps.groupby("problem_id").size()
    rows["errors"] = steps.groupby("problem_id")["error_kind"].count()
    first = steps[steps["step"].eq(steps["problem_id"].map(rows["first_error_step"])).isin([True])]
    decisive = first[first["live"].isin([True])].set_index("problem_id")["start"]

    # Free text has a graph only by attribution.
    attributed = tables.read("dependencies", ["problem_id"]) if "dependencies" in tables else {}
    drawable = rows["num_steps"].notna() | rows.index.isin(attributed.get("problem_id", []))
    drawbacks = {
        "answer_unharmed": ~(rows.index.isin(decisive.index) & rows["correct"].isin([False])),
        "long": rows["length"] > 2 * TELLING_STEPS,
        "no_wrong_fetch": ~rows["first_error"].isin(["wrong_operand"]),
        "no_written_error": ~rows.index.isin(decisive.dropna().index),
        "unmeasured": 0,
        "crowded": rows["errors"] + (rows["length"] - TELLING_STEPS).abs() / 2,
    }
    rows = rows.assign(**drawbacks)[drawable & rows["length"].notna()]
    rows = rows.sort_values(list(drawbacks)).head(CANDIDATES)
    # The picture leads to a step's panels, which limits give to some problems only.
    for name in {panel.table for analysis in catalog.analyses() for panel in analysis.panels}:
        if name in tables:
            measured = tables.read(name, ["problem_id"], problem_id=rows.index)["problem_id"]
            rows["unmeasured"] += ~rows.index.isin(measured)
    return next(iter(rows.sort_values(list(drawbacks)).index), None)
