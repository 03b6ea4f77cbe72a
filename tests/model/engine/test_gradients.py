"""`Model.attribute` against autograd on plain transformers, and against finite differences."""

import copy
import weakref
from dataclasses import replace

import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from interp import Hook, Model, at, hide
from interp.analyses.circuits.attribution.direct import _by_value
from interp.analyses.circuits.edges import ATTRIBUTION
from interp.analyses.framework.work import Settings
from interp.errors import InterpWarning
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.engine import gradients
from tests import tiny
from tests.model import reference

pytestmark = pytest.mark.slow

PROBLEM = replace(bounded_problems(3, 2, 1, seed=0)[0], prompter=Prompter(template="{question}"))
CASES = [(family, True) for family in tiny.FAMILIES] + [("gemma2", False)]
VALUES = at(part="value")


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[0] + "-plain" * (not case[1]))
def case(request):
    family, packed = request.param
    plain = tiny.tiny_model(family)
    model = Model(tiny.tiny_engine(copy.deepcopy(plain), packed=packed))
    return family, plain, model, model.trace(PROBLEM, PROBLEM.solution())


@pytest.fixture(scope="module")
def llama():
    model = Model(tiny.tiny_engine())
    return model, model.trace(PROBLEM, PROBLEM.solution())


def log_odds(logits, ids, positions):
    own = logits.double().softmax(-1)[range(len(positions)), [ids[p + 1] for p in positions]]
    return (own / (1 - own)).log().sum()


