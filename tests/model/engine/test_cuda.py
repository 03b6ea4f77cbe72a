"""What `make gpu-check` tests on a card. With --pretend-cards it is rehearsed on a CPU."""

from contextlib import nullcontext

import pytest
import torch
from torch.testing import assert_close

import interp
from interp.analyses.registry import NAMES as ANALYSES
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.base import Request
from interp.model.checkpoint import Checkpoint
from interp.model.engine import replay
from interp.model.engine.hooked import HookedEngine
from tests import tiny
from tests.cards import pretend_cards
from tests.model.engine.test_cards import assert_idle_hooks_change_nothing
from tests.model.engine.test_in_place import kernel  # noqa: F401
from tests.model.engine.test_replay import record
from tests.runs.given import write_given

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def pretend(request, monkeypatch):
    if asked := request.config.getoption("--pretend-cards"):
        monkeypatch.setattr(replay, "_Card", lambda _: None)
        monkeypatch.setattr(replay, "capture", record)
    with pretend_cards(spread=False) if asked else nullcontext():
        yield asked


def assert_same_results(gpu, cpu):
    prompts = [cpu.render(Prompter().messages(p)) for p in bounded_problems(3, 2, 4, seed=0)]
    requests = [Request(prompt, max_tokens=8) for prompt in prompts]
    assert gpu.generate(requests) == cpu.generate(requests)
    trace, end = tiny.trace_of(cpu, "S3 = 17 + 25 = 42\n" * 3), interp.at(positions=-1)
    site = f"blocks.{cpu.anatomy.attention_layers[0]}.attn.hook_attn_scores"
    hooks = [interp.Hook(site, torch.neg, end)]
    keys = interp.at(positions=[range(20), range(20, len(trace.ids))])
    streams = [f"blocks.{layer}.hook_resid_post" for layer in range(cpu.anatomy.layers)]
    there, here = (
        (model.read(trace, streams, end, hooks), model.attention(trace, end, keys, hooks))
        for model in map(interp.Model, (gpu, cpu))
    )
    assert_close(there, here, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_float32_equals_the_cpu(family):
    model = tiny.tiny_model(family)
    gpu, cpu = tiny.tiny_engine(model, device="cuda"), tiny.tiny_engine(model)
    assert gpu.describe()["path"] == cpu.describe()["path"]
    assert_same_results(gpu, cpu)


def test_a_model_spread_over_the_cards(tiny_folder):
    spread = HookedEngine(Checkpoint(tiny_folder), "cuda", "float32", device_map="balanced")
    assert_same_results(spread, tiny.tiny_engine())


def test_every_analysis_runs_in_half_precision(tiny_folder, tmp_path, unreported):
    data = write_given(tmp_path / "given.jsonl", n=2)
    options = {"data": data, "given_responses": True, "max_tokens": 8, "analyses": list(ANALYSES)}
    options |= {"device": "cuda", "dtype": "bfloat16", "examples": 0, "resamples": 2}
    run = interp.run(model=tiny_folder, out=tmp_path / "run", limits={"jacobian_fit": 1}, **options)
    assert (run.info["device"], run.info["dtype"]) == ("cuda", "bfloat16")
    assert run.table("lens")["logprob"].notna().all()


@pytest.mark.parametrize("packed", [True, False])
def test_a_hook_that_changes_nothing_changes_nothing(packed):
    assert_idle_hooks_change_nothing(device="cuda", packed=packed)


@pytest.mark.filterwarnings("error:Passes go on without CUDA graphs")
def test_attention_in_place_equals_the_tiles_in_half_precision(pretend, request):
    if pretend:
        request.getfixturevalue("kernel")
    model = tiny.tiny_model(hidden_size=512, head_dim=128, initializer_range=0.05)
    engine = tiny.tiny_engine(model, device="cuda", dtype="float16")
    assert engine.describe()["attention_reason"] is None
    traces = [
        tiny.trace_of(engine, "S3 = 17 + 25 = 42\n" * n + "S4 = 1") for n in (1, 20, 9, 21, 22)
    ]
    logits = []
    for in_place in (True, False):
        engine._model.reset(in_place)
        logits.append(
            [interp.Model(engine).logits(trace, interp.at(positions=-1)) for trace in traces]
        )
        assert not in_place or engine._model._replays._graphs
    assert_close(*logits, atol=0.03, rtol=0.03)


def test_a_graph_follows_its_input_and_work_that_waits_for_the_card_is_refused(pretend):
    if pretend:
        pytest.skip("only a card records a graph")
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    card, states = replay._Card(device), torch.ones(1, 2, device=device)
    with pytest.raises(RuntimeError, match="synchroniz"):
        replay.capture(lambda: states.sum().item(), card)
    again, (doubled, _) = replay.capture(lambda: (2 * states, states[:, 0].isnan()), card)
    states.fill_(3)
    again()
    assert doubled.tolist() == [[6, 6]]
