"""What goes wrong only on a card or in half precision, tested on a CPU."""

import gc
import weakref

import pytest
import torch
from torch.testing import assert_close

import interp
from interp import at
from interp.analyses.circuits.guidance.hooks import Guide
from interp.analyses.signals.layout import residuals
from interp.model.base import Request
from interp.model.engine import attention, differentiable
from tests import tiny
from tests.cards import CARDS, PretendCards, pretend_cards

pytestmark = pytest.mark.slow

TEXT, RESPONSE = "S3 = 17 + 25 = 42\n" * 3, at(part="response")


@pytest.fixture(scope="module")
def engine():
    return tiny.tiny_engine()


@pytest.mark.parametrize(
    "refused",
    [
        lambda here, first, second: torch.stack([first, second]),
        lambda here, first, second: here * first[:].exp(),
        lambda here, first, second: here[first.long()],
        lambda here, first, second: first.__setitem__([0, 1], second),
        lambda here, first, second: first.detach().numpy(),
    ],
)
def test_pretend_cards_refuse_a_mix_and_allow_a_copy(refused):
    with PretendCards():
        here = torch.ones(2)
        first, second = (here.to(card) for card in CARDS)
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            refused(here, first, second)
        first[:] = second
        assert (first[here.long()] * here.sum() + second.to(first)).cpu().numpy().tolist() == [3, 3]


def test_the_public_calls_give_the_cpus_results_on_two_cards():
    def results():
        model = interp.load(tiny.tiny_model(), tokenizer=tiny.tiny_tokenizer())
        problems = interp.problems(steps=2, n=8, examples=0)
        traces = [model.trace(problem, problem.solution()) for problem in problems]
        trace, heads, first = traces[0], [(0, 1), (1, 2)], at(step=1)
        streams = model.read(trace, ["blocks.0.hook_resid_post", "blocks.1.hook_resid_post"], first)
        hooks = [interp.hide(heads, first), interp.focus(heads, first), interp.silence(heads)]
        hooks += [
            interp.patch("blocks.1.hook_resid_post", streams["blocks.0.hook_resid_post"], first)
        ]
        vector = torch.zeros(model.d_model, requires_grad=True)
        steer = interp.Hook("blocks.1.hook_resid_pre", lambda x: x + vector.to(x), first)
        model.score(trace, hooks=[steer], grad=True).sum().backward()
        probed = interp.probe(model, traces[:4], traces[4:], lambda _, step: step.number == 1)
        return [str(stream.device) for stream in streams.values()], [
            model.lens(trace, first).data["probability"].tolist(),
            model.pattern(trace, layer=1, head=0).data["weight"].tolist(),
            probed.data["estimate"].tolist(),
            residuals(model, [trace], [first], [-1, 0, 1]),
            model.score(trace, hooks=hooks),
            model.score(trace, hooks=Guide({"instruction": heads[:1], "fetch": heads[1:]}).hooks()),
            model.generate(
                problems[0], [interp.focus(heads, RESPONSE, RESPONSE)], max_tokens=3
            ).ids,
            model.split_logit(trace).logit.heads.cpu(),
            model.attribute(trace, at(step=2), at(), hooks).effect.cpu(),
            vector.grad,
        ]

    with pretend_cards():
        devices, on_cards = results()
    assert devices == ["cuda:0", "cuda:1"]
    assert_close(on_cards, results()[1], atol=1e-3, rtol=1e-3)