def by_autograd(plain, ids, queries, keys):
    """The gradient at the scores, and the mass, with every other position's stream detached."""
    scores, own = [], torch.isin(torch.arange(len(ids)), torch.tensor(queries))[:, None]

    class Softmax(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.nn.functional.softmax and args[0].ndim == 4:
                scores.append(args[0].requires_grad_())
            return function(*args, **kwargs or {})

    def detach(module, args):
        return torch.where(own, args[0], args[0].detach()), *args[1:]

    blocks = reference.child(plain.base_model, "layers", "h")
    handles = [block.register_forward_pre_hook(detach) for block in blocks]
    with Softmax():
        logits = plain(torch.tensor([ids]), use_cache=False).logits[0, queries]
    for handle in handles:
        handle.remove()
    slopes = torch.cat(torch.autograd.grad(log_odds(logits, ids, queries), scores))
    patterns = torch.cat(scores).detach().softmax(-1)
    return (
        torch.stack([x[:, :, queries][..., group].sum(-1) for group in keys], -1)
        for x in (slopes, patterns)
    )


def test_it_equals_autograd_on_the_plain_model(case):
    _, plain, model, trace = case
    targets = at(step=[2, 3])
    keys = [*VALUES.groups(trace), list(range(1, 4))]
    found = model.attribute(trace, targets, at(positions=keys))
    for target, queries in enumerate(targets.predictors(trace)):
        slope, mass = by_autograd(plain, trace.ids, queries, keys)
        assert_close(found.attention[:, :, target], mass.mean(2), atol=1e-4, rtol=1e-3)
        # Taking a share m of the softmax away is 1 / (1 - m) times the gradient at the scores.
        expected = (slope / (1 - mass)).sum(2)
        assert expected.abs().max() > 0.01
        assert_close(found.effect[:, :, target], expected, atol=2e-3, rtol=5e-3)


def test_an_effect_is_the_slope_of_a_small_step_towards_the_knockout(llama):
    model, trace = llama
    queries = VALUES.predictors(trace)[2][:1]
    keys, where, step = trace.positions(at(step=2)), at(positions=queries), 0.01
    found = model.attribute(trace, where, at(positions=keys)).effect[..., 0, 0]

    def odds(layer, head, share):
        def move(pattern):
            without = pattern[head].clone()
            without[:, keys] = 0
            pattern[head] += share * (without / without.sum(-1, keepdim=True) - pattern[head])

        hook = Hook(f"blocks.{layer}.attn.hook_pattern", move, where)
        return log_odds(model.logits(trace, where, [hook]), trace.ids, queries)

    heads = [(layer, head) for layer in range(model.layers) for head in range(model.heads)]
    slopes = [(odds(*head, -step) - odds(*head, step)) / (2 * step) for head in heads]
    assert found.abs().max() > 0.1
    assert_close(found.flatten(), torch.stack(slopes).float(), atol=5e-3, rtol=2e-2)


def test_small_passes_change_nothing_and_only_the_targets_are_computed(llama, monkeypatch):
    model, trace = llama
    engine = model._engine
    text, whole = model.generate(trace, max_tokens=3).text, model.attribute(trace, VALUES, VALUES)
    monkeypatch.setattr(engine.budget, "area", 1)
    engine.take_usage()
    apart = model.attribute(trace, VALUES, VALUES)
    assert engine.take_usage() == {"forwards": 3, "hooked_tokens": 2 * len(trace.positions(VALUES))}
    assert_close(apart.effect, whole.effect, atol=1e-4, rtol=1e-4)
    assert not whole.effect.requires_grad
    assert model.generate(trace, max_tokens=3).text == text


def test_a_pass_is_freed_before_the_next_begins(llama, monkeypatch):
    model, trace = llama
    earlier, over_cache = [], gradients._over_cache

    def alone(*given):
        assert not any(pattern() is not None for pattern in earlier)
        forward = over_cache(*given)
        earlier.append(weakref.ref(forward.patterns[0]))
        return forward

    monkeypatch.setattr(gradients, "_over_cache", alone)
    monkeypatch.setattr(model._engine.budget, "tokens", 1)
    model.attribute(trace, VALUES, VALUES)
    assert len(earlier) == 3


def test_a_missing_step_is_nan_and_a_later_key_has_no_effect(llama):
    model, trace = llama
    (found,) = model.attribute([trace], at(step=[1, 9]), at(step=3, part="value"))
    for values in (found.effect, found.attention):
        assert (values[:, :, 0] == 0).all() and values[:, :, 1].isnan().all()


def test_a_text_too_long_for_the_plain_path_costs_only_its_own_rows(monkeypatch):
    model = Model(tiny.tiny_engine(packed=False))
    short = replace(bounded_problems(2, 1, 1, seed=0)[0], prompter=PROBLEM.prompter)
    long, short = (model.trace(problem, problem.solution()) for problem in (PROBLEM, short))
    expected = model.attribute(short, VALUES, VALUES).effect
    entries = model.layers * model.heads * len(short.ids) ** 2
    monkeypatch.setattr(gradients, "_MOST_PLAIN_ENTRIES", entries)
    with pytest.warns(InterpWarning, match="too long to attribute"):
        cut, whole = model.attribute([long, short], VALUES, VALUES)
        tables = list(ATTRIBUTION.measure(model, [long, short], Settings()))
    assert cut.effect[:, :, -1].isnan().all()
    assert_close(whole.effect, expected)
    assert [name for name, _ in tables] == ["prompt_dependencies", "dependencies", "head_effects"]
    for _, rows in tables:
        assert set(pd.DataFrame(rows)["problem_id"]) == {short.problem.id}


@pytest.mark.parametrize("sink", [-20.0, 4.0])
def test_an_effect_is_the_slope_towards_the_exact_knockout_with_attention_sinks(sink):
    plain = tiny.tiny_model("gpt_oss", **tiny.GPT_OSS)
    for block in plain.model.layers:
        block.self_attn.sinks.fill_(sink)
    model = Model(tiny.tiny_engine(plain))
    trace = model.trace(PROBLEM, PROBLEM.solution())
    queries = VALUES.predictors(trace)[2][:1]
    keys, where, step = list(range(queries[0] - 12, queries[0])), at(positions=queries), 0.01
    found = model.attribute(trace, where, at(positions=keys)).effect[..., 0, 0]

    def slope(layer, head):
        site = f"blocks.{layer}.attn.hook_pattern"
        without = model.read(trace, site, where, hide([(layer, head)], at(positions=keys), where))
        assert without[head, :, keys].sum() == 0
        hooks = [[Hook(site, lambda x, s=s: x.lerp(without, s), where)] for s in (-step, step)]
        away, towards = model.logits([trace] * 2, where, hooks)
        odds = [log_odds(logits, trace.ids, queries) for logits in (away, towards)]
        return (odds[0] - odds[1]) / (2 * step)

    slopes = [slope(layer, head) for layer in range(model.layers) for head in range(model.heads)]
    assert found.abs().max() > 0.1
    assert_close(found.flatten(), torch.stack(slopes).float(), atol=5e-3, rtol=2e-2)


def logit_parts(model, trace, positions):
    """[logit or margin, pos, layer, part], as the analysis stores them."""
    split = model.split_logit(trace, at(positions=[[position] for position in positions]))
    return torch.stack(
        [torch.from_numpy(_by_value(parts)) for parts in (split.logit, split.margin)]
    )


def test_direct_parts_sum_to_the_plain_models_logit(case):
    family, plain, model, trace = case
    positions = [position for group in VALUES.predictors(trace) for position in group]
    logits = plain(torch.tensor([trace.ids])).logits[0, positions]
    written = torch.tensor([trace.ids[p + 1] for p in positions])[:, None]
    own, rival = logits.gather(1, written)[:, 0], logits.scatter(1, written, -99).amax(1)
    parts = logit_parts(model, trace, positions)
    assert_close(parts.sum((2, 3)), torch.stack([own, own - rival]), atol=1e-3, rtol=1e-3)

    # The remainder makes any sum right, so it must hold nothing but what has no head or MLP.
    left = parts[0, :, :, -1].clone()
    if family.startswith("gpt"):
        bias = reference.child(plain.base_model, "ln_f", "final_layer_norm").bias
        left[:, -1] -= plain.get_output_embeddings()(bias)[written[:, 0]]
    if family == "gemma2":
        left[:, -1] -= own - 3 * (own / 3).atanh()
    blocks = [] if family.startswith("gpt") else [1 + n for n in model.attention_layers]
    assert left[:, [*blocks, -1]].abs().max() < 5e-3
    assert parts[0, :, 1:-1, :-2].abs().max() > 0.05


def test_a_heads_part_is_what_the_last_block_loses_without_it(llama):
    model, trace = llama
    where = at(step=2, part="before_value")
    (position,) = trace.positions(where)

    def unscaled(*hooks):
        final = model.read(trace, "blocks.1.hook_resid_post", where, list(hooks))
        added = model.read(trace, "blocks.1.hook_attn_out", where, list(hooks))
        size = added.square().mean().sqrt()
        return model.unembed(added)[0, trace.ids[position + 1]] * size, final.square().mean().sqrt()

    (whole, scale), parts = unscaled(), logit_parts(model, trace, [position])
    without, _ = unscaled(
        Hook("blocks.1.attn.hook_z", lambda z: z * z.new_tensor([1, 1, 0, 1])[:, None], where)
    )
    assert_close(parts[0, 0, 2, 2], (whole - without) / scale, atol=1e-3, rtol=1e-3)
