"""The public model: its arguments, what it shares and spares, and how it fails."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import interp
from interp import Hook, InterpError, Model, at
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.leftovers import torch_hooks
from tests import scripted, tiny

PROBLEMS = [replace(p, prompter=Prompter()) for p in bounded_problems(3, 2, 3, seed=0)]
MLP, SCORES = "blocks.0.hook_mlp_out", "blocks.0.attn.hook_attn_scores"
CLOSE = {"atol": 3e-4, "rtol": 3e-4}


@pytest.fixture(scope="module")
def plain():
    return tiny.tiny_model()


@pytest.fixture(scope="module")
def model(plain):
    return interp.load(plain, tokenizer=tiny.tiny_tokenizer())


@pytest.fixture
def traces(model):
    model._engine.begin("")
    model._engine.take_usage()
    return [model.trace(problem, problem.solution()) for problem in PROBLEMS]


def test_load_takes_a_folder(model, tiny_folder):
    loaded = interp.load(tiny_folder, dtype=torch.float32, device="cpu")
    assert (loaded.layers, loaded.heads, loaded.d_model, len(loaded.sites)) == (2, 4, 32, 28)
    assert (
        loaded.generate(PROBLEMS[0], max_tokens=4).ids
        == model.generate(PROBLEMS[0], max_tokens=4).ids
    )


@pytest.mark.parametrize(
    "options", [{"dtype": "int8"}, {"device": "gpu"}, {"retries": 2}, {"dtpye": "float32"}]
)
def test_load_refuses_a_wrong_option_by_name(options):
    with pytest.raises(InterpError, match=next(iter(options))):
        interp.load("no/such-model", **options)


def test_an_engine_without_weights_generates_and_says_what_it_cannot_do():
    served = Model(scripted.Faithful())
    trace = served.generate(PROBLEMS[0])
    assert (trace.correct, len(trace.steps), trace.fired) == (True, 3, [])
    for attempt in (
        lambda: served.read(trace, MLP),
        lambda: served.score(trace),
        lambda: served.generate(PROBLEMS, [Hook(MLP, abs)]),
        lambda: trace.ids,
    ):
        with pytest.raises(InterpError, match="served model"):
            attempt()


def test_options_can_differ_by_problem(model, plain):
    free = model.generate(PROBLEMS[0], max_tokens=6)
    stop = model.decode(free.response_ids[:2])
    stopped, cut, filled = model.generate(
        [PROBLEMS[0], free, PROBLEMS[1]],
        prefill=["", "", "Step 1: S3 = "],
        max_tokens=[6, None, 3],
        stop=[[stop], None, None],
    )
    assert (stopped.text, stopped.finish_reason) == (stop, "stop")
    assert (cut.ids, cut.finish_reason) == (free.ids, "length")
    assert filled.text == "Step 1: S3 = " + filled.continuation
    assert model.decode(filled.ids) == filled.prompt + filled.text
    assert filled.response_ids == tiny.greedy(plain, filled.ids[:-3], 3)
    assert filled.tokens.before(len(filled.prefill)) == len(filled.ids) - 4


def test_one_seed_gives_repeats_their_own_samples(model):
    options = {"temperature": 1.0, "max_tokens": 6, "seed": 1}
    _, first, second = model.generate([PROBLEMS[1], PROBLEMS[0], PROBLEMS[0]], **options)
    assert second.ids != first.ids == model.generate(PROBLEMS[0], **options).ids


def test_a_given_prompt_is_used_as_it_is(model):
    problem = replace(PROBLEMS[0], prompt="<s>Go:", response="Step 1")
    assert model.decode(model.trace(problem).ids) == "<s>Go:Step 1"
    assert model.generate(problem, max_tokens=1).prompt == "<s>Go:"


def test_reading_and_hooking_compute_only_what_they_need(model, traces):
    model.score(traces)
    model._engine.take_usage()
    where = at(part="before_value")
    model.read(traces, model.sites, where)
    assert model._engine.take_usage() == {"forwards": 1, "computed_tokens": 0, "hooked_tokens": 9}
    held = len(model._engine._model.pool._children)
    model.score([traces[0]] * 4, at(step=3), [Hook(MLP, torch.zeros_like, at(step=3))])
    usage = model._engine.take_usage()
    size = len(traces[0].positions(at(step=3)))
    assert (usage["forwards"], usage["computed_tokens"]) == (1, 4 * size)
    assert len(model._engine._model.pool._children) == held


def test_drafts_save_passes_under_a_hook_and_leave_nothing_in_fired(model, monkeypatch):
    hooks = [Hook(MLP, torch.neg, at(part="response"))]
    slow = model.generate(PROBLEMS[0], hooks, max_tokens=12, draft=False)
    first = len(slow.ids) - 12
    assert slow.fired == [list(range(first - 1, len(slow.ids) - 1))]
    guesses = lambda ids, _: [*slow.ids[len(ids) : len(ids) + 5], 7, 7]  # noqa: E731
    monkeypatch.setattr(model._engine.tokenizer, "following", guesses)
    model._engine.take_usage()
    fast = model.generate(slow, hooks)
    usage = model._engine.take_usage()
    assert (fast.ids, fast.fired) == (slow.ids, slow.fired)
    assert usage["forwards"] < 6 and usage["wasted_tokens"] > 0


def test_a_hook_is_told_its_trace_and_rows_however_the_passes_fall(model, traces, monkeypatch):
    where, last = at(step=[1, 3]), "blocks.1.hook_resid_post"
    values = [torch.randn(len(trace.positions(where)), 32) for trace in traces]

    def patch(x, info):
        trace = traces[info.index]
        assert (info.site, info.layer, info.problem) == (last, 1, trace.problem)
        assert info.positions == trace.positions(where)[info.rows]
        assert info.ids == [trace.ids[p] for p in info.positions]
        return values[info.index][info.rows]

    monkeypatch.setattr(model._engine.budget, "tokens", 11)
    assert_close(model.read(traces, last, where, [Hook(last, patch, where)]), values)


def test_a_place_that_fits_in_a_pass_comes_in_one_call(model, traces, monkeypatch):
    donor = torch.ones(len(traces[0].positions(at(step=2))), 32)
    for size in range(len(donor), len(donor) + 5):
        monkeypatch.setattr(model._engine.budget, "tokens", size)
        model.score([traces[0]] * 2, at(step=3), [Hook(MLP, lambda _: donor, at(step=2))])


def test_a_hook_cannot_open_later_keys_or_another_traces(model, traces):
    lowest = lambda x: torch.full_like(x, torch.finfo(x.dtype).min)  # noqa: E731
    for function in (torch.zeros_like, lowest):
        where = at(2, "before_value")
        found = model.read(
            traces, "blocks.0.attn.hook_pattern", where, Hook(SCORES, function, where)
        )
        for trace, pattern in zip(traces, found, strict=True):
            (position,) = trace.positions(where)
            even = (torch.arange(len(trace.ids)) <= position) / (position + 1)
            assert_close(pattern, even.expand(4, 1, -1))


def test_attention_between_groups(model, plain, traces):
    for trace, mass in zip(
        traces, model.attention(traces, at([2, 3, 9]), at(part="value")), strict=True
    ):
        maps = tiny.patterns(plain, trace.ids)
        for row, step in enumerate([2, 3]):
            for source in (1, 2, 3):
                block = maps[:, :, trace.positions(at(step))][
                    ..., trace.positions(at(source, "value"))
                ]
                assert_close(mass[..., row, source - 1], block.sum(-1).mean(-1), **CLOSE)
        assert mass[:, :, 2].isnan().all()


def test_the_lens_and_the_logits(model, plain, traces):
    trace, where = traces[0], at(part="before_value")
    positions = trace.positions(where)
    sites = ["blocks.0.hook_resid_pre", "blocks.0.hook_resid_post", "blocks.1.hook_resid_post"]
    residuals = torch.stack(list(model.read(trace, sites, where).values()))
    expected = tiny.lens_logprobs(plain, trace.ids)[:, positions]
    assert_close(model.unembed(residuals).log_softmax(-1), expected, **CLOSE)
    assert_close(model.logits(trace, where).log_softmax(-1), expected[-1], **CLOSE)
    found = model.readout(residuals, [7, 8, 9], rows=[2, 0, 2], top=2)
    chosen = expected[:, [2, 0, 2], [7, 8, 9]]
    assert_close(found.logprob, chosen, **CLOSE)
    assert_close(found.rank, (expected[:, [2, 0, 2]] > chosen[..., None]).sum(-1))
    assert_close(found.top, expected.topk(2).indices)
    assert_close(model.readout(residuals, top=2).top, found.top)


def test_a_value_scores_as_its_span_and_what_is_missing_is_nan(model, traces):
    trace = traces[0]
    spans = [(step.value_start, step.value_end) for step in trace.steps]
    assert model.score(trace, at(span=spans)) == model.score(trace, at(part="value"))
    assert math.isnan(model.score(trace, at(step=[1, 9]))[1])
    assert model.read(trace, MLP, at(step=9)).shape == (0, 32)
    assert model.logits(trace, at(step=9)).shape[0] == 0
    assert model.generate([]) == model.score([]) == model.read([], MLP) == []


def test_the_untrained_twin_reads_the_same_traces_differently(model, traces):
    ours, theirs = (own.read(traces[0], MLP, at(step=1)) for own in (model, model.untrained(0)))
    assert ours.shape == theirs.shape and not torch.allclose(ours, theirs)


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (Hook("blocks.1.mlp_out", abs), "nearest are blocks.1.hook_mlp_out"),
        (Hook(MLP, abs, at(step=7)), r"at\(step=7\)\) never fired"),
        (Hook(MLP, lambda x: x[:, :5]), "wrong shape"),
        (Hook(MLP, lambda x: x[0]), "wrong shape"),
        (Hook(SCORES, lambda x: x[:1]), r"\[head, pos, key\]"),
        (Hook(MLP, lambda x: 0), "returned int"),
        (abs, "list of interp.Hook"),
    ],
)
@pytest.mark.slow
def test_a_faulty_hook_is_an_error_that_says_so_and_harms_nothing(model, traces, hook, message):
    before = model.generate(PROBLEMS, max_tokens=3)
    with pytest.raises(InterpError, match=message):
        model.generate(PROBLEMS, [hook], max_tokens=3)
    with pytest.raises(InterpError, match=message):
        model.score(traces, hooks=[hook])
    assert [t.ids for t in model.generate(PROBLEMS, max_tokens=3)] == [t.ids for t in before]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, t: m.generate(4), "interp.Problem"),
        (lambda m, t: m.generate(PROBLEMS, prefill=["a"]), "1 entries for 3"),
        (lambda m, t: m.generate(PROBLEMS, max_tokens=0), "max_tokens"),
        (lambda m, t: m.generate(PROBLEMS, temperature=-1), "temperature"),
        (lambda m, t: m.generate(PROBLEMS, stop=""), "stop"),
        (lambda m, t: m.read(PROBLEMS[0], MLP), "interp.Trace"),
        (lambda m, t: m.read(t, MLP, 3), "interp.at"),
        (lambda m, t: m.read(t, MLP, at(positions=10**6)), "outside a trace"),
        (lambda m, t: m.score(t, at(positions=-1)), "No token follows"),
        (lambda m, t: m.trace(PROBLEMS[0]), "needs a text"),
        (lambda m, t: m.trace(t, t.text, t.ids), "do not spell"),
        (lambda m, t: m.readout(torch.zeros(2, 32), [1]), "one token for each"),
    ],
)
def test_wrong_arguments(model, traces, call, message):
    with pytest.raises(InterpError, match=message):
        call(model, traces[0])


def test_one_variant_that_never_fires_is_an_error_but_one_short_trace_is_not(model, traces):
    with pytest.raises(InterpError, match="step=7"):
        model.score(traces[:2], hooks=[[Hook(MLP, abs, at(step))] for step in (1, 7)])
    short = model.trace(traces[0], traces[0].text[: traces[0].steps[0].end + 1])
    hooks = [[Hook(MLP, function, at(step=3))] for function in (abs, torch.neg)]
    assert model.score([short, traces[1]], at(step=1), hooks)[0] == model.score(short, at(step=1))


def test_a_hook_cannot_call_the_model(model, traces):
    with pytest.raises(InterpError, match="already running"):
        model.score(traces, hooks=Hook(MLP, lambda x: model.read(traces[0], MLP)))


def test_a_small_cache_changes_no_hooked_result(model, plain, traces):
    cramped = Model(tiny.tiny_engine(plain))
    cramped._engine._model._allocate(len(traces[0].ids) + 20)
    hooks = [Hook(MLP, torch.neg, at(part="instruction")), Hook(SCORES, torch.neg, at(step=1))]
    written, expected = (own.generate(PROBLEMS, hooks, max_tokens=5) for own in (cramped, model))
    assert [(t.ids, t.fired) for t in written] == [(t.ids, t.fired) for t in expected]
    found, expected = (own.read(traces, model.sites[-1], at(3), hooks) for own in (cramped, model))
    assert_close(found, expected, **CLOSE)


@pytest.mark.slow
def test_places_follow_a_model_that_writes_its_own_steps():
    model = interp.load("faithful")
    problems = interp.problems("variables", steps=4, n=3)
    places = [at(2, "before_value"), at([2, 4], "value"), at(part="boundary"), at(step=3)]
    hooks = [Hook(MLP, lambda x: x, place) for place in places]
    traces = model.generate(problems, hooks)
    assert [t.fired for t in model.generate(problems, hooks, draft=False)] == [
        t.fired for t in traces
    ]
    for trace in traces:
        *parts, step = (trace.positions(place) for place in places)
        assert trace.correct and trace.fired == [*parts, [*step, step[-1] + 1]]


def test_a_training_folder_loads_if_it_has_one_checkpoint(tmp_path, tiny_folder):
    (tmp_path / "checkpoint-20").symlink_to(tiny_folder)
    assert interp.load(tmp_path).layers == 2
    (tmp_path / "checkpoint-100").symlink_to(tiny_folder)
    with pytest.raises(InterpError, match=r"2 checkpoints.*checkpoint-100"):
        interp.load(tmp_path)


def test_hooks_left_on_a_torch_model_are_found():
    plain = tiny.tiny_model()
    tiny.patterns(plain, [1, 2])
    assert torch_hooks(plain) == []
    plain.model.norm.register_forward_hook(print)
    assert torch_hooks(plain) == [("model.norm", print)]
