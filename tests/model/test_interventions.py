"""The ready-made hooks and the trace so far, against plain transformers with the same mask."""

import re

import pytest
import torch
import transformers
from torch.testing import assert_close

import interp
from interp import Hook, InterpError, Model, at, focus, hide, patch, silence
from interp.model.growth import Growth
from interp.model.known import find_model
from interp.model.watcher import Watcher
from tests import tiny
from tests.model import reference

PROBLEMS = interp.problems("variables", steps=4, n=2, seed=0)
HEADS = [(0, 1), (1, 0), (1, 2), (1, 3)]
CLOSE = {"atol": 3e-4, "rtol": 3e-4}
RESPONSE = at(part="response")


@pytest.fixture(scope="module", params=[True, False], ids=["packed", "plain"])
def pair(request):
    """A model that writes real steps, and the same in plain transformers."""
    folder = find_model("faithful")
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return plain.requires_grad_(False), Model(
        tiny.tiny_engine(plain, tokenizer, packed=request.param)
    )


@pytest.fixture(scope="module")
def model():
    return Model(tiny.tiny_engine())


def masked_logits(plain, trace, queries, is_hidden):
    """`is_hidden(query, key)` says what HEADS cannot see."""
    mask = torch.tensor([[is_hidden(q, key) for key in range(len(trace.ids))] for q in queries])

    def edit(layer):
        def hide_keys(scores):
            for head in (head for in_layer, head in HEADS if in_layer == layer):
                scores[head, mask] = -torch.inf
            return scores

        return f"blocks.{layer}.attn.hook_attn_scores", hide_keys, queries

    return reference.run(plain, trace.ids, [edit(0), edit(1)])


def last_value(trace):
    return at(trace.steps[-1].number, "value") if trace.steps else None


@pytest.mark.slow
@pytest.mark.parametrize("case", ["hide", "focus"])
def test_generation_is_that_of_plain_transformers_however_it_is_run(pair, case):
    plain, model = pair
    keys = at([1, 3], "value")
    hook = focus(HEADS, last_value) if case == "focus" else hide(HEADS, keys, RESPONSE)
    traces = model.generate(PROBLEMS, [hook], max_tokens=40)
    for trace in traces:
        first = len(trace.ids) - len(trace.response_ids)
        spelled = [model.decode([token], after="x") for token in trace.ids]
        line_ends = [first - 1, *(p for p in range(first, len(spelled)) if "\n" in spelled[p])]
        values = [trace.positions(at(step.number, "value")) for step in trace.steps]
        assert len(values) > 2

        def is_hidden(query, key, line_ends=line_ends, values=values):
            if case != "focus":
                return key in values[0] + values[2]
            line_end = max(end for end in line_ends if end <= query)
            finished = [value for value in values if value[-1] < line_end]
            return (
                bool(finished) and 0 < key <= min(line_end, query - 1) and key not in finished[-1]
            )

        logits = masked_logits(plain, trace, trace.fired[0], is_hidden)
        assert logits[first - 1 : -1].argmax(-1).tolist() == list(trace.response_ids)
        where = at(positions=trace.fired[0])
        again = focus(HEADS, last_value, where) if case == "focus" else hide(HEADS, keys, where)
        assert_close(model.logits(trace, where, again), logits[trace.fired[0]], **CLOSE)
        assert not torch.allclose(model.logits(trace, where), logits[trace.fired[0]], **CLOSE)

    written = [(trace.ids, trace.fired) for trace in traces]
    for draft in (False, PROBLEMS[1].solution()) if model._engine.plain_reason is None else ():
        alone = [model.generate(p, [hook], max_tokens=40, draft=draft) for p in PROBLEMS]
        assert [(trace.ids, trace.fired) for trace in alone] == written


def test_keys_in_the_open_line_are_found_as_soon_as_they_are_written(model):
    trace = model.trace(PROBLEMS[0], PROBLEMS[0].solution())
    keys = at([1, 3], "value")
    watcher = Watcher([hide(HEADS, keys, RESPONSE)], model.trace(trace, ""), 0)
    watcher(trace.ids)
    for query in trace.positions(RESPONSE):
        seen = {key for key in watcher.seen_from(query, keys) if key <= query}
        assert seen == {key for key in trace.positions(keys) if key <= query}


def test_a_hook_sees_the_trace_so_far_and_never_a_draft(pair):
    _, model = pair
    seen = []

    def record(x, info, so_far):
        seen.extend(map(so_far, info.positions))

    hook = Hook("blocks.0.hook_mlp_out", record, RESPONSE)
    trace = model.generate(PROBLEMS[0], [hook], draft=PROBLEMS[1].solution(), max_tokens=40)
    assert [so_far.ids for so_far in seen] == [trace.ids[: p + 1] for p in trace.fired[0]]
    for so_far in seen:
        assert so_far.text == model.decode(so_far.response_ids or (), after=trace.prompt)
        assert so_far.steps == trace.steps[: so_far.text.count("\n")]
    written = [so_far.text for so_far in seen]
    seen.clear()
    model.logits(trace, RESPONSE, hook)
    assert [so_far.text for so_far in seen][: len(written)] == written
    with pytest.raises(InterpError, match="up to position"):
        model.logits(trace, RESPONSE, Hook(hook.site, lambda x, _, so_far: so_far(9999), RESPONSE))


