"""Each table of signals against the same quantity worked out with plain transformers."""

import numpy as np
import pytest
import torch
from transformer_lens.tools.analysis import JacobianLens

import interp
from interp.analyses.circuits import patching
from interp.analyses.framework.work import Settings
from interp.analyses.signals import layout
from interp.analyses.signals.attention import boundaries
from interp.analyses.signals.attention import measure as attention
from interp.analyses.signals.fitted_lenses import fitting as fitted_lenses
from interp.analyses.signals.lens import measure as lens
from interp.analyses.signals.probes import measure as activations
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, parse_typed_procedure
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from tests import tiny
from tests.scripted import collect, trace_with

PROBLEM = procedure_problem("p", Call(parse_typed_procedure("S3=S1+S2; S4=S3+S2; S5=S3*S2"), 20, 9))
LINES = [
    "Step 1: S3 = S1 + S2 = 20 + 9 = 29",
    "Step 2: S4 = S3 + S2 = 29 + 9 = 38",
    "Step 3: S5 = S3 * S2 = 29 * 9 = 251",
]
RESPONSE = "\n".join([*LINES, "<answer>251</answer>"])
SETTINGS, PROMPTER = Settings(), Prompter(example_steps=(2,))


def load(plain):
    return interp.load(plain, tokenizer=tiny.tiny_tokenizer())


@pytest.fixture(scope="module")
def plain():
    return tiny.tiny_model(num_hidden_layers=3)


@pytest.fixture(scope="module")
def model(plain):
    return load(plain)


@pytest.fixture(scope="module")
def trace(model):
    return trace_with(model, PROBLEM, RESPONSE, PROMPTER)


@pytest.fixture(scope="module")
def table(model, trace):
    measures = [module.measure for module in (lens, attention, boundaries, activations)]
    measures.append(activations.measure_confidence)
    return collect(row for measure in measures for row in measure(model, [trace], SETTINGS))


@pytest.fixture(scope="module")
def text(trace):
    return trace.prompt + RESPONSE


@pytest.fixture(scope="module")
def span(model, text):
    """The positions of the last occurrence of a piece, or of its first `length` characters."""
    offsets = tiny.tiny_tokenizer()(text, add_special_tokens=False, return_offsets_mapping=True)[
        "offset_mapping"
    ]

    def find(piece, length=None):
        start = text.rindex(piece)
        return [
            i
            for i, (a, b) in enumerate(offsets)
            if a < start + (length or len(piece)) and b > start
        ]

    return find


@pytest.fixture(scope="module")
def maps(plain, model, text):
    return tiny.patterns(plain, model.encode(text)).numpy()


def same(found, expected):
    np.testing.assert_allclose(
        np.asarray(found, float), np.asarray(expected, float).ravel(), atol=3e-4
    )


@pytest.mark.parametrize(
    ("name", "step", "lead", "targets"),
    [
        ("lens", 2, "\n".join(LINES[:2])[:-2], {"written": "38", "expected": "38"}),
        ("lens", 3, "\n".join(LINES)[:-3], {"written": "251", "expected": "261"}),
        ("answer_lens", 1, LINES[0] + "\n<answer>", {"written": "251"}),
        ("answer_lens", 0, "\n".join([*LINES, "<answer>"]), {"written": "251", "expected": "261"}),
    ],
)
@pytest.mark.slow
def test_the_lens_sums_log_probabilities_and_takes_the_worst_rank(
    plain, model, trace, table, name, step, lead, targets
):
    rows = table[name].fillna({"step": 0}).query("step == @step")
    texts = dict(zip(rows["target"], rows["text"], strict=True))
    decoy = texts.pop("decoy")
    assert texts == targets
    assert len(decoy) == len(targets["written"]) and decoy[0] != targets["written"][0]
    for _, own in rows.groupby("target"):
        value = own["text"].iloc[0]
        ids = model.encode(trace.prompt + lead + value)
        logprobs = tiny.lens_logprobs(plain, ids)[:, -len(value) - 1 : -1]
        chosen = logprobs[:, range(len(value)), ids[-len(value) :]]
        assert own["layer"].tolist() == [-1, 0, 1, 2]
        same(own["logprob"], chosen.sum(1))
        assert own["rank"].tolist() == (logprobs > chosen[..., None]).sum(-1).amax(1).tolist()


def test_answer_attention(table, maps, span):
    query = span("251</answer>")[0] - 1
    for step, line in enumerate(LINES, 1):
        rows = table["answer_attention"].query(f"step == {step}")
        same(rows["mass"], maps[:, :, query, span(line)].sum(-1).mean(1))
        assert (rows["shuffled_mass"] != rows["mass"]).all() and rows["shuffled_mass"].between(
            0, 1
        ).all()


def test_step_attention(table, maps, span):
    rows = table["step_attention"].query("step == 3 and source == 2")
    same(rows["mass"], maps[:, :, span(LINES[2])][..., span(LINES[1])].sum(-1).mean((1, 2)))


@pytest.mark.parametrize(
    ("query", "start"), [("step", LINES[2][:-3]), ("before_names", "Step 3: S5 =")]
)
def test_head_attention_is_split_by_the_true_graph(table, maps, span, query, start):
    rows = table["head_attention"].query("step == 3 and query == @query")
    mean = maps[:, :, span(LINES[2], len(start))].mean(2)
    same(rows["operands"], mean[..., span(LINES[0])].sum(-1))
    same(rows["other_steps"], mean[..., span(LINES[1])].sum(-1))
    same(rows["instruction"], mean[..., span("Step 3: S5 = S3 * S2\nFinal", 20)].sum(-1))
    same(rows["sink"], mean[..., 0])
    same(rows.loc[:, "instruction":"other"].sum(axis=1), np.ones(12))


