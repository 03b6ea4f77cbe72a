"""Attention over tails that lie in place, against each sequence's own causal attention."""

import random
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from interp.model.engine import tails
from interp.model.engine.hardware import Budget
from interp.model.engine.pool import Pool
from tests import tiny
from tests.model.engine.test_fast_paths import requests_for, written


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_sequences_gets_plain_attention(seed, dtype):
    rng, pool, segments = random.Random(seed), Pool(8000), []
    torch.manual_seed(seed)
    lead = [9] * 60 * (seed % 2)
    pool.place(lead + [0] * 70)
    for row in range(1, 7):
        ids = lead + [0] * rng.choice([0, 30, 70]) + [row] * rng.choice([1, 20, 90])
        if row == 1 or rng.random() < 0.7:
            pool.place(ids, room=300 if row == 1 else rng.choice([0, 300]))
        segments.append((ids, row))
    counts = [200, *(rng.choice([1, 7, 60, 200]) for _ in segments[1:])]
    segments = [pool.place(ids + [row] * n) for (ids, row), n in zip(segments, counts, strict=True)]
    cache = torch.randn(2, 2, pool.capacity, 8).to(dtype)
    query = torch.randn(1, 6, sum(map(len, segments)), 8).to(dtype)

    layout = tails.Tails(segments, Budget(0, 0, 2**20, 20, 8), pool.capacity, 3, query)
    assert len(layout._blocks) >= 2 and len(layout._shared) >= len(lead) - 1
    expected = []
    for own, queries in zip(segments, query.split(list(map(len, segments)), 2), strict=True):
        keys, values = cache[:, :, own.slots].float().repeat_interleave(3, 1)
        seen = torch.arange(len(own.slots)) <= torch.from_numpy(own.positions)[:, None]
        expected.append(scaled_dot_product_attention(queries[0].float(), keys, values, seen))
    found = layout.attend(query, cache, None)[0].transpose(0, 1)
    tolerance = 1e-5 if dtype == torch.float32 else 0.03
    assert_close(found.float(), torch.cat(expected, 1), atol=tolerance, rtol=0)


@pytest.mark.slow
def test_rows_that_are_being_written_are_read_in_place(monkeypatch):
    model, cuts, start = tiny.tiny_model(), [], tails._tail_start
    engine = tiny.tiny_engine(model)
    monkeypatch.setattr(tails, "_SHORTEST", 4)
    monkeypatch.setattr(tails, "_tail_start", lambda own: cuts.append(start(own)) or cuts[-1])
    requests = [replace(own, draft=lambda _: "Step 1") for own in requests_for(engine)[1:4]]
    prompts = [engine.tokenizer.ids(own.prompt.text) for own in requests]
    assert written(engine, requests) == [tiny.greedy(model, ids, 12) for ids in prompts]
    # Rejected drafts have not broken a tail up: the last pass still reaches into the prompts.
    assert cuts[-1] < max(map(len, prompts))
