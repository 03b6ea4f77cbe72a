"""Gradients, contrasts, the split of a logit and paths, each against a plainer way to the same."""

import pytest
import torch
from torch.testing import assert_close

from interp import Hook, InterpError, Model, at, hide
from interp.model.engine import outline
from tests import tiny
from tests.model import reference

CLOSE = {"atol": 2e-3, "rtol": 2e-3}
PROMPT, LAST = "Step 1: S3 = S1 + S2 = 17 + 25 = ", at(positions=-3)
VALUE = at(span=(0, 2))


@pytest.fixture(scope="module", params=["packed", "plain"])
def case(request):
    plain = tiny.tiny_model(num_hidden_layers=3).requires_grad_()
    model = Model(tiny.tiny_engine(plain, packed=request.param == "packed"))
    return plain, model, model.trace(PROMPT, "42")


def test_a_gradient_reaches_the_hook_alone_and_leaves_the_cache_clean(case):
    plain, model, trace = case
    site, positions = "blocks.0.attn.hook_k", [len(trace.ids) - 6, len(trace.ids) - 4]
    asked = [len(trace.ids) - 1, 2, positions[0]]
    clean = model.logits(trace, at(positions=asked))
    ours, theirs = (torch.ones(2, 8, requires_grad=True) for _ in range(2))
    hook = Hook(site, lambda k: k.add_(ours), at(positions=positions))
    model._engine.take_usage()
    logits, unhooked = model.logits([trace] * 2, at(positions=asked), [[hook], []], grad=True)
    if not model._engine.plain_reason:
        assert model._engine.take_usage() == {"forwards": 1, "hooked_tokens": 6}
    logits.square().sum().backward()
    assert all(weight.grad is None for weight in plain.parameters())
    expected = reference.run(plain, trace.ids, [(site, lambda k: k + theirs, positions)])[asked]
    assert_close(logits, expected, **CLOSE)
    assert_close(ours.grad, *torch.autograd.grad(expected.square().sum(), theirs), **CLOSE)
    assert_close(unhooked, clean, **CLOSE)
    assert_close(model.logits(trace, at(positions=asked)), clean)

    with pytest.raises(InterpError, match="grad=True"):
        model.score(trace, VALUE, hook)
    with pytest.raises(InterpError, match="grad=True"):
        model.generate(PROMPT, hook, max_tokens=1)
    with torch.no_grad():
        assert model.generate(PROMPT, hook, max_tokens=1).fired == [positions]
        assert_close(model.logits(trace, at(positions=asked), hook), expected, **CLOSE)


def test_a_factor_on_scores_has_the_slope_as_its_gradient(case):
    _, model, trace = case
    factor = torch.tensor(0.7, requires_grad=True)

    def score(factor):
        scale = Hook("blocks.1.attn.hook_attn_scores", lambda scores: scores * factor)
        return model.score(trace, VALUE, [hide([(1, 0)], at(positions=[1, 2])), scale], grad=True)

    score(factor).sum().backward()
    slope = (score(0.705) - score(0.695)).item() / 0.01
    assert abs(slope) > 0.05
    assert factor.grad.item() == pytest.approx(slope, abs=0.005)


def test_the_default_place_of_a_plain_text_is_its_response_and_a_mask_is_no_place(case):
    _, model, trace = case
    assert trace.positions(at()) == trace.positions(at(part="response"))
    assert model.score(trace) == pytest.approx(model.score(trace, VALUE))
    with pytest.raises(InterpError, match="whole numbers"):
        at(positions=torch.tensor(trace.ids) == 5)


@pytest.mark.parametrize("family", ["llama", pytest.param("gpt2", marks=pytest.mark.slow)])
@torch.no_grad()
def test_variants_skip_the_blocks_below_their_hooks(family):
    plain = tiny.tiny_model(family, num_hidden_layers=3)
    model, rows = Model(tiny.tiny_engine(plain)), []
    traces = [model.trace(prompt, "42") for prompt in (PROMPT, PROMPT.replace("17", "80"))]
    positions = list(range(len(traces[0].ids)))
    sites = [f"blocks.{n}.{kind}" for n in (2, 0, 1) for kind in ("hook_resid_pre", "attn.hook_v")]
    variants = [(t, (s, torch.neg, positions[n:])) for t in traces for s in sites for n in (0, 3)]
    hooks = [[Hook(site, f, at(positions=where))] for _, (site, f, where) in variants]
    # A small pass cuts a variant in two.
    model._engine.budget.tokens = 50
    with model._engine.held():
        first_mlp = model._engine.anatomy.outline.blocks[0].mlp
        with first_mlp.register_forward_pre_hook(lambda _, x: rows.append(x[0].shape[1])):
            found = model.logits([trace for trace, _ in variants], at(positions=positions), hooks)
    assert sum(rows) < 0.6 * len(variants) * len(positions)
    for logits, (trace, edit) in zip(found, variants, strict=True):
        assert_close(logits, reference.run(plain, trace.ids, [edit]), **CLOSE)
    clean = model.logits(traces[0], at(positions=positions))
    assert_close(clean, reference.run(plain, traces[0].ids), **CLOSE)


def test_an_overflow_under_grad_spares_the_other_traces(case):
    _, model, trace = case
    hook = Hook("blocks.0.hook_mlp_out", lambda x: x * torch.inf, LAST)
    harmless = Hook(hook.site, lambda x: x, LAST)
    broken, sound = model.score([trace] * 2, VALUE, [[hook], [harmless]], grad=True)
    assert broken.isnan().all()
    assert sound.tolist() == pytest.approx(model.score(trace, VALUE), abs=1e-3)


