"""Replayed passes, on a CPU. A list of operator calls on fixed tensors stands in for a graph."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import interp
from interp.model.engine import packed, replay
from tests import tiny
from tests.model.engine.test_fast_paths import requests_for, with_budget, written
from tests.model.engine.test_in_place import Operators, kernel  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("kernel")]


class Recording(TorchDispatchMode):
    """As in a graph, no Python runs again, and what came from the host stays as it was."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "it waits for the card"
        result = operator(*arguments, **options or {})
        self.calls.append((operator, arguments, options or {}, result))
        return result

    def replay(self):
        Recording.replays += 1
        with torch._C._DisableTorchDispatch():
            for operator, arguments, options, result in self.calls:
                again = operator(*arguments, **options)
                for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


def record(work, _):
    with Recording() as recording:
        outcome = work()
    return recording.replay, outcome


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    monkeypatch.setattr(packed, "offers_graphs", lambda _: True)
    monkeypatch.setattr(replay, "capture", record)


@pytest.mark.filterwarnings("error:Passes go on")
@pytest.mark.parametrize("family", ["llama", "qwen2", "gemma2", "mistral"])
def test_texts_are_the_plain_models(monkeypatch, family):
    model = tiny.tiny_model(family)
    engine = with_budget(monkeypatch, model)
    requests = requests_for(engine, draft=lambda _: "Step 1")[1:4]
    requests = [
        replace(own, max_tokens=count) for own, count in zip(requests, (4, 8, 12), strict=True)
    ]
    plain = [
        tiny.greedy(model, engine.tokenizer.ids(r.prompt.text), r.max_tokens) for r in requests
    ]
    Recording.replays = 0
    assert written(engine, requests) == plain
    if family == "llama":
        assert Recording.replays > len(engine._model._replays._graphs)


def test_a_replayed_pass_takes_one_copy_and_a_few_operators():
    engine = tiny.tiny_engine()
    entry = packed.Entry([5] * 20)
    for _ in range(3):
        entry.ids = [*entry.ids, 6]
        with torch.no_grad(), Operators() as seen:
            engine._model.compute([entry])
    assert seen.counts["all"] <= 6


def test_hooks_are_never_recorded():
    engine = tiny.tiny_engine()
    model, end = interp.Model(engine), interp.at(positions=-1)
    trace = tiny.trace_of(engine, "S3 = 17 + 25 = 42")
    clean = model.logits(trace, end)
    for function in (torch.neg, torch.clone):
        hooked = model.logits(trace, end, [interp.Hook("blocks.0.hook_mlp_out", function, end)])
        assert torch.allclose(hooked, clean, atol=1e-4) == (function is torch.clone)


@pytest.mark.parametrize(
    ("fault", "empty"),
    [("division by zero", False), ("did not reproduce", False), ("did not reproduce", True)],
)
def test_a_graph_that_fails_is_given_up_with_a_warning(monkeypatch, fault, empty):
    def faulty(work, _):
        states, broken = work() if "reproduce" in fault else 1 / 0
        wrong = -states
        return lambda: empty or states.copy_(wrong), (states, broken)

    engine = tiny.tiny_engine()
    trace, end = tiny.trace_of(engine, "S3 = 17 + 25 = 42"), interp.at(positions=-1)
    expected = interp.Model(engine).logits(trace, end)
    engine._model.reset(in_place=True)
    monkeypatch.setattr(replay, "capture", faulty)
    with pytest.warns(interp.InterpWarning, match=f"without CUDA graphs.*{fault}"):
        assert_close(interp.Model(engine).logits(trace, end), expected, atol=1e-4, rtol=1e-4)
