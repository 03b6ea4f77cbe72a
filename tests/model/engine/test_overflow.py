"""A sequence that overflows gets an error, and the others in its pass are as they would be."""

import math

import pytest
import torch
from torch.testing import assert_close

from interp import Hook, InterpError, Model, Problem, at
from tests import tiny

PROBLEMS = [Problem(f"What is 2 {sign} 2?", answer=4) for sign in "+~*"]
SITE = "blocks.1.hook_resid_post"


def poisoned(value, **options):
    """Only the second problem has the token `~`."""
    plain = tiny.tiny_model()
    plain.get_input_embeddings().weight[tiny.tiny_tokenizer().convert_tokens_to_ids("~")] = value
    return Model(tiny.tiny_engine(plain, **options))


@pytest.fixture(scope="module")
def healthy():
    return Model(tiny.tiny_engine())


@pytest.fixture(scope="module", params=[(math.nan, True), (math.inf, True), (math.nan, False)])
def model(request):
    return poisoned(request.param[0], packed=request.param[1])


@pytest.mark.parametrize("temperature", [0.0, 0.5])
@pytest.mark.slow
def test_only_that_row_fails(model, healthy, temperature):
    options = {"max_tokens": 4, "temperature": temperature}
    first, broken, last = model.generate(PROBLEMS, **options)
    assert (broken.finish_reason, broken.text, broken.correct) == ("error", "", None)
    assert "another dtype" in broken.error
    assert [first.ids, last.ids] == [t.ids for t in healthy.generate(PROBLEMS[::2], **options)]


def test_only_that_rows_readings_are_nan(model, healthy):
    traces, where = [model.trace(p, "It is 4.") for p in PROBLEMS], at(part="response")
    read, scores = model.read(traces, SITE, where), model.score(traces, where)
    assert read[1].isnan().all() and math.isnan(scores[1][0])
    assert model.attention(traces, where, where)[1].isnan().all()
    assert_close(read[::2], healthy.read(traces[::2], SITE, where), atol=1e-3, rtol=1e-3)
    assert_close(scores[::2], healthy.score(traces[::2], where), atol=1e-3, rtol=1e-3)
    assert model.readout(read[1][:1], [5]).rank.item() == len(tiny.tiny_tokenizer())


def test_a_rejected_guess_that_overflows_does_no_harm(model, healthy):
    found = model.generate(PROBLEMS[0], max_tokens=4, draft="~~~~")
    assert found.ids == healthy.generate(PROBLEMS[0], max_tokens=4).ids


def test_a_real_overflow_in_float16():
    half = Model(tiny.tiny_engine(dtype="float16"))
    blow_up = Hook("blocks.0.hook_mlp_out", lambda x: x * 1e6, at(positions=30))
    clean, broken = half.generate([PROBLEMS[0]] * 2, [[], [blow_up]], max_tokens=2)
    assert broken.finish_reason == "error" and clean.finish_reason == "length"


def test_a_model_that_gives_only_nan_is_refused():
    plain = tiny.tiny_model()
    plain.model.norm.weight.fill_(torch.nan)
    with pytest.raises(InterpError, match="another dtype"):
        tiny.tiny_engine(plain)
