"""A flattering count is concluded beside its sober twin, and like is held against like."""

import pandas as pd

from interp.analyses.circuits import attribution
from interp.analyses.summary import analyze
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run


def concluded(frames, info):
    return {row["topic"]: row for row in analyze(Tables(frames, info))[1]["conclusion"]}


def test_harmless_edits_leave_out_the_last_step_as_those_that_matter_do():
    frames, info = simulated_run(12, layers=1, heads=1, under_rate=0)
    edits = frames["interventions"].query("kind == 'edit'")
    last = edits["step"] == edits.groupby("problem_id")["step"].transform("max")
    edits = edits.assign(predicted_change=(edits["step"] == 1), changed=last)
    kept = {"problems": frames["problems"], "steps": frames["steps"], "interventions": edits}
    harmless = (~last & ~edits["predicted_change"]).sum()
    assert f"against 0 of {harmless} (0%) for harmless" in concluded(kept, info)["use"]["text"]


def test_errors_are_concluded_though_many_responses_stop_where_an_example_did():
    problems = simulated_run(12, layers=1, heads=1, under_rate=0)[0]["problems"]
    problems = problems.assign(first_error="arithmetic", stopped_at_example=False)
    stop = ["execution", "under_cause", "first_error", "stopped_at_example"]
    problems.loc[:6, stop] = ["under", "stopped_early", "ended_early", True]
    said = concluded({"problems": problems}, {})
    assert "wrong or missing in 12 of 12" in said["execution"]["text"]
    assert (
        said["stage"]["answer"] == "Most often by ending early, under a prompt that provokes stops"
    )


def test_the_graph_that_predicts_changes_is_concluded_with_its_graded_null():
    columns = ["outcome", "estimate", "low", "high", "baseline", "gain", "gain_low", "gain_high"]
    rows = [
        ["edit_changed", 0.9, 0.8, 0.99, 0.6, 0.3, 0.1, 0.5],
        ["edit_score", 0.2, -0.1, 0.4, 0.4, -0.2, -0.5, 0.2],
    ]
    scores = pd.DataFrame(rows, columns=columns).assign(n=40, problems=8, reason=None)
    said = attribution.claims(Tables({"graph_necessity": scores}, {}))
    lead = next(claim for claim in said if claim.topic == "graph")
    assert lead.verdict == "yes" and "It is not shown that its own graph" in str(lead)