def test_attribute_under_hooks_explains_a_contrast(case):
    plain, model, trace = case
    position, (two, seven), keys = len(trace.ids) - 2, model.encode("27"), [3, 4, 5]
    edits = [
        ("blocks.0.attn.hook_v", lambda v: -v, [4, position]),
        ("blocks.1.attn.hook_attn_scores", lambda scores: scores / 2, [position]),
    ]
    hooks = [Hook(site, function, at(positions=where)) for site, function, where in edits]
    found = model.attribute(trace, VALUE, at(positions=keys), hooks, contrast=("42", "47"))

    # Moving each head's pattern towards that without the keys has the effect as its slope.
    shares = torch.zeros(4, 1, 1, requires_grad=True)

    def towards(pattern):
        without = pattern.detach().index_fill(2, torch.tensor(keys), 0)
        return pattern + shares * (pattern.detach() - without / without.sum(-1, True))

    edits.append(("blocks.1.attn.hook_pattern", towards, [position]))
    logits = reference.run(plain, trace.ids, edits)[position]
    (slopes,) = torch.autograd.grad(logits[two] - logits[seven], shares)
    assert slopes.abs().max() > 0.01
    assert_close(found.effect[1], slopes, **CLOSE)


def test_the_parts_of_a_contrast_sum_to_it_under_hooks(case):
    _, model, trace = case
    hook = Hook("blocks.2.hook_attn_out", lambda x: x + 1, LAST)
    tokens = model.encode("47")
    clean, hooked = model.split_logit([trace] * 2, LAST, [[], [hook]], contrast=tuple(tokens))
    first, second = model.logits(trace, LAST, hook)[0, tokens]
    for parts, whole in ((hooked.logit, first), (hooked.margin, first - second)):
        assert_close(sum(part.sum() for part in vars(parts).values()), whole, **CLOSE)
    # The heads' parts change only by the final norm's scale.
    ratios = hooked.margin.heads / clean.margin.heads
    assert_close(ratios, ratios.median().expand_as(ratios), atol=0.01, rtol=0)
    assert model.split_logit(trace, at(step=9)).margin.heads.isnan().all()


@pytest.mark.parametrize(
    ("contrast", "message"),
    [
        (("4", "42"), "differ in no token"),
        (("51", "52"), "goes on otherwise"),
        (("4", 10**6), "a text or a token id"),
        ("42", "is a pair"),
        ([("4", "5")] * 2, "2 contrasts for 1"),
    ],
)
def test_a_contrast_that_cannot_be_taken_is_refused(case, contrast, message):
    _, model, trace = case
    with pytest.raises(InterpError, match=message):
        model.split_logit(trace, VALUE, contrast=contrast)


@pytest.mark.parametrize(("sender", "into"), [((0, 1), "q"), ((0, "mlp"), "k"), ((1, 2), "v")])
@torch.no_grad()
def test_a_path_is_that_of_three_plain_passes(case, sender, into):
    plain, model, trace = case
    donor, positions = model.trace(PROMPT.replace("17", "80"), "42"), list(range(len(trace.ids)))
    site = f"blocks.{sender[0]}.{'hook_mlp_out' if 'mlp' in sender else 'attn.hook_z'}"
    held = [f"blocks.{layer}.attn.hook_z" for layer in (0, 1)]
    written = {name: reference.read(plain, trace.ids, name, positions) for name in [*held, site]}
    part = slice(None) if "mlp" in sender else sender[1]
    written[site][:, part] = reference.read(plain, donor.ids, site, positions)[:, part]
    edits = [(name, lambda _, x=x: x, positions) for name, x in written.items()]
    receiver, head = f"blocks.2.attn.hook_{into}", 3 if into == "q" else 1
    inputs = reference.read(plain, trace.ids, receiver, positions)
    inputs[:, head] = reference.read(plain, trace.ids, receiver, positions, edits)[:, head]
    expected = reference.run(plain, trace.ids, [(receiver, lambda _: inputs, positions)])

    where = at(positions=positions)
    hooks = model.patch_path(trace, donor, sender, [(2, 3)], into, where)
    assert_close(model.logits(trace, where, hooks), expected, **CLOSE)
    assert (expected - model.logits(trace, where)).abs().max() > 0.05
    with pytest.raises(InterpError, match="before the last receiver"):
        model.patch_path(trace, donor, sender, [(0, 3)], into, where)
    with pytest.raises(InterpError, match="There are values for"):
        model.patch_path(trace, model.trace("S", "4"), sender, [(2, 3)], into, at(part="prompt"))


@pytest.mark.parametrize(
    ("kind", "module", "is_input"),
    [
        ("attn.hook_q", "self_attn.o_proj", False),
        ("attn.hook_k", "self_attn.v_proj", False),
        ("attn.hook_v", "self_attn.k_proj", False),
        ("hook_resid_mid", "mlp", True),
    ],
)
def test_a_site_at_the_wrong_module_is_lost(monkeypatch, kind, module, is_input):
    monkeypatch.setitem(outline._IN_LLAMA, kind, (module, is_input))
    lost = Model(tiny.tiny_engine()).lost_sites
    assert {f"blocks.{layer}.{kind}" for layer in (0, 1)} <= set(lost)
