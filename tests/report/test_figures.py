"""The numbers behind each figure, on runs whose answers are known."""

from pathlib import Path

import pandas as pd
import pytest

from interp.analyses.signals.attention import summary as attention
from interp.charts import sampling
from interp.charts.chart import FEATURED
from interp.charts.plots import lines
from interp.charts.theme import COLORS, Axis
from interp.errors import InterpError
from interp.report.figures import (
    COMPARISONS,
    FIGURES,
    available,
    figure,
    figure_numbers,
)
from interp.stats.tables import Tables
from tests.analyses.planted import PLANTED, derived, planted
from tests.report.runs import finished, free_form, simulated, standard
from tests.stats.simulated import simulated_run, simulated_tables

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("standard")]


def estimates(name, *keys, source=None):
    return figure_numbers(source or standard(), name).set_index(list(keys))["estimate"].sort_index()


def test_accuracy_counts_greedy_responses_in_each_cell():
    tables = simulated_tables(12, samples=2, layers=2)
    greedy = tables.read("problems", sample=[0])
    numbers = figure_numbers(tables, "accuracy_by_length").set_index(["look_back", "num_steps"])
    expected = greedy.groupby(["look_back", "num_steps"])["correct"].mean()
    assert numbers["estimate"].to_dict() == expected.to_dict()
    assert set(numbers["n"]) == {2}


def test_cut_off_and_failed_responses_are_not_under_execution():
    tables = simulated_tables(12, under_rate=0, cut_off=2, failed=1, layers=2)
    under = figure_numbers(tables, "execution_by_length").query("execution == 'under'")
    assert (under["estimate"].max(), under["n"].sum()) == (0, 9)
    assert estimates("under_causes", "under_cause", source=tables).to_dict() == {"cut off": 2 / 11}
    assert estimates("errors_by_step", "measure", source=tables)["not written"].max() == 0


def test_a_copying_model_needs_only_its_last_step():
    deleted = estimates("necessity_by_position", "measure", "liveness", "position")
    deleted = deleted["Deleted", "live steps"]
    assert deleted[0] > 0.8
    assert deleted.drop(0).max() == 0
    prefills = estimates("prefill_effects", "measure", "prefill")["answer changed"]
    assert prefills["all steps, unchanged"] == 0
    assert prefills["unrelated last number"] == 1


def test_a_step_that_holds_the_answer_is_not_shown_as_knowing_it_early():
    frames, info = simulated_run(6, 2, 1, lengths=(4,), under_rate=0)
    frames["problems"]["first_answer"] = "7"
    frames["steps"]["written"] = frames["steps"]["step"].map({1: "7", 2: "8", 3: "9", 4: "7"})
    assert set(figure_numbers(Tables(frames, info), "answer_by_step")["position"]) == {-2, -1, 0}


def test_edits_are_held_against_the_true_graph():
    graded = estimates("edit_reach", "measure", "relation", "distance")["Graded"]
    assert graded["reads it", 1] == pytest.approx(5, abs=0.2)
    assert graded["independent of it", 1] == pytest.approx(0, abs=0.4)
    chain = simulated_tables(4, look_backs=(1,), layers=2)
    assert set(estimates("edit_matrix", "measure", source=chain)["True graph: it depends"]) == {1}


def test_resampling_a_step_keeps_the_steps_before_it():
    positions = figure_numbers(standard(), "answer_settling").groupby("prefill")["position"]
    assert set(positions.max()) == {-1}
    assert set(positions.min()) == {-8}


@pytest.mark.parametrize("name", ["value_formation", "answer_formation"])
def test_formation_is_at_the_planted_layer(name):
    curves = estimates(name, "measure", "target", "layer")
    assert curves["The top choice", "written"].tolist() == [0, 0, 0, 0, 0, 1, 1]
    assert curves["The top choice", "decoy"].max() == 0


def test_the_answer_is_known_only_after_the_last_step():
    known = estimates("answer_by_step", "target", "position")["written"]
    assert known[0] > 0.6 > 0.2 > known.drop(0).max()


def test_lenses_are_compared_only_when_there_are_two():
    with pytest.raises(InterpError, match="nothing to show"):
        figure_numbers(standard(), "lens_comparison")
    frames, info = simulated_run(4, formation_layer=4)
    earlier = simulated_run(4, formation_layer=2)[0]["lens"].assign(lens="tuned")
    earlier = earlier[earlier["problem_id"] != earlier["problem_id"].iloc[0]]
    tables = finished(frames | {"lens": pd.concat([frames["lens"], earlier])}, info)
    shared = frames["lens"].query("problem_id in @earlier.problem_id and target == 'written'")
    counts = figure_numbers(tables, "lens_comparison").query("lens == 'logit'")["n"]
    assert set(counts) == {sum(shared["layer"] == 0)}
    formed = estimates("lens_comparison", "measure", "lens", "layer", source=tables)
    assert formed["The top choice"].idxmax() == ("logit", 4)
    assert formed["The top choice", "tuned"].idxmax() == 2
    top = estimates("value_formation", "measure", "target", "layer", source=tables)
    assert top["The top choice", "written"].idxmax() == 4