def assert_idle_hooks_change_nothing(**options):
    """Qwen2's keys and queries have biases in the hundreds, and so scores in the thousands."""
    weights = tiny.tiny_model(
        "qwen2", hidden_size=128, initializer_range=0.1, layer_types=["full_attention"] * 2
    )
    weights.config._attn_implementation = "sdpa"
    for block in weights.model.layers:
        for projection in (block.self_attn.q_proj, block.self_attn.k_proj):
            # A head's last dimension hardly rotates, so it adds nearly the same to each score.
            projection.bias[31::32] = 100
    engine = tiny.tiny_engine(weights, dtype="bfloat16", **options)
    model, trace = interp.Model(engine), tiny.trace_of(engine, TEXT)
    assert model.lost_sites == {}
    unhooked = model.logits(trace, RESPONSE).log_softmax(-1)
    for site in ("blocks.0.attn.hook_pattern", "blocks.1.attn.hook_attn_scores"):
        for grad in (False, True):
            hooked = model.logits(
                trace, RESPONSE, [interp.Hook(site, lambda x: x, RESPONSE)], grad=grad
            )
            # Rounded scores give 0.4, and the order of a sum in bfloat16 gives 0.005.
            assert (hooked.log_softmax(-1) - unhooked).abs().mean() < 0.02


@pytest.mark.parametrize("packed", [True, False])
def test_a_hook_that_changes_nothing_does_not_round_the_scores(packed):
    assert_idle_hooks_change_nothing(packed=packed)


def test_no_pass_may_use_cudnns_attention(engine):
    model, trace, allowed = interp.Model(engine), tiny.trace_of(engine, TEXT), set()

    def note(*_):
        allowed.add(torch.backends.cuda.cudnn_sdp_enabled())

    with engine.anatomy.block(0).register_forward_pre_hook(note):
        engine.begin("Step 1 and")
        engine.generate([Request(engine.render(trace.problem.given_messages), max_tokens=2)])
        model.score(trace, RESPONSE)
        model.attribute(trace, RESPONSE, RESPONSE)
    assert allowed == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_a_cache_that_did_not_fit_is_freed_before_the_next_try(engine, monkeypatch):
    reserve, too_large, alive = attention.reserve, [], []

    def cramped(like, *shape):
        if max(shape) < 3000:
            alive.append(too_large[0]() is not None)
        elif too_large:
            raise attention.NoRoomForCache
        else:
            too_large.append(weakref.ref(first_layer := reserve(like, *shape)))
            return first_layer
        return reserve(like, *shape)

    monkeypatch.setattr(attention, "reserve", cramped)
    engine._model._allocate(4000)
    # A card's allocator does not wait for the collector.
    gc.disable()
    try:
        interp.Model(engine).score(tiny.trace_of(engine, TEXT), RESPONSE)
    finally:
        gc.enable()
    assert alive == [False, False]


def test_gradients_that_run_out_of_memory_are_taken_in_smaller_passes(monkeypatch):
    engine, run, room = tiny.tiny_engine(), differentiable.DifferentiablePass.run, 10
    model, trace = interp.Model(engine), tiny.trace_of(engine, TEXT)
    targets = at(positions=[range(n, n + 4) for n in range(10, 30, 4)])
    hook = interp.Hook("blocks.0.hook_resid_post", torch.neg, at(positions=-4))
    calls = [
        lambda: model.attribute(trace, targets, RESPONSE).effect,
        lambda: model.logits([trace] * 4, at(positions=-1), [hook], grad=True),
    ]
    expected, tokens = [call() for call in calls], engine.budget.tokens

    def cramped(forward):
        if len(forward.tile.query_positions) > room:
            raise torch.OutOfMemoryError
        return run(forward)

    monkeypatch.setattr(differentiable.DifferentiablePass, "run", cramped)
    for call, whole in zip(calls, expected, strict=True):
        assert_close(call(), whole, atol=1e-4, rtol=1e-4)
        assert engine.budget.tokens < tokens
        engine.budget.tokens = tokens
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        calls[0]()
    assert engine.budget.tokens == tokens


def test_an_untrained_model_takes_the_card_with_room_or_says_that_there_is_none():
    free = [2**31, 2**31]
    with pretend_cards(spread=False, free=free):
        engine = tiny.tiny_engine(device_map="auto")
        free[0] = 0
        assert engine.untrained(0).anatomy.device == CARDS[1]
        free[1] = 0
        with pytest.warns(interp.InterpWarning, match="untrained model, so it runs on the CPU"):
            assert engine.untrained(0).anatomy.device.type == "cpu"
