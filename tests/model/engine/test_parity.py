"""Every path of the hooked engine against plain transformers, in float32, on each family."""

import pytest
import torch
from torch.testing import assert_close

from interp import Hook, Model, at
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.base import Request
from tests import tiny

pytestmark = pytest.mark.slow

PROBLEMS = [*bounded_problems(2, 1, 2, seed=0), *bounded_problems(3, 2, 1, seed=0)]
CLOSE = {"atol": 2e-4, "rtol": 2e-4}


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def pair(request):
    model = tiny.tiny_model(request.param)
    return model, tiny.tiny_engine(model)


def prompts(engine):
    return [engine.render(Prompter().messages(problem)) for problem in PROBLEMS]


def solved(engine):
    trace = tiny.trace_of(engine, PROBLEMS[0].solution(), PROBLEMS[0].question)
    assert len(trace.ids) > 2 * tiny.WINDOW
    return trace


def test_every_family_takes_the_packed_path(pair):
    model, engine = pair
    facts = engine.describe()
    assert (facts["path"], facts["path_reason"]) == ("packed", None)
    assert facts["attention_layers"] == ([1] if model.config.model_type == tiny.HYBRID else [0, 1])


def test_responses_and_continuations(pair):
    model, engine = pair
    requests = [
        Request(p, prefill, 8) for p in prompts(engine) for prefill in ("", "Step 1: S3 = ")
    ]
    for request, completion in zip(requests, engine.generate(requests), strict=True):
        ids = engine.tokenizer.hf.encode(
            request.prompt.text + request.prefill, add_special_tokens=False
        )
        assert completion.ids == tiny.greedy(model, ids, 8)


def test_scores(pair):
    model, engine = pair
    traces = [tiny.trace_of(engine, f"S3 = {number}") for number in (123456, 123999)]
    scores = Model(engine).score(traces, at(span=(5, 11)))
    for trace, (score,) in zip(traces, scores, strict=True):
        ids = torch.tensor(trace.ids)
        logprobs = model(ids[None]).logits[0, -7:-1].log_softmax(-1)
        assert score == pytest.approx(logprobs.gather(1, ids[-6:, None]).sum().item(), abs=1e-3)
    assert scores[0] != scores[1]


def test_lens_at_every_layer(pair):
    model, engine = pair
    trace, positions = solved(engine), [0, 5, -9, -2, -1]
    seen = tiny.residuals(Model(engine), trace, at(positions=positions))
    logits = Model(engine).unembed(seen)
    expected = tiny.lens_logprobs(model, trace.ids)[:, positions]
    assert_close(logits.log_softmax(-1), expected, **CLOSE)
    assert_close(logits[-1], model(torch.tensor([trace.ids])).logits[0, positions], **CLOSE)
    assert not seen.requires_grad


def test_attention_masses(pair):
    model, engine = pair
    trace = solved(engine)
    end = len(trace.ids)
    queries = [range(end - 6, end), [end - 20]]
    keys = [[0], range(1, end - 12), range(end - 12, end)]
    mass = Model(engine).attention(trace, at(positions=queries), at(positions=keys))
    maps = tiny.patterns(model, trace.ids)
    expected = [[maps[:, :, q][..., k].sum(-1).mean(-1) for k in keys] for q in queries]
    assert_close(mass, torch.stack([torch.stack(row, -1) for row in expected], -2), **CLOSE)
    assert_close(mass.sum(-1), torch.ones_like(mass[..., 0]))


def test_identity_patch_changes_nothing_and_a_real_one_gives_the_twin(pair):
    model, engine = pair
    trace, place = solved(engine), at(positions=-3)
    twin = [*trace.ids[:-3], 40, *trace.ids[-2:]]
    own, other = (tiny.block_outputs(model, ids) for ids in (trace.ids, twin))
    hooks = [
        [Hook("blocks.0.hook_resid_post", lambda _: own[1, [-3]], place)],
        [Hook("blocks.0.hook_resid_pre", lambda _: other[0, [-3]], place)],
    ]
    last = Model(engine).sites[-1]
    same, patched = Model(engine).read([trace] * 2, last, at(positions=-1), hooks)
    assert_close(same[0], own[-1, -1], **CLOSE)
    assert_close(patched[0], other[-1, -1], **CLOSE)
    assert not torch.allclose(own[-1, -1], other[-1, -1], **CLOSE)


def test_knockout_renormalizes_the_chosen_heads_only(pair):
    model, engine = pair
    trace, query = solved(engine), at(positions=-1)

    def knock_out(scores):
        scores[1, :, -6:-2] = -torch.inf

    site = f"blocks.{engine.anatomy.attention_layers[0]}.attn.hook_attn_scores"
    keys = at(positions=[range(-6, -2), [-2]])
    mass = Model(engine).attention(trace, query, keys, [Hook(site, knock_out, query)])
    row = tiny.patterns(model, trace.ids)[0, :, -1]
    expected = torch.stack([row[:, -6:-2].sum(-1), row[:, -2]], -1)
    expected[1] = torch.tensor([0, row[1, -2] / (1 - row[1, -6:-2].sum())])
    assert_close(mass[0, :, 0], expected, **CLOSE)
