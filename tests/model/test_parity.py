"""Every path of the hooked engine against plain transformers, in float32, on each family."""

import pytest
import torch
from torch.testing import assert_close

from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.base import Request, Scoring
from interp.model.engine.observation import Knockout, Observation, Patch
from interp.model.engine.steering import Silence, Steer
from tests import tiny

PROBLEMS = [*bounded_problems(2, 1, 2, seed=0), *bounded_problems(3, 2, 1, seed=0)]
CLOSE = {"atol": 2e-4, "rtol": 2e-4}


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def pair(request):
    model = tiny.tiny_model(request.param)
    return model, tiny.tiny_engine(model)


def prompts(engine):
    return [engine.render(Prompter().messages(problem)) for problem in PROBLEMS]


def solved_ids(engine):
    ids = engine.tokenizer.ids(prompts(engine)[0].text + PROBLEMS[0].solution())
    assert len(ids) > 2 * tiny.WINDOW
    return ids


def test_only_the_hybrid_takes_the_plain_path(pair):
    model, engine = pair
    facts = engine.describe()
    if model.config.model_type == tiny.HYBRID:
        assert (facts["path"], facts["path_reason"]) == ("plain", "it has conv layers")
        assert facts["attention_layers"] == [1]
    else:
        assert (facts["path"], facts["path_reason"]) == ("packed", None)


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
    prompt = prompts(engine)[0]
    scores = engine.score([Scoring(prompt, f"S3 = {n}", ((5, 11),)) for n in (123456, 123999)])
    for number, (score,) in zip((123456, 123999), scores, strict=True):
        ids = torch.tensor(engine.tokenizer.ids(f"{prompt.text}S3 = {number}"))
        logprobs = model(ids[None]).logits[0, -7:-1].log_softmax(-1)
        assert score == pytest.approx(logprobs.gather(1, ids[-6:, None]).sum().item(), abs=1e-3)
    assert scores[0] != scores[1]


def test_lens_at_every_layer(pair):
    model, engine = pair
    ids = solved_ids(engine)
    positions = [0, 5, len(ids) - 9, len(ids) - 2, len(ids) - 1]
    (seen,) = engine.observe([Observation(ids, positions)])
    logits = engine.anatomy.logits(engine.anatomy.normalize(seen.residuals.flatten(0, 1)))
    expected = tiny.lens_logprobs(model, ids)[:, positions]
    assert_close(logits.log_softmax(-1), expected.flatten(0, 1), **CLOSE)
    assert_close(
        logits[-len(positions) :], model(torch.tensor([ids])).logits[0, positions], **CLOSE
    )
    assert not seen.residuals.requires_grad


def test_attention_masses(pair):
    model, engine = pair
    ids = solved_ids(engine)
    end = len(ids)
    queries, keys = (
        [range(end - 6, end), [end - 20]],
        [[0], range(1, end - 12), range(end - 12, end)],
    )
    (seen,) = engine.observe([Observation(ids, queries=queries, keys=keys)])
    maps = tiny.patterns(model, ids)
    expected = [[maps[:, :, q][..., k].sum(-1).mean(-1) for k in keys] for q in queries]
    assert_close(
        seen.attention, torch.stack([torch.stack(row, -1) for row in expected], -2), **CLOSE
    )
    assert_close(seen.attention.sum(-1), torch.ones_like(seen.attention[..., 0]))


def test_identity_patch_changes_nothing_and_a_real_one_gives_the_twin(pair):
    model, engine = pair
    ids, last = solved_ids(engine), [engine.anatomy.layers - 1]
    twin, place, end = [*ids[:-3], 40, *ids[-2:]], [len(ids) - 3], [len(ids) - 1]
    own, other = (tiny.block_outputs(model, sequence) for sequence in (ids, twin))
    edits = [Patch(0, place, own[1, place]), Patch(-1, place, other[0, place])]
    same, patched = engine.observe([Observation(ids, end, last, edit=edit) for edit in edits])
    assert_close(same.residuals[0], own[-1, end], **CLOSE)
    assert_close(patched.residuals[0], other[-1, end], **CLOSE)
    assert not torch.allclose(own[-1, end], other[-1, end], **CLOSE)


def test_knockout_renormalizes_the_chosen_heads_only(pair):
    model, engine = pair
    ids, layer = solved_ids(engine), engine.anatomy.attention_layers[0]
    query, hidden, kept = [len(ids) - 1], range(len(ids) - 6, len(ids) - 2), [len(ids) - 2]
    edit = Knockout(query, hidden, [(layer, 1)])
    (seen,) = engine.observe([Observation(ids, queries=[query], keys=[hidden, kept], edit=edit)])
    row = tiny.patterns(model, ids)[0, :, -1]
    expected = torch.stack([row[:, hidden].sum(-1), row[:, kept[0]]], -1)
    expected[1] = torch.tensor(
        [0, row[1, kept[0]] / (row[1, : hidden.start].sum() + row[1, -2:].sum())]
    )
    assert_close(seen.attention[0, :, 0], expected, **CLOSE)


@pytest.mark.parametrize("kind", ["steer", "silence"])
def test_interventions_start_at_the_prompts_last_token_and_leave_no_trace(pair, kind):
    model, engine = pair
    request = Request(prompts(engine)[0], max_tokens=16)
    ids, layer = engine.tokenizer.ids(request.prompt.text), engine.anatomy.attention_layers[0]
    names = {module: name for name, module in engine.anatomy.model.named_modules()}
    vector = torch.linspace(-20, 20, 32)

    def steer(module, args, output):
        (output[0] if isinstance(output, tuple) else output)[:, len(ids) - 1 :] += vector

    def silence(module, args):
        args[0][:, len(ids) - 1 :, :24] = 0

    if kind == "steer":
        edit = Steer(0, vector)
        hook = model.get_submodule(names[engine.anatomy.block(0)]).register_forward_hook(steer)
    else:
        edit = Silence([(layer, head) for head in range(3)])
        merger = model.get_submodule(
            names[engine.sites._found[f"blocks.{layer}.attn.hook_z"].module]
        )
        hook = merger.register_forward_pre_hook(silence)
    with hook:
        expected = tiny.greedy(model, ids, 16)
    clean = tiny.greedy(model, ids, 16)
    assert expected != clean
    assert engine.generate([request])[0].ids == clean
    assert engine.generate([request], edit)[0].ids == expected
    assert engine.generate([request])[0].ids == clean
