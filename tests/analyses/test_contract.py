"""A user's analysis can do what a built-in one does, and its results outlive its code."""

import json
import runpy
from pathlib import Path

import pandas as pd
import pytest

import interp
from interp.analyses.framework.selection import select
from tests.runs.small import small_run, without_page

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "experiments/examples/own_analysis.py"


def lengths(model, traces, settings):
    for trace in traces:
        yield "sizes", {"tokens": len(trace.ids)}
        yield "parity", [{"step": s.number, "odd": s.number % 2 == 1} for s in trace.steps]


def longest_on_dev(run):
    rows = run.table("sizes").merge(run.table("problems"), on="problem_id")
    return int(rows[rows["split"] == "dev"]["tokens"].max())


def against_dev(model, traces, settings, longest):
    rows = [{"problem_id": t.problem.id, "spare": longest - len(t.ids)} for t in traces]
    yield "margins", pd.DataFrame(rows)


def two_passes(first=lengths, second=against_dev, choose=longest_on_dev, **fields):
    works = [
        interp.Work("counting", first, ["sizes", "parity"]),
        interp.Work("margins", second, follow_up=interp.FollowUp("test", choose)),
    ]
    return interp.Analysis("mine", works, **fields)


def page_data(path):
    html = path.read_text(encoding="utf-8")
    return json.loads(html.split('id="data">')[1].split("</script>")[0])


def test_a_second_pass_uses_a_choice_made_on_dev_and_rates_join_the_others(tmp_path):
    rates = [
        interp.rate("odd_steps", "parity.odd", "Its number is odd.", "steps"),
        interp.rate("length", "sizes.tokens", "In all.", "traces", interp.Unit("tokens", 0)),
    ]
    with without_page():
        run = small_run(tmp_path, n=8, analyses=[two_passes(rates=rates)])
    rows = run.table("problems").merge(run.table("sizes")).merge(run.table("margins"), how="left")
    dev, test = (rows[rows["split"] == split] for split in ("dev", "test"))
    assert dev["spare"].isna().all() and len(test)
    assert (test["spare"] + test["tokens"] == dev["tokens"].max()).all()
    overall = run.table("rates").query("by == 'all'").set_index("measure")["estimate"]
    assert overall["odd_steps"] == pytest.approx(2 / 3)
    assert overall["length"] == pytest.approx(rows["tokens"].mean())
    assert "Its number is odd." in interp.Run(tmp_path).report().read_text(encoding="utf-8")


def test_changed_work_is_measured_again_and_its_earlier_rows_are_kept(tmp_path):
    def constant(model, traces, settings, *choice):
        yield ("margins" if choice else "sizes"), {"tokens": 7}

    with without_page():
        small_run(tmp_path, n=6, analyses=[two_passes()])
        with pytest.warns(interp.InterpWarning, match="has changed"):
            run = small_run(tmp_path, n=6, analyses=[two_passes(constant, constant)])
    assert {*run.table("sizes")["tokens"], *run.table("margins")["tokens"]} == {7}
    kept = {path.name.partition("-")[0] for path in (tmp_path / "superseded").iterdir()}
    assert kept == {"sizes", "parity", "margins"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"first": lambda *_: [{"tokens": 1}]}, r"pairs of a table's name \(sizes, parity\)"),
        ({"first": lambda *_: [("steps", [])]}, "pairs of a table's name"),
        ({"first": lambda *_: [("sizes", {"problem_id": "x"})]}, "not the trace.problem.id"),
        ({"second": lambda *_: 1 / 0}, r"mine failed on problem .*line \d+\): ZeroDivision"),
        ({"choose": lambda run: run.table("none")}, "The choice of the analysis mine failed"),
        ({"signals": [interp.Signal("s", "parity.none")]}, "signal s of the analysis mine"),
        ({"rates": [interp.rate("r", "sizes.tokens", "", "")]}, "give the rate r a unit"),
        ({"rates": [interp.rate("r", "sizes.none", "", "")]}, "which the run does not have"),
        ({"panels": [interp.Panel("P", "sizes", shape=lambda *_: 1)]}, "panel 'P' of the analysis"),
    ],
)
def test_a_failure_says_whose_it_is(tmp_path, fields, message):
    with without_page(), pytest.raises(interp.InterpError, match=message):
        small_run(tmp_path, n=6, analyses=[two_passes(**fields)])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"measure": [interp.Work("a", lengths, ["steps"])]}, "a table named steps"),
        ({"measure": [interp.Work("a", lengths, "step_paths")]}, "a table named step_paths"),
        ({"measure": [interp.Work("batch", lengths, "a")]}, "named batch"),
        ({"measure": [interp.Work("a", lengths, "../a")]}, "cannot name"),
        ({"measure": [interp.Work(name, lengths, "c") for name in "ab"]}, "use the name c"),
        ({"measure": [interp.Work("a", lengths, fills=("live",))]}, "sets group, marks or fills"),
        ({"rates": [interp.rate("accuracy", "a.b", "", "")]}, "a rate named accuracy"),
        ({"panels": [interp.Panel("P", "a", "graph")]}, "only its own graph"),
    ],
)
def test_a_name_that_is_taken_or_unsafe_is_refused_before_anything_runs(fields, message):
    with pytest.raises(interp.InterpError, match=message):
        select([interp.Analysis("mine", **fields)])


def test_the_example_is_in_a_report_that_is_made_without_its_code(tmp_path):
    example = runpy.run_path(str(EXAMPLE))["analysis"]
    norms = small_run(tmp_path, n=12, analyses=[example]).table("mlp_norms")
    first_page = page_data(tmp_path / "report.html")
    run = interp.Run(tmp_path)
    assert page_data(run.report()) == first_page

    assert run.table("associations")["signal"].str.startswith("mlp_norm").any()
    assert run.figure_data("necessity_associations")["signal"].str.startswith("mlp norm").any()
    by_step = norms.groupby(["problem_id", "step"])["norm"]
    claim = run.table("findings").set_index("measure").loc["mlp_growth"]
    assert claim["estimate"] == pytest.approx((by_step.last() > by_step.first()).mean())
    assert any(claim["text"] in row["text"] for row in run.summary["conclusion"])

    problem = first_page["problems"][0]
    shown = problem["panels"][example.panels[0].title]["2"]
    measured = by_step.get_group((problem["problem_id"], 2))
    assert shown["names"] == ["layer", "norm"]
    assert shown["columns"][1] == pytest.approx(measured.tolist(), abs=1e-4)


def test_an_object_with_attributes_is_an_analysis():
    class Sizes:
        panels = (interp.Panel("Sizes", "sizes"),)
        measure = (interp.Work("sizes", lengths, ["sizes", "parity"]),)

    (analysis,) = select([Sizes]).custom
    assert (analysis.name, analysis.panels) == ("sizes", Sizes.panels)
