"""Hybrids and attention sinks on the packed path, against plain transformers."""

import copy
import random

import pytest
import torch
from torch.testing import assert_close

from interp import Hook, Model, at
from interp.model.base import Prompt, Request
from interp.model.engine import recurrent
from interp.model.taps import Tapped
from tests import tiny
from tests.model.engine.test_in_place import kernel  # noqa: F401

pytestmark = pytest.mark.slow

LINE = "Step 1: S3 = S1 + S2 = 17 + 25 = 42\n"
CLOSE = {"atol": 2e-4, "rtol": 2e-4}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 8, "mamba_chunk_size": 16}
PACKED = {
    "qwen3_5_text": tiny.DELTA_NET,
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64, "head_dim": 8},
    "gpt_oss": tiny.GPT_OSS,
}
PLAIN = {
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2},
    "zamba2": {"layers_block_type": ["hybrid"] * 2, "n_mamba_heads": 4, "chunk_size": 16},
}


@pytest.fixture(scope="module", params=PACKED)
def pair(request):
    plain = tiny.tiny_model(request.param, **PACKED[request.param])
    for name, parameter in plain.named_parameters():
        # A state then lasts for many tokens, so a wrong one shows.
        if name.endswith("A_log"):
            parameter.fill_(-4)
    engine = tiny.tiny_engine(copy.deepcopy(plain))
    assert engine.plain_reason is None
    return plain, engine


def test_a_necessity_study_writes_the_same_texts_and_computes_each_prefix_once(pair, monkeypatch):
    plain, engine = pair
    prompts = [Prompt((), LINE * 8 + f"x = {number}\n") for number in (3, 4)]
    requests = [
        Request(prompt, LINE * steps + ending, max_tokens=3, speculate=False)
        for prompt in prompts
        for steps in range(3)
        for ending in ("<answer>", "Step 2: S4 = 9")
    ]
    scanned, scan = [], recurrent.Recurrence._scan

    def counting(self, mixer, inputs, state):
        scanned.append(inputs.shape[:2].numel() / len(self.mixers))
        return scan(self, mixer, inputs, state)

    monkeypatch.setattr(recurrent.Recurrence, "_scan", counting)
    engine.forget()
    engine.take_usage()
    texts = [engine.tokenizer.ids(each.prompt.text, each.prefill) for each in requests]
    written = [completion.ids for completion in engine.generate(requests)]
    assert written == [tiny.greedy(plain, ids, 3) for ids in texts]
    texts = [[*ids, *new[:2]] for ids, new in zip(texts, written, strict=True)]
    prefixes = {tuple(ids[: end + 1]) for ids in texts for end in range(len(ids))}
    assert engine.take_usage()["computed_tokens"] == len(prefixes) < sum(map(len, texts)) / 5
    assert sum(scanned) < 2 * len(prefixes)


def test_any_branch_is_right_in_small_passes_and_with_room_for_few_states(pair, monkeypatch):
    plain, engine = pair
    monkeypatch.setattr(recurrent, "_STRIDE", 8)
    monkeypatch.setattr(recurrent, "_MOST_STATES", 6)
    monkeypatch.setattr(engine.budget, "tokens", 25)
    model, rng, texts = engine._model, random.Random(0), [[5] * 20]
    # The cache is so small that its slots come to hold other tokens.
    model._allocate(90)
    for _ in range(5):
        for _ in range(4):
            start = rng.choice(texts)[: rng.randrange(30)]
            texts.append(start + [rng.randrange(5, 99) for _ in range(rng.choice([1, 2, 15]))])
        results = engine.run([Tapped(ids, outputs=range(len(ids))) for ids in texts[-5:]])
        for ids, (states, _) in zip(texts[-5:], results, strict=True):
            expected = plain(torch.tensor([ids]), use_cache=False).logits[0]
            assert_close(engine.anatomy.logits(states), expected, **CLOSE)
        assert len(model.recurrence.states) <= 6
    model.reset(in_place=False)


def test_attention_in_place_gives_the_same_text(pair, kernel):  # noqa: F811
    plain, engine = pair
    engine._model.reset(in_place=True)
    (completion,) = engine.generate([Request(Prompt((), LINE), max_tokens=4)])
    engine._model.reset(in_place=False)
    assert completion.ids == tiny.greedy(plain, engine.tokenizer.ids(LINE), 4)
    assert kernel.calls >= 4


def test_an_overflow_spoils_only_what_follows_it_in_its_own_row(pair):
    model = Model(pair[1])
    trace, where = model.trace(LINE, LINE), at(positions=[-4, -1])
    sound = Hook("blocks.0.hook_resid_pre", lambda x: x, at(positions=range(-5, 0)))
    broken = Hook("blocks.0.hook_resid_pre", lambda x: x * torch.inf, at(positions=-2))
    spoiled, beside = model.logits([trace] * 2, where, [[sound, broken], [sound]])
    assert_close(beside, model.logits(trace, where), **CLOSE)
    assert_close(spoiled[0], beside[0], **CLOSE)
    assert spoiled[1].isnan().all()


def test_hooks_reads_and_gradients_equal_the_plain_paths(pair):
    plain, engine = pair

    def measure(model):
        trace, where = model.trace(LINE * 2, LINE), at(positions=[3, -9, -8, -2])
        vector = torch.linspace(-1, 1, model.d_model, requires_grad=True)
        steer = Hook("blocks.0.hook_resid_pre", lambda x: x + vector, at(positions=-9))
        last = Hook("blocks.0.hook_resid_pre", lambda x: x * vector, at(positions=-2))
        scores = model.score([trace] * 2, at(positions=-2), [[steer], [last]], grad=True)
        gradient = torch.autograd.grad(sum(scores).sum(), vector)
        targets, keys = at(positions=[[-3], [-9, -8, -5]]), at(positions=range(-20, -10))
        with torch.no_grad():
            return (
                gradient,
                model.read(trace, "blocks.*.hook_resid_post", where),
                model.read(trace, "blocks.1.attn.hook_pattern", where, [steer]),
                model.attribute(trace, targets, keys, [steer]).effect,
            )

    expected = measure(Model(tiny.tiny_engine(copy.deepcopy(plain), packed=False)))
    assert_close(measure(Model(engine)), expected, **CLOSE)
    assert expected[-1].abs().max() > 0.01


@pytest.mark.parametrize(
    ("family", "reason"), [("jamba", "drops its state"), ("zamba2", "have the same number")]
)
def test_a_hybrid_that_cannot_be_packed_falls_back_and_says_why(family, reason):
    plain = tiny.tiny_model(family, **PLAIN[family])
    engine = tiny.tiny_engine(plain)
    assert reason in engine.describe()["path_reason"]
    (completion,) = engine.generate([Request(Prompt((), LINE), max_tokens=5)])
    assert completion.ids == tiny.greedy(plain, engine.tokenizer.ids(LINE), 5)
