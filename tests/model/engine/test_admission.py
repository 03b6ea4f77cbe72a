"""Rows that do not fit in the cache together are hardly ever computed twice."""

import random

import pytest

import interp
from interp.model import generation
from interp.model.base import Prompt, Request
from interp.model.engine import drafting
from tests import tiny
from tests.model.engine.test_fast_paths import with_budget

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("prompt", "lengths", "budget"),
    [
        (2, [200] * 16, 200),
        (2, [200] * 16, 1500),
        (60, [100] * 16, 1500),
        (2, [3, *random.Random(0).choices(range(10, 400), k=15)], 400),
    ],
    ids=["to the budget", "a generous budget", "long prompts", "mixed lengths"],
)
def test_tokens_computed_are_near_those_needed(monkeypatch, prompt, lengths, budget):
    engine = with_budget(monkeypatch, tiny.tiny_model(num_hidden_layers=1), pool_tokens=1200)
    words = [f"{chr(65 + row)}{'7' * prompt}" for row in range(len(lengths))]
    length_of = dict(zip(words, lengths, strict=True))

    def scripted(model, batch):
        """Each row repeats a token, so that drafts make the test short, and ends at its length."""
        return [
            [
                9 if position - row.start < length_of[row.request.prompt.text] else 1
                for position in range(len(row.ids), len(entry.ids) + 1)
            ]
            for row, entry in batch
        ]

    monkeypatch.setattr(drafting, "_next_tokens", scripted)
    monkeypatch.setattr(drafting, "look_up", lambda ids, most: [9] * min(most, 4))
    written = engine.generate([Request(Prompt((), text), max_tokens=budget) for text in words])
    usage = engine.take_usage()
    assert [len(completion.ids) for completion in written] == lengths
    assert usage["computed_tokens"] < 1.2 * (usage["prompt_tokens"] + sum(lengths))
    # One row at a time would meet that bound too.
    assert usage["forwards"] < sum(lengths) / 5 / 2


def test_a_budget_doubles_in_place(monkeypatch):
    engine = with_budget(monkeypatch, tiny.tiny_model(num_hidden_layers=1), pool_tokens=150)
    model, texts = interp.Model(engine), list("abcdef")
    at_once = model.generate(texts, max_tokens=64, draft=False)
    engine.forget()
    engine.take_usage()
    monkeypatch.setattr(generation, "token_budget", lambda *_: 8)
    monkeypatch.setattr(generation, "token_cap", lambda *_: 64)
    monkeypatch.setattr(generation, "_needs_room", lambda trace, _: trace.finish_reason == "length")
    doubled = model.generate(texts, draft=False)
    assert [trace.ids for trace in doubled] == [trace.ids for trace in at_once]
    assert engine.take_usage()["computed_tokens"] < 1.2 * sum(len(trace.ids) for trace in doubled)


def test_a_row_that_outgrows_the_cache_is_computed_once(monkeypatch):
    model = tiny.tiny_model(num_hidden_layers=1)
    engine = with_budget(monkeypatch, model, pool_tokens=40)
    trace = interp.Model(engine).generate("a", max_tokens=100, draft=False)
    assert engine.take_usage()["computed_tokens"] == len(trace.ids) - 1 > 80
    assert trace.response_ids == tiny.greedy(model, trace.ids[:-100], 100)
