"""Drafts, shared prefixes, eviction and chunking may change the time, and nothing else."""

import random
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from torch.testing import assert_close

from interp import Model, at
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.base import Request
from interp.model.engine import heap, hooked
from interp.model.engine.decoding import choose
from interp.model.engine.hardware import Budget
from interp.model.engine.packed import PackedModel
from interp.model.engine.pool import Pool
from interp.model.engine.readers import MassReader
from interp.model.taps import Tap, Tapped
from tests import tiny


@pytest.fixture(scope="module")
def model():
    return tiny.tiny_model()


@pytest.fixture
def engine(model):
    return tiny.tiny_engine(model)


def requests_for(engine, **options):
    problems = [*bounded_problems(2, 1, 3, seed=0), *bounded_problems(4, 2, 2, seed=0)]
    prompter = Prompter(example_steps=(2,))
    return [
        Request(engine.render(prompter.messages(p)), max_tokens=12, **options) for p in problems
    ]


@pytest.fixture(scope="module")
def plain(model):
    engine = tiny.tiny_engine(model)
    ids = [engine.tokenizer.ids(request.prompt.text) for request in requests_for(engine)]
    return [tiny.greedy(model, own, 12) for own in ids]


def written(engine, requests):
    return [completion.ids for completion in engine.generate(requests)]


def with_budget(monkeypatch, model, **limits):
    budget = replace(Budget(10_000, 384, 2**20, 32, 8), **limits)
    monkeypatch.setattr(hooked, "measure_budget", lambda *_: budget)
    return tiny.tiny_engine(model)


@pytest.mark.slow
def test_a_drafter_that_lies_costs_only_tokens(engine, plain):
    rng = random.Random(0)
    lie = lambda _: "".join(rng.choices("Step 0123456789=<>\n", k=20))  # noqa: E731
    assert written(engine, requests_for(engine, draft=lie)) == plain
    assert engine.take_usage()["wasted_tokens"] > 0


def test_a_true_draft_saves_passes(engine, plain, monkeypatch):
    request = replace(requests_for(engine)[0], draft=lambda _: "a guess")
    start = len(engine.tokenizer.ids(request.prompt.text))
    monkeypatch.setattr(
        engine.tokenizer, "following", lambda ids, _: list(plain[0][len(ids) - start :])
    )
    assert written(engine, [request]) == plain[:1]
    assert engine.take_usage()["forwards"] <= 2


def test_each_prefix_is_computed_once(engine):
    requests = [replace(request, max_tokens=1) for request in requests_for(engine)]
    engine.begin("")
    engine.generate(requests)
    engine.generate(requests)
    sequences = [engine.tokenizer.ids(request.prompt.text) for request in requests]
    prefixes = {tuple(ids[: n + 1]) for ids in sequences for n in range(len(ids))}
    assert engine.take_usage()["computed_tokens"] == len(prefixes)


@pytest.mark.parametrize(
    "limits",
    [
        {"pool_tokens": 300},
        {"pool_tokens": 60},
        {"tokens": 7},
        {"area": 900},
        {"gather_cost": 4096},
    ],
    ids=str,
)
@pytest.mark.slow
def test_no_budget_changes_the_results(monkeypatch, model, plain, limits):
    engine = with_budget(monkeypatch, model, **limits)
    requests = requests_for(engine)
    assert written(engine, requests) == plain
    trace = tiny.trace_of(engine, "", requests[-1].prompt.messages[-1]["content"] * 2)
    ids, tail = trace.ids, range(-30, 0)
    seen = tiny.residuals(Model(engine), trace, at(positions=tail))
    assert_close(seen, tiny.block_outputs(model, ids)[:, tail], atol=1e-3, rtol=1e-4)
    mass = Model(engine).attention(trace, at(positions=tail), at(positions=range(50)))
    assert_close(mass[..., 0, 0], tiny.patterns(model, ids)[:, :, tail, :50].sum(-1).mean(-1))


def test_running_out_of_memory_halves_the_pass_and_loses_nothing(engine, plain, monkeypatch):
    forward = PackedModel._forward

    def cramped(self, segments):
        if sum(map(len, segments)) > 50:
            raise torch.OutOfMemoryError
        forward(self, segments)

    monkeypatch.setattr(PackedModel, "_forward", cramped)
    assert written(engine, requests_for(engine)) == plain
    assert engine.budget.tokens == 48