def test_a_later_byte_does_not_show_in_the_trace_so_far(model):
    trace = model.trace("x", "1é")
    texts = [Growth(trace, 0).up_to(position).text for position in trace.positions(RESPONSE)]
    assert texts == ["", "1", "1", "1é"]


def test_an_error_of_the_keys_counts_only_for_text_that_the_model_wrote(pair):
    _, model = pair
    clean = model.generate(PROBLEMS[0])

    def keys(trace):
        assert clean.text.startswith(trace.text)

    hook = hide(HEADS, keys, RESPONSE)
    assert model.generate(PROBLEMS[0], hook, draft=PROBLEMS[1].solution()).text == clean.text
    with pytest.raises(IndexError):
        model.generate(PROBLEMS[0], hide(HEADS, lambda trace: [][0], RESPONSE))


def test_the_text_is_read_once_a_line_whatever_the_layers_and_positions(model, monkeypatch):
    trace = model.trace(PROBLEMS[0], PROBLEMS[0].solution())
    read, texts, asked = interp.Problem.read, [], []
    monkeypatch.setattr(interp.Problem, "read", lambda *a, **k: texts.append(a[1]) or read(*a, **k))
    model.logits(trace, RESPONSE, focus(HEADS, lambda t: asked.append(t.steps), RESPONSE))
    assert len(asked) == len(trace.positions(RESPONSE))
    assert len(texts) <= trace.text.count("\n") + 3


def test_a_head_with_no_key_left_attends_to_its_own_position(model):
    trace, last = model.trace("Step 1: x"), at(positions=-1)
    hook = hide([(0, 1)], at(part="prompt"), last)
    assert model.read(trace, "blocks.0.attn.hook_pattern", last, hook)[1, 0, -1] == 1


def test_silence_and_patch_equal_plain_transformers(pair):
    plain, model = pair
    donor, trace = (model.trace(problem, problem.solution()) for problem in PROBLEMS)
    where, z, pattern = at([3, 2], "before_value"), "attn.hook_z", "attn.hook_pattern"
    for kind, axis in [(z, 1), (pattern, 0)]:
        values = model.read(donor, f"blocks.*.{kind}", where)
        site = f"blocks.1.{kind}"

        def put(x, given=values[site], axis=axis):
            x.select(axis, 2)[:] = given.select(axis, 2)
            return x

        hooks = [patch(f"blocks.*.{kind}", values, where, [(1, 2)]), silence([(0, 1)], where)]
        edits = [(site, put), (f"blocks.0.{z}", lambda x: x.index_fill(1, torch.tensor(1), 0))]
        logits = reference.run(plain, trace.ids, [(*e, trace.positions(where)) for e in edits])
        expected = logits[trace.positions(RESPONSE)]
        assert_close(model.logits(trace, RESPONSE, hooks), expected, **CLOSE)


def test_a_patch_while_generating_carries_the_donors_value(pair):
    _, model = pair
    donor, trace = model.generate(PROBLEMS)
    where, site = at([1, 2], "before_value"), f"blocks.{model.layers - 1}.hook_resid_post"
    values = model.read(donor, site, where)
    for given, steps in [(values, [0, 1]), (values[1], [1, 1])]:
        patched = model.generate(trace, patch(site, given, where))
        assert [s.value for s in patched.steps[:2]] == [donor.steps[n].value for n in steps]
    assert trace.steps[0].value != donor.steps[0].value


MLP, Z = "blocks.0.hook_mlp_out", "blocks.0.attn.hook_z"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: silence([(2, 0)]), "no head (2, 0)"),
        (lambda: silence([(0, 4)]), "no head (0, 4)"),
        (lambda: hide([(0, -1)], at(1)), "no head (0, -1)"),
        (lambda: silence((0, 1)), "(layer, head) pairs"),
        (lambda: silence([]), "(layer, head) pairs"),
        (lambda: hide(HEADS, "Step 1"), "`keys` is a place"),
        (lambda: hide(HEADS, lambda trace: "Step 1"), "whole numbers"),
        (lambda: hide(HEADS, at(9, "instruction")), "No trace has the keys"),
        (lambda: focus(HEADS, at(1), 3), "A place comes from"),
        (lambda: focus(HEADS, at(1), at(9)), "never fired"),
        (lambda: patch(MLP, torch.zeros(2, 32), at(1, "before_value")), "values for 2 positions"),
        (lambda: patch(MLP, torch.zeros(31)), "do not fit"),
        (lambda: patch(MLP, {}), "give a tensor"),
        (lambda: patch(MLP, torch.zeros(32), heads=[(0, 1)]), "has no head 1"),
        (lambda: patch(Z, torch.zeros(4, 8), heads=[(1, 1)]), "no site to patch"),
    ],
)
def test_bad_input_is_refused(model, make, message):
    trace = model.trace(PROBLEMS[0], PROBLEMS[0].solution())
    with pytest.raises(InterpError, match=re.escape(message)):
        model.score(trace, at(), make())
