"""Faults that users of hooked models have met elsewhere."""

import pytest
import torch

from interp import Model, at
from interp.errors import InterpError
from interp.model.base import Request
from interp.model.engine import anatomy
from tests import tiny

HELLO = ({"role": "user", "content": "Step 1"},)


@pytest.fixture(scope="module")
def engine():
    return tiny.tiny_engine()


def fed_ids(engine, request):
    fed = []
    engine.begin("")
    embedding = engine.anatomy.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, args: fed.extend(args[0][0].tolist())):
        engine.generate([request])
    return fed


def test_the_ids_are_the_chat_templates_own(engine):
    fed = fed_ids(engine, Request(engine.render(HELLO), max_tokens=1))
    assert (
        fed
        == engine.tokenizer.hf.apply_chat_template(list(HELLO), add_generation_prompt=True)[
            "input_ids"
        ]
    )
    assert fed.count(0) == 1


def test_a_base_model_gets_plain_text_and_one_bos():
    engine = tiny.tiny_engine(tokenizer=tiny.tiny_tokenizer(chat_template=None))
    assert fed_ids(
        engine, Request(engine.render(HELLO), max_tokens=1)
    ) == engine.tokenizer.hf.encode("Step 1\n")
    assert engine.describe()["chat_template"] is False


def test_a_prefill_reaches_the_model_exactly_under_a_template_that_strips_thinking():
    template = tiny.CHAT_TEMPLATE.replace("m.content", "m.content.split('</think>')[-1] | trim")
    engine = tiny.tiny_engine(tokenizer=tiny.tiny_tokenizer(template))
    prefill = "<think>S3 = 4</think>\nThe answer is "
    fed = fed_ids(engine, Request(engine.render(HELLO), prefill, max_tokens=1))
    assert engine.tokenizer.hf.decode(fed).endswith("<|assistant|>\n" + prefill)
    assert engine.thinks


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.slow
def test_a_row_stops_at_any_end_token_or_stop_string(engine, packed):
    request = Request(engine.render(HELLO), max_tokens=8)
    (free,) = engine.generate([request])
    assert free.finish_reason == "length"
    model = tiny.tiny_model()
    model.generation_config.eos_token_id = [1, free.ids[3]]
    model.generation_config.repetition_penalty = 5.0
    (ended,) = tiny.tiny_engine(model, packed=packed).generate([request])
    assert (ended.ids, ended.finish_reason) == (free.ids[: free.ids.index(free.ids[3])], "stop")
    stop = engine.tokenizer.decode(free.ids[:3])
    (stopped,) = tiny.tiny_engine(packed=packed).generate([Request(request.prompt, stop=(stop,))])
    assert (stopped.text, stopped.finish_reason) == (stop, "stop")


def test_the_context_cuts_a_response_and_refuses_a_longer_prefill():
    engine = tiny.tiny_engine(tiny.tiny_model("gpt2", max_position_embeddings=40))
    prompt = engine.render(HELLO)
    cut, refused = engine.generate([Request(prompt, max_tokens=99), Request(prompt, "1" * 50)])
    assert (len(engine.tokenizer.ids(prompt.text)) + len(cut.ids), cut.finish_reason) == (
        40,
        "length",
    )
    assert refused.finish_reason == "error" and "context of 40" in refused.error


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_takes_the_fast_path_and_gives_no_nan(engine, dtype):
    half = tiny.tiny_engine(dtype=dtype)
    assert (half.describe()["path"], half.describe()["dtype"]) == ("packed", dtype)
    scores = [
        Model(own).score([tiny.trace_of(own, "1" * n) for n in (1, 40)], at(positions=-2))
        for own in (half, engine)
    ]
    assert torch.allclose(*map(torch.tensor, scores), atol=0.3)


def test_a_model_whose_lens_is_not_its_logits_is_refused(monkeypatch):
    monkeypatch.setattr(anatomy.Anatomy, "normalize", lambda self, residual: residual)
    with pytest.raises(InterpError, match="does not give the model's own logits"):
        tiny.tiny_engine()


def test_a_cue_never_ends_inside_a_token(engine):
    assert tiny.trace_of(engine, "<answer>5</answer>").token_start(8) == 8
    assert tiny.trace_of(engine, "<answer>-5</answer>").token_start(8) == 7


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_offsets_of_generated_ids_match_those_of_the_text(sentencepiece):
    tokenizer = tiny.tiny_engine(
        tokenizer=tiny.tiny_tokenizer(sentencepiece=sentencepiece)
    ).tokenizer
    prompt, response = "<s>x = 1", " S3 = 12 + 7" if sentencepiece else " S3 = 12 × 7"
    whole = tokenizer.encode(prompt, response)
    start = len(tokenizer.ids(prompt))
    assert tokenizer.decode(whole.ids, start) == response
    assert tokenizer.following(whole.ids[:start], response) == whole.ids[start:]
    generated = tokenizer.encode(prompt, response, whole.ids[start:])
    for index in range(len(response)):
        assert generated.overlapping(index, index + 1) == whole.overlapping(index, index + 1)
    assert tokenizer.decode([whole.ids[p] for p in whole.overlapping(6, 8)]) == "12"