def test_a_cache_that_does_not_fit_is_halved_and_loses_nothing(model, plain, monkeypatch):
    engine, new_empty = tiny.tiny_engine(model), torch.Tensor.new_empty

    def cramped(like, *shape):
        if max(np.ravel(shape)) > 3000:
            raise torch.OutOfMemoryError
        return new_empty(like, *shape)

    monkeypatch.setattr(torch.Tensor, "new_empty", cramped)
    engine._model._allocate(10_000)
    assert written(engine, requests_for(engine)) == plain
    assert engine._model.pool.capacity == 2500


def test_an_interrupted_pass_leaves_nothing_half_cached(engine, plain, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(PackedModel, "_forward", interrupt)
        engine.generate(requests_for(engine))
    assert written(engine, requests_for(engine)) == plain


@pytest.mark.slow
def test_samples_depend_on_the_seed_alone(engine, model, plain):
    requests = requests_for(engine, temperature=1.0, seed=3)
    together = written(engine, requests)
    assert together != plain
    assert together == [
        written(engine, [replace(r, draft=lambda _: "Step 1")])[0] for r in requests
    ]
    assert together == written(tiny.tiny_engine(model, packed=False), requests)
    assert together != written(engine, requests_for(engine, temperature=1.0, seed=4))


def test_sampling_follows_the_tempered_distribution():
    logits = torch.tensor([0.0, 1.0, 2.0])
    chosen = choose(logits.expand(1000, -1), [(2.0, (i + 0.5) / 1000) for i in range(1000)])
    assert_close(chosen.bincount() / 1000, (logits / 2).softmax(-1), atol=2e-3, rtol=0)


@pytest.mark.slow
def test_a_long_trace_never_has_a_whole_attention_map():
    engine = tiny.tiny_engine(tiny.tiny_model(max_position_embeddings=8192))
    ids = [random.Random(position).randrange(5, 300) for position in range(8000)]
    sizes = []
    queries = range(7000, 8000)
    record = Tap(["blocks.0.attn.hook_pattern"], queries, lambda _, x, __: sizes.append(x.nbytes))
    mass = MassReader(engine.anatomy, len(ids), [queries], [range(8000)])
    ((_, sound),) = engine.run([Tapped(ids, [record, mass.tap])])
    assert len(sizes) > 1 and max(sizes) < 64 * 2**20
    assert_close(mass.result(sound), torch.ones(2, 4, 1, 1), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_cache_does_not_grow_over_500_problems(engine):
    prompts = [engine.render(Prompter().messages(p)) for p in bounded_problems(2, 1, 500, seed=0)]
    held = []
    for first in range(0, 500, 50):
        engine.begin(prompts[0].text[:60])
        held.append(len(engine._model.pool._children))
        engine.generate([Request(prompt, max_tokens=1) for prompt in prompts[first : first + 50]])
    assert len(set(held)) == 1
    assert not any(cache.requires_grad for cache in engine._model.cache.values())


def test_the_pool_gives_each_prefix_one_slot():
    rng = random.Random(0)
    pool, kept = Pool(60), {}
    for _ in range(400):
        ids = tuple(rng.choices(range(3), k=rng.randint(1, 8)))
        if (placed := pool.place(ids)) is None:
            kept = dict(rng.sample(list(kept.items()), 3))
            pool.keep_only(kept.values())
            continue
        known = {own[: n + 1]: slot for own, slots in kept.items() for n, slot in enumerate(slots)}
        assert placed.start == sum(ids[: n + 1] in known for n in range(len(ids)))
        assert [known[ids[: n + 1]] for n in range(placed.start)] == list(
            placed.slots[: placed.start]
        )
        assert not set(placed.slots[placed.start :]) & set(known.values())
        assert tuple(pool.token[placed.slots]) == ids
        kept[ids] = placed.slots


@pytest.mark.slow
def test_wide_layers_go_through_onednn_and_give_the_same_text():
    model = tiny.tiny_model(intermediate_size=2048, mlp_bias=True)
    engine = tiny.tiny_engine(model)
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        assert type(engine.anatomy.block(0).mlp.up_proj) is not torch.nn.Linear
    request = requests_for(engine)[0]
    ids = engine.tokenizer.ids(request.prompt.text)
    assert written(engine, [request]) == [tiny.greedy(model, ids, 12)]
    with torch.no_grad():
        assert engine.anatomy.bridge.to(torch.float64)(torch.tensor([ids])).isfinite().all()


@pytest.mark.skipif(not heap._GLIBC, reason="needs glibc")
def test_freed_blocks_between_lasting_ones_are_given_back():
    heap.tune_cpu_memory()
    blocks = [torch.ones(2**22) for _ in range(30)]
    heap.trim_heap()
    held = psutil.Process().memory_info().rss
    del blocks[:-1]
    heap._after_last_trim = 0
    heap.trim_heap()
    assert psutil.Process().memory_info().rss < held - 300 * 2**20
