"""The pipeline of edges against plain transformers, and what the analyses on it find."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp.analyses.circuits import graph, knockout, patching, prediction
from interp.analyses.circuits.controls import paired_claim
from interp.analyses.circuits.edges import (
    attribute_steps,
    by_attention,
    by_attribution,
    by_knockout,
    edge_table,
    step_nodes,
)
from interp.analyses.circuits.heads import rank_heads
from interp.analyses.circuits.nodes import Node, PromptPart, input_positions, prompt_parts
from interp.analyses.circuits.recovery import labelled_edges, recovery
from interp.analyses.framework.work import Settings
from interp.analyses.signals.layout import instructions, queries, span
from interp.analyses.summary import analyze
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, parse_typed_procedure
from interp.stats.responses import STEP
from interp.stats.tables import Tables
from tests import tiny
from tests.analyses.planted import only, planted
from tests.analyses.test_attribution import planted as fetch_head
from tests.scripted import collect, trace_with

same = partial(np.testing.assert_allclose, atol=2e-4)


@pytest.fixture(scope="module")
def plain():
    return tiny.tiny_model(num_hidden_layers=3)


@pytest.fixture(scope="module")
def model(plain):
    return interp.load(plain, tokenizer=tiny.tiny_tokenizer())


@pytest.fixture(scope="module")
def trace(model):
    problem = procedure_problem("p", Call(parse_typed_procedure("S3=S1+S2; S4=S3+S2"), 20, 9))
    text = "Step 1: S3 = S1 + S2 = 20 + 9 = 29\nStep 2: S4 = S3 + S2 = 29 + 9 = 38\n"
    return trace_with(model, problem, f"{text}<answer>38</answer>")


def plain_change(plain, trace, targets, keys):
    """The change in log-probability under a mask that hides the keys from the targets."""
    ids, targets = torch.tensor([trace.ids]), torch.tensor(targets)
    causal = torch.full((ids.shape[1],) * 2, -1e30).triu(1)
    hidden = causal.clone()
    hidden[targets[:, None], list(keys)] = -1e30
    with torch.no_grad():
        logits = [plain(ids, attention_mask=m[None, None]).logits[0] for m in (causal, hidden)]
    before, after = (x.log_softmax(-1)[targets, ids[0, targets + 1]].sum() for x in logits)
    return (after - before).item()


def test_the_prompts_lines_can_be_sources_and_later_text_cannot(plain, model, trace):
    first = span(trace, trace.steps[0])
    sources = [Node(f"line {n}", line) for n, line in instructions(trace).items()]
    later = Node("later", span(trace, trace.steps[1]))
    method = partial(by_knockout, odds=False)
    edges = edge_table(model, trace, [Node("first", first)], [*sources, later], method)
    assert sorted(edge.source for edge in edges) == ["line 1", "line 2"]
    same(
        [-edge.score for edge in edges],
        [plain_change(plain, trace, first, s.positions) for s in sources],
    )
    assert edge_table(model, trace, [Node("first", first)], [later], by_attention) == []


@pytest.mark.parametrize(
    ("family", "inputs", "last_line"),
    [
        ("arithmetic", ["x = 44", "y = 32"], "Final Step: Return S6"),
        ("variables", [], "What is l?"),
        ("program", ["a = 43", "b = 38"], None),
        ("boxes", ["Box A holds the ticket", "Box B holds the fork"], "What is in box B?"),
    ],
)
def test_the_parts_of_a_prompt_are_found_in_every_family(model, family, inputs, last_line):
    (problem,) = interp.problems(family, steps=4, n=1, seed=0)
    trace = model.trace(problem, "")
    texts = {
        part: trace.prompt[a:b] for part, (a, b) in prompt_parts(problem, trace.prompt).items()
    }
    lines = [texts[PromptPart("instruction", number)] for number in range(1, 5)]
    assert lines == [step.instruction for step in problem.steps]
    assert [text for part, text in texts.items() if part.kind == "input"][:2] == inputs
    assert texts.get(PromptPart("last_line")) == last_line
    for number, example in enumerate(problem.prompter.examples(problem), 1):
        solution = [t for p, t in texts.items() if p.example == number and p.kind != "example_line"]
        assert sorted(solution) == sorted(example.solution().splitlines())
    for name, positions in list(input_positions(trace).items())[:2]:
        value = model.decode(trace.ids[positions.start : positions.stop])
        assert value.strip() == str(problem.inputs[name])


def test_edges_from_the_prompt_leave_those_between_steps_as_they_are(model, trace):
    tables = collect(attribute_steps(model, [trace], Settings()))
    alone = edge_table(model, trace, *step_nodes(trace), by_attribution)
    same(tables["dependencies"].score, [edge.score for edge in alone])
    effects = alone[0].parts
    same(
        tables["dependencies"].support[0],
        effects[effects > 0].sum() + effects[effects < 0].sum() / 2,
    )
    where = {"step": 2, "stage": "fetch", "name": "S2", "method": "attribution"}
    plain = model.attribute(trace, interp.at(2, "operands"), interp.at(prompt_text="y = 9"))
    same(only(tables["prompt_dependencies"], **where).score, plain.effect.sum())


def test_a_control_is_paired_with_its_own_response():
    sizes = np.arange(8) * 10.0
    rows = pd.DataFrame({"problem_id": [*"abcdefgh"] * 2, "span": ["tested"] * 8 + ["control"] * 8})
    rows = rows.assign(source_id=rows["problem_id"], logprob_change=[*(sizes + 1), *sizes])
    # A response with no control is left out.
    (claim,) = paired_claim(rows[:-1], {"span": "tested"}, {"span": "control"}, "name", "it is")
    assert claim.verdict == "yes" and claim.estimate.n == 7
    same([claim.difference.low, claim.difference.high], 1)


def test_edge_attention_is_each_heads_mass_before_the_operands_values(plain, model, trace):
    rows = collect(graph.measure_attention(model, [trace], Settings()))["edge_attention"]
    assert set(zip(rows.step, rows.source, strict=True)) == {(2, 1)}
    reading = queries(trace, trace.steps[1])["before_values"]
    assert model.decode(trace.ids[reading.start : reading.stop]).strip().endswith("S3 + S2 =")
    with torch.no_grad():
        maps = torch.cat(plain(torch.tensor([trace.ids]), output_attentions=True).attentions)
    expected = maps[:, :, reading][..., span(trace, trace.steps[0])].sum(-1).mean(-1)
    same(only(rows, query="before_values").mass, expected.flatten())


def test_knockout_equals_a_plain_mask_and_its_control_is_zero(plain, model, trace):
    rows = collect(knockout.measure(model, [trace], Settings()))["knockout"]
    step = trace.steps[1]
    targets = range(queries(trace, step)["before_names"][-1], span(trace, step)[-1])
    for name, keys in {
        "step": span(trace, trace.steps[0]),
        "instruction": instructions(trace)[2],
    }.items():
        same(
            only(rows, span=name, band="all").logprob_change,
            plain_change(plain, trace, targets, keys),
        )
    same(only(rows, span="none").logprob_change, 0)
    assert rows.query("span == 'operands'").logprob_change.nunique() == 4


def test_heads_are_ranked_on_dev_alone():
    effects = {"split": ["dev", "dev", "test", "test"], "layer": 0, "head": [0, 1, 0, 1]}
    heads = rank_heads(pd.DataFrame(effects | {"effect": [1.0, 3.0, 90.0, 10.0]}))
    assert heads[["head", "rank", "share", "test_share"]].to_numpy().tolist() == [
        [1, 1, 0.75, 0.1],
        [0, 2, 0.25, 0.9],
    ]


@pytest.mark.slow
def test_a_graph_that_only_knows_positions_does_not_beat_its_baseline():
    edges = labelled_edges(planted())
    usual = edges.groupby(["step", "source", "look_back"])["label"].transform("mean")
    row = next(recovery(edges, edges.assign(score=usual), 0))
    assert row["estimate"] > row["recency"] + 0.05
    assert row["baseline"] == pytest.approx(row["estimate"], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0, 4])
def test_fitted_heads_find_a_planted_graph_and_none_in_noise(signal):
    edges = labelled_edges(planted())
    logs = np.random.default_rng(0).normal(-6, 1, (len(edges), 6))
    logs[:, 4] += signal * edges["label"]
    rows = edges[[*STEP, "source"]].assign(query="before_values", mass=list(np.exp(logs)))
    tables = planted().including({"edge_attention": rows})
    tables = tables.including(graph.ANALYSIS.summarize(tables))
    claim = next(graph.claims(tables))
    # Over all edges, even noise gives away how many sources a step has.
    matched = only(tables.read("graph_scores"), query="before_values", subset="matched")
    assert matched.estimate == pytest.approx(1 if signal else 0.5, abs=0.06)
    assert (claim.difference.estimate > 0) == bool(signal)


@pytest.mark.slow
def test_what_the_text_gives_away_is_not_credited_to_the_graph():
    def by_size(steps):
        return steps.assign(edit_score=steps["written"].astype(float).abs())

    tables = planted(changed={"steps": by_size})
    steps = tables.read("steps")
    tables = tables.including({"step_paths": steps[STEP].assign(reach=steps["edit_score"])})
    (row,) = prediction.necessity_scores(["edit_score"], tables)
    assert row["estimate"] == pytest.approx(1) and row["gain"] < 0.05


def test_patching_is_a_ratio_of_means():
    problems = pd.DataFrame({"problem_id": ["a", "b"]})
    rows = problems.assign(kind="counterfactual", span="input", layer=0)
    rows = rows.assign(logprob_change=[0.5, 4.5], full_effect=[0.1, 9.9])
    (row,) = patching.patching_effects.compute(Tables({"problems": problems, "patching": rows}, {}))
    assert row["estimate"] == 0.5


@pytest.mark.slow
def test_every_analysis_finds_the_planted_head_and_graph_in_faithful(tmp_path, unreported):
    limits = {"edge_knockout": 0, "patching": 8, "prefills": 12}
    options = {"steps": 6, "n": 12, "prefills": "edit", "limits": limits, "progress": False}
    run = interp.run("faithful", out=tmp_path, analyses="graph,patching,prediction", **options)
    findings = run.table("findings").set_index("measure")
    assert findings.estimate["graph_auroc"] > 0.95 and findings.estimate["necessity_spearman"] > 0.5
    assert (findings.verdict[["graph_auroc", "knockout_instruction"]] == "yes").all()
    assert findings.estimate["knockout_operands"] < findings.baseline["knockout_operands"] - 0.5
    assert findings.estimate["patched_operand"] > findings.baseline["patched_operand"]
    first = only(run.table("fetch_heads"), rank=1)
    assert (first.layer, first.head) == fetch_head("faithful")

    # A share of nearly nothing is no finding.
    tables = Tables(tmp_path, run.info | {"study": {"analyses": ["attribution"]}})
    weak = run.table("head_effects").assign(effect=lambda rows: rows["effect"] / 1e4)
    claim = only(
        analyze(tables.including({"head_effects": weak}))[0]["findings"], measure="fetch_heads"
    )
    assert claim.verdict == "not shown" and "worth only 0.0 nats" in claim.text


@pytest.mark.slow
def test_attention_ranks_a_few_problems_alone_and_none_beside_attribution(tmp_path, unreported):
    head = "{}.{}".format(*fetch_head("faithful"))
    study = partial(interp.run, "faithful", steps=5, n=20, progress=False)
    alone = study(out=tmp_path / "alone", analyses="attention")
    assert alone.table("dev_head_effects")["problem_id"].nunique() == 8
    limits = dict.fromkeys(["logit_attribution", "edge_knockout", "barring", "pointing"], 0)
    both = study(out=tmp_path / "both", analyses="attention,attribution", limits=limits)
    assert "dev_head_effects" not in both.tables
    for run in (alone, both):
        assert only(run.table("rates"), measure="operand_attention", by="head").level == head
