"""Hooked generation, `read` and `score` against plain transformers, at every kind of site."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from interp import Hook, Model, at
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.engine.outline import KINDS
from tests import tiny
from tests.model import reference

PROBLEMS = [
    replace(problem, prompter=Prompter(template="{question}"))
    for problem in [*bounded_problems(2, 1, 1, seed=0), *bounded_problems(3, 2, 1, seed=0)]
]
pytestmark = pytest.mark.slow
CLOSE = {"atol": 3e-4, "rtol": 3e-4}
CASES = [(family, True) for family in tiny.FAMILIES] + [("gemma2", False), ("gpt2", False)]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[0] + "-plain" * (not case[1]))
def pair(request):
    family, packed = request.param
    plain = tiny.tiny_model(family)
    return plain, Model(tiny.tiny_engine(plain, packed=packed))


def change(site):
    """A strong change that treats each position, head and key differently, and leaks nothing."""

    def on_keys(x):
        weights = torch.arange(x.shape[2]) % 5 + torch.arange(len(x))[:, None, None]
        return x + 4 * weights if site.endswith("scores") else x * (weights - 3)

    def on_features(x):
        return 4 * x[0].new_ones(x.shape[1:]).flatten().cumsum(0).sin().view(x.shape[1:]) - x.flip(
            -1
        )

    return on_keys if site.endswith(("scores", "pattern")) else on_features


def sites(model):
    """GPT-2 has no rotary embedding, and GPT-NeoX no stream between attention and MLP."""
    lacking = {"gpt2": ("rot_q", "rot_k"), "gpt_neox": ("resid_mid",)}
    absent = lacking.get(model._engine.anatomy.config.model_type, ())
    named = [f"blocks.{model.attention_layers[0]}.{kind}" for kind in KINDS]
    return [site for site in named if not site.endswith(absent)]


def test_generation(pair):
    plain, model = pair
    problems = [PROBLEMS[n % 2] for n in range(len(sites(model)))]
    hooks = [[Hook(site, change(site), at(step=2))] for site in sites(model)]
    options = {"max_tokens": 5, "prefill": [p.solution().split("\n")[0] + "\n" for p in problems]}
    clean = model.generate(problems, **options)
    traces = model.generate(problems, hooks, **options)
    for trace, (hook,) in zip(traces, hooks, strict=True):
        first = len(trace.ids) - len(trace.response_ids)
        assert trace.fired[0][0] == first - 1
        logits = reference.run(plain, trace.ids, [(hook.site, hook.function, trace.fired[0])])
        assert logits[first - 1 : -1].argmax(-1).tolist() == list(trace.response_ids), hook
    assert sum(a.text != b.text for a, b in zip(traces, clean, strict=True)) >= 9

    if model._engine.plain_reason is None:
        for draft in (False, [trace.text for trace in traces]):
            again = model.generate(problems, hooks, draft=draft, **options)
            assert [(t.ids, t.fired) for t in again] == [(t.ids, t.fired) for t in traces]
    alone = model.generate(problems[2], hooks[2], max_tokens=5, prefill=options["prefill"][2])
    assert (alone.ids, alone.fired) == (traces[2].ids, traces[2].fired)

    identity = Hook(model.sites, lambda x: x, at(part="response"))
    options["prefill"] = options["prefill"][0]
    assert model.generate(problems[0], [identity], **options).ids == clean[0].ids
    assert model.generate(problems[0], **options).ids == clean[0].ids


def test_read(pair):
    plain, model = pair
    traces = [model.trace(problem, problem.solution()) for problem in PROBLEMS]
    where, early = at(part="before_value"), "blocks.0.hook_resid_pre"
    hook = Hook(early, change(early), at(step=2))
    # The second reading finds every position cached.
    for hooks in ([], [hook], []):
        for trace, found in zip(
            traces, model.read(traces, sites(model), where, hooks), strict=True
        ):
            edits = [(early, h.function, trace.positions(h.where)) for h in hooks]
            seen = {}
            edits += [
                (
                    site,
                    lambda x, site=site, seen=seen: seen.setdefault(site, x),
                    trace.positions(where),
                )
                for site in found
            ]
            reference.run(plain, trace.ids, edits)
            for site, activation in found.items():
                assert_close(activation.clamp(min=-1e9), seen[site].clamp(min=-1e9), **CLOSE)
    assert_close(model.read(traces[1], sites(model)[3], where), found[sites(model)[3]], **CLOSE)


def test_score(pair):
    plain, model = pair
    trace = model.trace(PROBLEMS[1], PROBLEMS[1].solution())
    hooks = [[], *([Hook(site, change(site), at(step=2))] for site in sites(model))]
    scores = model.score([trace] * len(hooks), at(), hooks)
    for own, found in zip(hooks, scores, strict=True):
        edits = [(hook.site, hook.function, trace.positions(hook.where)) for hook in own]
        logprobs = reference.run(plain, trace.ids, edits).log_softmax(-1)
        steps = [trace.tokens.overlapping(step.start, step.end) for step in trace.steps]
        expected = [sum(logprobs[p - 1, trace.ids[p]].item() for p in step) for step in steps]
        assert found == pytest.approx(expected, abs=2e-3)
        assert (abs(found[1] - scores[0][1]) > 0.01) == bool(own)
    assert model.score(trace, at(), hooks[2]) == pytest.approx(scores[2], abs=2e-3)
    assert model.score(trace) == pytest.approx(scores[0], abs=2e-3)


def test_gradients(pair):
    plain, model = pair
    traces = [model.trace(problem, problem.solution()) for problem in PROBLEMS]
    where, scored = at(step=1), at(step=[1, 2, 9], part="value")

    def edits(gains):
        def edit(site, gain):
            if site.endswith("scores"):
                return lambda x: x + gain * (torch.arange(x.shape[2]) % 3)
            if site.endswith("pattern"):
                return lambda x: x + gain * x * (torch.arange(x.shape[2]) % 3)
            return lambda x: x + gain * x.flip(-1)

        return [(site, edit(site, gain)) for site, gain in zip(sites(model), gains, strict=True)]

    ours, theirs = (torch.full([len(sites(model))], 0.1, requires_grad=True) for _ in range(2))
    scores = model.score(traces, scored, [Hook(*edit, where) for edit in edits(ours)], grad=True)
    assert torch.stack(scores)[:, 2].isnan().all()
    torch.stack(scores).nansum().backward()
    for trace, found in zip(traces, scores, strict=True):
        placed = [(*edit, trace.positions(where)) for edit in edits(theirs)]
        logprobs = reference.run(plain, trace.ids, placed).log_softmax(-1)
        values = scored.predictors(trace)[:2]
        expected = torch.stack([sum(logprobs[p, trace.ids[p + 1]] for p in v) for v in values])
        assert_close(found[:2], expected, atol=2e-3, rtol=2e-3)
        expected.sum().backward()
    assert theirs.grad.abs().min() > 1e-4
    assert_close(ours.grad, theirs.grad, atol=5e-3, rtol=5e-3)
