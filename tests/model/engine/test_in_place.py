"""Attention in place, on a CPU. A plain loop stands in for the kernel, which only CUDA has."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import interp
from interp.model.engine import hooked, readout
from interp.model.engine.hardware import Budget, upload
from interp.model.engine.in_place import find_stretches, why_no_kernel
from interp.model.engine.outline import known_outline
from interp.model.engine.packed import Entry, PackedModel
from interp.model.engine.pool import Pool, Segment
from interp.model.engine.replay import Replays
from interp.model.engine.sites import Sites
from tests import tiny
from tests.model.engine.test_fast_paths import requests_for, with_budget, written


def plain_kernel(q, k, v, q_bounds, k_bounds, most_q, most_k, _, causal, __, **options):
    assert {q_bounds.dtype, k_bounds.dtype} == {torch.int32}
    assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
    sizes = k_bounds.diff() if options.get("seqused_k") is None else options["seqused_k"]
    mixed, totals = [], []
    rows = zip(pairwise(q_bounds.tolist()), k_bounds[:-1].tolist(), sizes.tolist(), strict=True)
    for (low, high), first, size in rows:
        if low == high:
            continue
        assert 0 < high - low <= most_q and 0 < size <= most_k
        keys, values = (own[first : first + size].transpose(0, 1) for own in (k, v))
        scores = q[low:high].transpose(0, 1) @ keys.mT
        scores *= options.get("scale") or q.shape[-1] ** -0.5
        if causal:
            scores.masked_fill_(torch.ones(size, size).triu(1).bool(), -torch.inf)
        mixed.append((scores.softmax(-1) @ values).transpose(0, 1))
        totals.append(scores.logsumexp(-1))
    # The kernel never writes to the rows that no sequence covers.
    rest = torch.full_like(q[q_bounds[-1] :], torch.nan)
    mixed.append(rest)
    totals.append(rest[..., 0].T)
    return torch.cat(mixed), torch.cat(totals, 1), *(q.new_empty(0) for _ in range(3))


@pytest.fixture
def kernel(monkeypatch):
    """Gives the CPU the kernel. `function` can be replaced, and `calls` counts."""
    if reason := why_no_kernel():
        pytest.skip(reason)
    monkeypatch.setattr(hooked, "offers_in_place", lambda *_: True)
    kernel = SimpleNamespace(function=plain_kernel, calls=0)

    def call(*arguments, **options):
        kernel.calls += 1
        return kernel.function(*arguments, **options)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", call, "CPU")
        yield kernel


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "limits"),
    [("llama", {}), ("llama", {"pool_tokens": 300, "tokens": 40}), ("qwen2", {})],
    ids=str,
)
def test_texts_are_the_plain_models(kernel, monkeypatch, family, limits):
    model = tiny.tiny_model(family)
    engine = with_budget(monkeypatch, model, **limits)
    assert engine.describe()["attention"] == "in place"
    # The repeat shares its drafts, right and wrong, with the first.
    requests = requests_for(engine, draft=lambda _: "Step 1")[2:4] * 2
    plain = [tiny.greedy(model, engine.tokenizer.ids(r.prompt.text), 12) for r in requests[:2]]
    kernel.calls = 0
    assert written(engine, requests) == plain * 2
    assert kernel.calls > 12


@pytest.mark.slow
def test_hooks_and_readings_are_those_of_the_tiles(kernel):
    engine, found = tiny.tiny_engine(), []
    trace, end = tiny.trace_of(engine, "S3 = 17 + 25 = 42"), interp.at(positions=range(-3, 0))
    sites = ("blocks.1.attn.hook_attn_scores", "blocks.0.hook_mlp_out")
    for in_place in (True, False):
        engine._model.reset(in_place)
        hooks = [[], *([interp.Hook(site, torch.neg, end)] for site in sites)]
        found.append([tiny.residuals(interp.Model(engine), trace, end, own) for own in hooks])
    assert_close(*found, atol=1e-3, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["raised ZeroDivisionError", "did not reproduce"])
def test_a_kernel_that_fails_the_check_is_not_used(kernel, fault):
    def first_slots(q, k, v, q_bounds, k_bounds, *others, **options):
        k_bounds = k_bounds if options.get("seqused_k") is None else k_bounds * 0
        return plain_kernel(q, k, v, q_bounds, k_bounds, *others, **options)

    kernel.function = first_slots if "reproduce" in fault else lambda *_, **__: 1 / 0
    engine = tiny.tiny_engine()
    assert engine.describe()["attention"] == "tiles"
    assert fault in engine.describe()["attention_reason"]
    kernel.calls = 0
    assert written(engine, requests_for(engine)[:1])[0] and not kernel.calls


def test_a_pool_that_leaves_room_never_gives_one_slot_twice():
    rng, pool, kept = random.Random(0), Pool(60), {}
    for _ in range(400):
        ids = tuple(rng.choices(range(3), k=rng.randint(1, 8)))
        if (placed := pool.place(ids, room=rng.randrange(6))) is None:
            assert pool._used.sum() > 60 - len(ids)
            kept = dict(rng.sample(list(kept.items()), 3))
            pool.keep_only(kept.values())
            continue
        end = rng.randint(placed.start, len(ids))
        pool.take_back([placed.slots[end:]], [placed.slots[:end]])
        kept[ids[:end]] = placed.slots[:end]
        slots = {own[: n + 1]: slot for own, held in kept.items() for n, slot in enumerate(held)}
        assert len(set(slots.values())) == len(slots) == pool._used.sum()


def test_rows_that_grow_by_turns_stay_in_one_stretch_each():
    pool, rows = Pool(4096), [[1, 2, own] for own in range(16)]
    for _ in range(20):
        drafted = [pool.place([*ids, 9, 9], room=30).slots for ids in rows]
        pool.take_back([own[-2:] for own in drafted], [own[:-2] for own in drafted])
        rows = [[*ids, 7] for ids in rows]
    assert max((np.diff(pool.place(ids).slots) != 1).sum() for ids in rows) == 1


def test_the_kernel_never_gets_more_stretches_than_its_grid_holds():
    budget, scattered = Budget(2**18, 8192, 2**24, 512, 2048), Segment(2 * np.arange(129), 128)
    assert find_stretches([scattered] * 512, budget) is None
    indices = find_stretches([scattered] * 511, budget)
    assert len(indices.sizes) == 511 * 128
    # Padding would add the 512th.
    assert Replays(torch.device("cpu"), 0).run(print, np.zeros((3, 511), int), indices) is None


def test_an_older_torch_attends_through_tiles_and_says_why(monkeypatch):
    monkeypatch.setattr(hooked, "offers_in_place", lambda *_: True)
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", lambda query, key, value: None)
    engine = tiny.tiny_engine()
    assert engine.describe()["attention"] == "tiles"
    assert f"torch {torch.__version__} cannot" in engine.describe()["attention_reason"]
    assert written(engine, requests_for(engine)[:1])[0]


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        self.counts["all"] += 1
        if operator is torch.ops.aten._to_copy.default:
            self.counts["copies"] += arguments[0].device != result.device
        return result


def decoding_pass(layers, length, rows=256):
    """A model of Llama 3 8B's width with no data, and its next pass. Waiting for it would raise."""
    config = transformers.LlamaConfig(
        intermediate_size=14336, num_hidden_layers=layers, num_key_value_heads=8
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    anatomy = SimpleNamespace(
        model=model,
        device=model.device,
        dtype=model.dtype,
        config=config,
        heads=32,
        attention_layers=range(layers),
        outline=known_outline(model),
        window=lambda _: None,
    )
    packed = PackedModel(anatomy, Sites(anatomy), Budget(2**18, 8192, 2**24, 512, 2048), Counter())
    packed.reset(in_place=True)
    entries = [Entry([0] * 100 + [row + 1] * length) for row in range(rows)]
    for entry in entries:
        entry.slots, entry.epoch = packed.pool.place(entry.ids, room=64).slots, packed.pool.epoch
        entry.ids = [*entry.ids, 5]
    return packed, entries


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.skipif(bool(why_no_kernel()), reason="needs a newer torch")
def test_copies_grow_with_neither_layers_nor_length_nor_rows():
    counts = []
    for shape in ((1, 4, 256), (2, 4, 256), (2, 40, 16)):
        packed, entries = decoding_pass(*shape)
        with Operators() as seen:
            packed.compute(entries)
        counts.append(seen.counts)
    assert [own["copies"] for own in counts] == [2, 2, 2]
    assert counts[1]["all"] == counts[2]["all"]


def test_a_read_out_copies_as_often_whatever_its_number_of_tiles(monkeypatch):
    engine, copies, cpu = tiny.tiny_engine(), [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copies.append(1) or cpu(tensor))
    monkeypatch.setattr(readout, "upload", lambda *own: copies.append(1) or upload(*own))
    anatomy, rows = engine.anatomy, torch.tensor([8, 0, 3, 3, 8])
    states, tokens = torch.randn(11, anatomy.d_model), torch.tensor([5, 9, 2, 7, 1])
    logits = anatomy.logits(states)
    for anatomy.rows_per_readout in (2, 64):
        copies.clear()
        found = readout.read_logits(anatomy, states, rows, tokens, top=2)
        assert len(copies) == 4
        assert_close(found.logprob, logits.log_softmax(-1)[rows, tokens])
        assert found.rank.equal((logits[rows] > logits[rows, tokens, None]).sum(-1))
        assert found.top.equal(logits.topk(2).indices)


def test_generating_waits_once_for_each_pass(monkeypatch):
    engine, waits, cpu = tiny.tiny_engine(), [], torch.Tensor.cpu
    requests = [replace(request, max_tokens=3) for request in requests_for(engine)[:1]]
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: waits.append(1) or cpu(tensor))
    engine.generate(requests)
    assert len(waits) == engine.take_usage()["forwards"]


@pytest.mark.slow
def test_a_run_goes_on_with_the_pass_size_that_it_began_with(
    monkeypatch, tiny_folder, tmp_path, unreported
):
    monkeypatch.setattr("interp.runs.reporting.analyze", lambda *_: ({}, {}))
    options = {"analyses": "execution", "steps": 2, "look_back": 1, "examples": 0, "max_tokens": 1}
    for n, tokens in ((1, 64), (2, 256)):
        budget = Budget(100 * tokens, tokens, 2**20, 32, 8, varies=True)
        monkeypatch.setattr(hooked, "measure_budget", lambda *_, own=budget: own)
        run = interp.run(model=tiny_folder, out=tmp_path / "run", n=n, progress=False, **options)
        assert (budget.pool_tokens, budget.tokens) == (6400, 64)
    assert run.info["model"]["pass_size"] == {"pool_tokens": 6400, "tokens": 64, "area": 2**20}