def test_boundaries_see_nothing_of_what_follows(plain, model, trace, table, maps, span, text):
    boundary = span(LINES[2])[0] - 1
    rows = table["boundary_attention"]
    assert set(rows["step"]) == {0, 1, 2}
    expected = maps[:, :, boundary, span("Step 3: S5 = S3 * S2\nFinal", 20)].sum(-1).mean(1)
    same(rows.query("step == 2")["next_instruction"], expected)

    stopped = trace_with(model, PROBLEM, "\n".join([*LINES[:2], "<answer>38</answer>"]), PROMPTER)
    stored = collect(activations.measure(model, [stopped], SETTINGS))["activations"]
    plain = tiny.block_outputs(plain, model.encode(text))[:, boundary]
    for rows in (stored, table["activations"]):
        vectors = np.stack(rows.query("step == 2 and role == 'boundary'")["vector"])
        np.testing.assert_allclose(vectors, plain, rtol=2e-3, atol=1e-3)


def test_entropy_before_a_value(plain, model, table, text, span):
    logprobs = tiny.lens_logprobs(plain, model.encode(text))[-1, span("38")[0] - 1]
    same(
        table["confidence"].query("step == 2")["value_entropy"], -(logprobs.exp() * logprobs).sum()
    )


def test_patching_every_difference_at_the_embedding_gives_the_twin():
    """In one block with uniform attention and no MLP, the spans' effects very nearly add up."""
    plain = tiny.tiny_model(num_hidden_layers=2)
    plain.model.layers[1].self_attn.o_proj.weight.zero_()
    plain.model.layers[0].self_attn.q_proj.weight.zero_()
    model = load(plain)
    call = Call(parse_typed_procedure("S3=S1+S2; S4=S3+S2"), 25, 35)
    traces = [trace_with(model, procedure_problem(str(n), call)) for n in range(4)]
    rows = collect(patching.measure(model, traces, Settings()))["patching"]
    same(rows.query("kind == 'identity'")["logprob_change"], np.zeros(4))
    patched = rows.query("kind == 'counterfactual'")
    assert set(patched["span"]) == {"input", "operand_step"}
    totals = patched.query("layer == -1").groupby("problem_id")["effect"].sum()
    np.testing.assert_allclose(totals, 1, atol=0.1)
    # The second block does not attend, so what the first one wrote at a span goes nowhere.
    same(patched.query("layer == 0")["logprob_change"], np.zeros(8))


def test_patching_tells_the_operands_step_from_the_others(model):
    call = Call(parse_typed_procedure("S3=S1+S2; S4=S3+S2; S5=S3-S4"), 25, 35)
    traces = [trace_with(model, procedure_problem(str(n), call)) for n in range(4)]
    rows = collect(patching.measure(model, traces, Settings()))["patching"].dropna(subset="step")
    assert set(zip(rows["span"], rows["step"], strict=True)) == {
        ("operand_step", 1),
        ("other_step", 2),
    }


def test_the_earliest_query_names_no_operand(model):
    response = f"{LINES[0]}\nStep 2: Add S3 and S2 to get S4 = 38\n<answer>38</answer>"
    trace = trace_with(model, PROBLEM, response)
    query = layout.queries(trace, trace.steps[1])["before_names"]
    assert "S3" not in model.decode(trace.ids[query.start : query.stop])


def test_the_way_that_a_response_stops_does_not_move_its_last_boundary(model):
    steps = "\n".join(LINES[:2])
    endings = [f"\n{LINES[2]}", "\n<answer>38</answer>", "\n \n<answer>38</answer>"]
    found = [trace_with(model, PROBLEM, steps + end) for end in endings]
    assert len({layout.boundary(trace, 2) for trace in found}) == 1
    abrupt = activations.measure(model, [trace_with(model, PROBLEM, steps)], SETTINGS)
    assert set(collect(abrupt)["activations"].query("role == 'boundary'")["step"]) == {0, 1}


def test_the_tuned_lens_undoes_a_planted_shift_that_blinds_the_logit_lens():
    plain = tiny.tiny_model(mlp_bias=True)
    last = plain.model.layers[1]
    last.self_attn.o_proj.weight.zero_()
    last.mlp.down_proj.weight.zero_()
    last.mlp.down_proj.bias.copy_(torch.linspace(-30, 30, 32))
    model = load(plain)
    *fitting, new = (trace_with(model, p) for p in bounded_problems(4, 2, 7, seed=0))
    tuned = fitted_lenses.fit_tuned(model, fitting, Settings())

    def gap(*options):
        rows = collect(lens.measure(model, [new], Settings(), *options))["lens"]
        return np.abs(
            rows.query("layer == 0")["logprob"].to_numpy() - rows.query("layer == 1")["logprob"]
        ).mean()

    assert gap(lens.Lens("tuned", tuned.layers, tuned.translate)) < 0.05 * gap()


def test_the_jacobian_lens_is_transformer_lens_own(model, trace):
    ours = fitted_lenses.fit_jacobian(model, [trace], SETTINGS)
    theirs = JacobianLens.fit(
        model.bridge,
        [RESPONSE],
        corpus="test",
        max_seq_len=40,
        skip_first_positions=4,
        show_progress=False,
    )
    (seen,) = layout.residuals(model, [trace], [interp.at(positions=[9, 40])], ours.layers)
    torch.testing.assert_close(ours.translate(seen)[1], theirs.transport(seen[1], 1))