def test_attention_figures_find_what_was_planted():
    drop = estimates("attention_drop", "verdict", "measure")["all"]
    assert drop.to_dict() == pytest.approx({"steps in order": 0.4, "steps shuffled": 0.1}, abs=0.04)
    assert estimates("heads", "measure", "layer", "head")["To its operands"].idxmax() == (1, 1)
    mass = estimates("operand_attention", "measure", "layer")
    assert (mass["a true operand"] > 2 * mass["another earlier step"]).all()


def test_the_top_heads_rate_is_its_cell_in_the_figure(monkeypatch):
    monkeypatch.setattr(attention, "ranked_heads", lambda tables: [(1, 1)])
    (observed,) = (rates for rates in attention.RATES if "operand_attention" in rates.measures)
    cell = estimates("heads", "measure", "layer", "head")["To its operands", 1, 1]
    assert cell == pytest.approx(observed.rows(standard())["operand_attention"].mean(), abs=1e-5)


def test_associations_keep_raw_and_adjusted_apart():
    row = standard().read(
        "associations", signal=["answer_attention_late"], outcome=["delete_score"]
    )
    shown = estimates("necessity_associations", "outcome", "signal", "association")
    assert shown["Deleted, graded", "answer attention late"].to_dict() == {
        "raw": row["estimate"].item(),
        "beyond the baseline": row["adjusted"].item(),
    }


def test_a_large_run_is_read_through_one_seeded_sample(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_STEPS", 40)
    sample = sampling.sample_filter(standard())["problem_id"]
    assert sample == sampling.sample_filter(standard())["problem_id"]
    assert 5 <= len(sample) < 20
    assert figure_numbers(standard(), "lens_by_step")["n"].max() <= len(sample)


def test_every_figure_has_labelled_axes_and_intervals():
    for chart, numbers in available(standard()):
        if chart.section == FEATURED:
            continue
        layout = chart.draw(numbers).layout
        assert layout.xaxis.title.text and layout.yaxis.title.text, chart.name
        assert (numbers["low"] <= numbers["high"]).any(), chart.name


def test_runs_are_compared_on_relative_depth_and_in_pairs():
    runs = {
        "small": simulated(
            6, layers=4, formation_layer=1, under_rate=1, model={"training_step": 0}
        ),
        "large": simulated(
            6, layers=8, formation_layer=3, under_rate=0, model={"training_step": 50}
        ),
    }
    formed = estimates("compare_formation", "measure", "run", "depth", source=runs)["Step values"]
    assert formed["small"].idxmax() == formed["large"].idxmax() == 0.5
    assert estimates("compare_paired", "measure", source=runs)["Under-execution"] == -1
    curve = estimates("compare_training", "measure", "length", "training_step", source=runs)
    assert curve["Under-execution", "all lengths"].to_dict() == {0: 1, 50: 0}


def test_a_run_keeps_its_color_where_another_is_missing():
    runs = {"served": free_form(), "hooked": simulated(6, layers=3)}
    for chart, numbers in available(runs):
        traces = [trace for trace in chart.draw(numbers).data if trace.name == "hooked"]
        shades = {trace.line.color or trace.marker.color for trace in traces if trace.hovertext}
        assert shades == {COLORS[1]}, chart.name


def test_hover_texts_have_the_axes_names_and_units_and_no_noise():
    numbers = pd.DataFrame({"x": [1 / 3], "estimate": [0.75], "low": [-1e-17], "high": [1], "n": 8})
    (trace,) = lines(numbers, "x", "Depth (0 is the embedding)", Axis("Accuracy", rate=True)).data
    assert trace.hovertext == ("Depth: 0.333<br>Accuracy: <b>75%</b> (0% to 100%), n = 8",)


def test_a_caption_speaks_only_of_what_is_drawn():
    chart = FIGURES["answer_rates"]
    direct = standard().read("problems", ["problem_id", "correct", "error"])[:10]
    with_direct = chart.numbers(standard().including({"direct": direct}))
    assert "being asked for the answer only" in chart.caption_for(with_direct)
    assert with_direct["n"].tolist()[-2:] == [10, 10]
    assert chart.caption_for(with_direct[:-2]) == "Accuracy counts the first answer."


def test_a_figure_that_cannot_be_drawn_says_why():
    scored = Tables({"problems": standard().read("problems")}, {})
    assert figure(scored, "accuracy_by_length").data
    with pytest.raises(InterpError, match="drawn from lens"):
        figure(scored, "lens_by_step")
    with pytest.raises(InterpError, match=r"no figure 'nope'.*accuracy_by_length"):
        figure(scored, "nope")


def test_the_manual_lists_every_figure():
    manual = (Path(__file__).parents[2] / "docs" / "reports.md").read_text(encoding="utf-8")
    assert [name for name in (*FIGURES, *COMPARISONS) if f"`{name}`" not in manual] == []


def test_the_marks_of_held_out_results_rest_on_as_many_cases_as_their_estimates():
    tables = planted().including(derived())
    tested = set(tables.read("problems", split=["test"])["problem_id"])
    # These count each target's own rows, and lead to whole problems.
    whole = ("value_probes", "error_probes", "answer_only_probes")
    charts = [chart for chart in FIGURES.values() if chart.section in PLANTED]
    for chart in charts:
        numbers = chart.numbers(tables)
        if chart.name in whole:
            assert {name for cases in numbers["cases"] for name in cases.problems} == tested
        else:
            sizes = [len(cases.problems) for cases in numbers["cases"]]
            assert sizes == numbers["n"].tolist() != [], chart.name
