"""The analysis `attribution`, on models whose graph and heads are known."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import interp
from interp.analyses.circuits.attribution import direct
from interp.analyses.circuits.edges import attribute_steps, knock_out_steps, step_nodes
from interp.analyses.circuits.prediction import reach, step_paths
from interp.analyses.framework.work import Settings
from interp.model.known import find_model
from interp.report.figures import FIGURES
from interp.stats.tables import Tables
from tests import tiny
from tests.runs.small import without_page

QUICK = {"steps": [8], "prefills": ["edit"], "analyses": ["necessity", "attribution"]}
LIMITS = {"edge_knockout": 2, "barring": 5, "pointing": 5, "logit_attribution": 5}


def planted(name):
    config = json.loads(Path(find_model(name), "config.json").read_text(encoding="utf-8"))
    return tuple(config["planted_heads"]["fetch"])


def table(output, name):
    return pd.concat(pd.DataFrame(rows) for own, rows in output if own == name)


@pytest.fixture(scope="module")
def model():
    return interp.load("faithful", device="cpu", dtype="float32")


@pytest.fixture(scope="module")
def faithful(tmp_path_factory):
    out = tmp_path_factory.mktemp("faithful")
    with without_page():
        interp.run("faithful", out=out, n=16, limits=LIMITS, progress=False, **QUICK)
    return lambda name: pd.read_parquet(out / f"{name}.parquet")


def problem(text, **options):
    (sample,) = interp.problems("variables", steps=2, n=1, examples=0, **options)
    return replace(sample.family.parse(text), prompter=sample.prompter)


@pytest.mark.slow
class TestFaithful:
    def test_the_graph_is_found_and_predicts_necessity(self, faithful):
        findings = faithful("findings").set_index("measure")
        for name in ("used_graph_auroc", "necessity_from_graph"):
            assert findings.estimate[name] >= max(0.95, findings.baseline[name] + 0.15)
        concluded = findings.query("topic in ['inside', 'graph']").verdict
        assert concluded.to_dict() == {"fetch_heads": "yes", "necessity_from_graph": "yes"}
        assert set(faithful("dependencies").method) == {"attribution", "attention", "knockout"}
        agreement = faithful("graph_agreement").set_index("measure").estimate
        assert (agreement[["true_edges_used", "used_edges_true", "steps_alike"]] == 1).all()
        links = faithful("associations").set_index(["signal", "outcome"])
        assert links.q["graph_reach", "edit_changed"] < 0.01

    def test_the_planted_head_is_found_and_confirmed(self, faithful):
        best = faithful("fetch_heads").set_index("rank").loc[1]
        assert (best["layer"], best["head"]) == planted("faithful") and best["test_share"] > 0.9
        curve = faithful("fetch_curve").set_index(["test", "head_set", "heads"]).estimate
        assert curve["removed", "top", 0] == curve["removed", "random", 1] == 1
        assert curve["removed", "top", 1] < 0.65

    def test_a_step_finds_its_own_line_in_the_prompt(self, faithful):
        edges = faithful("prompt_dependencies").query("method == 'attribution'")
        edges = edges.query("stage == 'instruction'").sort_values("score")
        strongest = edges.groupby(["problem_id", "step"]).tail(1)
        assert len(strongest) == 16 * 8
        assert (strongest.kind == "instruction").all() and (
            strongest.number == strongest.step
        ).all()

    def test_pointing_breaks_nothing_in_a_model_that_is_right(self, faithful):
        effects = faithful("pointing_effects").query("condition == 'top_heads'")
        assert effects[["outcome", "estimate"]].to_numpy().tolist() == [["broken", 0]]

    def test_copied_values_come_from_the_planted_layer(self, faithful):
        origins = faithful("value_origins").query("role == 'answer'").dropna(subset="layer")
        most = origins.sort_values("estimate").iloc[-1]
        assert (most["part"], most["layer"]) == ("attention", planted("faithful")[0])


@pytest.mark.slow
def test_no_necessity_is_found_in_decorative(tmp_path, unreported):
    limits = dict.fromkeys(LIMITS, 0)
    interp.run("decorative", out=tmp_path, n=10, limits=limits, progress=False, **QUICK)
    finding = pd.read_parquet(tmp_path / "findings.parquet").set_index("measure").reason
    assert finding["necessity_from_graph"].startswith("edit_changed does not vary")
    assert pd.read_parquet(tmp_path / "step_paths.parquet").reach.max() < 0.01
    links = pd.read_parquet(tmp_path / "associations.parquet")
    assert len(links) and not (links.q < 0.05).any()


@pytest.mark.slow
def test_the_answer_of_decorative_depends_on_no_step(model):
    asked = problem("a = 17\nc = 42\nb = a\nd = c\nWhat is b?")
    decorative = interp.load("decorative", device="cpu", dtype="float32")
    for own, sources in ((model, [3]), (decorative, [])):
        traces = own.generate([asked])
        for work in (attribute_steps, knock_out_steps):
            edges = table(work(own, traces, Settings()), "dependencies")
            edges = edges[edges.step.isna() & (edges.method != "attention")]
            assert len(edges) == 4 and edges.source[edges.score.abs() > 1].tolist() == sources


def test_values_with_no_restated_operand_read_by_the_value(model):
    asked = problem("a = 17\nc = 42\nb = a\nWhat is b?", format="values")
    trace = model.trace(asked, "a = 17\nc = 42\nb = 17\n<answer>17</answer>")
    assert step_nodes(trace)[0][2].positions == trace.positions(interp.at(3, "before_value"))


@pytest.mark.slow
def test_free_text_has_an_edge_for_every_pair_of_sentences(monkeypatch):
    model = interp.Model(tiny.tiny_engine())
    text = "Ann has 3 pens.\nShe likes them.\nShe buys 4 more.\nThat makes 7.\n<answer>7</answer>"
    traces = [model.trace(interp.Problem("How many pens?", answer=7), text)]
    whole = table(attribute_steps(model, traces, Settings()), "dependencies")
    knocked = table(knock_out_steps(model, traces, Settings()), "dependencies")
    pairs = {(step, source) for step in (2, 3, 4, 5) for source in range(1, step)}
    for _, rows in pd.concat([whole, knocked]).fillna({"step": 5}).groupby("method"):
        assert set(zip(rows.step, rows.source, strict=True)) == pairs and rows.score.all()
    roles = table(direct.measure(model, traces, Settings()), "logit_attribution")
    assert set(roles.role) == {"number", "answer"}

    monkeypatch.setattr("interp.analyses.circuits.edges._TARGETS", 1)
    monkeypatch.setattr("interp.analyses.circuits.edges._KNOCKED_STEPS", 2)
    apart = table(attribute_steps(model, traces, Settings()), "dependencies")
    assert sorted(apart.score) == pytest.approx(sorted(whole.score), abs=1e-3)
    assert len(table(knock_out_steps(model, traces, Settings()), "dependencies")) == 3


def test_reach_follows_steps_that_were_written_out_of_order():
    scores = pd.DataFrame({1: [0, 1.0, -5], 2: [0, 0, 0], -1: [1.0, 0, 0]}, index=[1, 2, 3])
    assert reach(scores).tolist() == [0.5, 0.25, 0]


def test_a_step_whose_value_is_the_answer_ends_a_path():
    step = {"problem_id": "a", "step": [1, 2], "value_start": [5, 20]}
    edges = {"problem_id": "a", "step": [2, None], "source": 1, "method": "attribution"}
    frames = {
        "problems": pd.DataFrame({"problem_id": ["a"], "answer_start": 20}),
        "steps": pd.DataFrame(step),
        "dependencies": pd.DataFrame(edges | {"score": [3.0, 0.0]}).astype({"step": "Int64"}),
    }
    found = step_paths(Tables(frames, {}))
    assert found[["step", "reach"]].to_numpy().tolist() == [[1, 0.75], [2, 1]]


def test_the_edit_matrix_of_free_text_is_graded():
    rows = {"problem_id": ["a", "b"], "step": 1, "later_step": 3, "logprob_change": [-1.0, -3.0]}
    numbers = FIGURES["edit_matrix"].numbers(Tables({"edit_effects": pd.DataFrame(rows)}, {}))
    assert numbers[["step", "later_step", "estimate"]].to_numpy().tolist() == [[1, 3, 2]]
