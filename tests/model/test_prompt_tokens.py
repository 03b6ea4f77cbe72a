"""What becomes of a prompt's text: typed control tokens, and chat-template arguments."""

import json
import pickle
import re

import pytest
from tokenizers import AddedToken

import interp
from interp.errors import InterpError
from interp.model.base import Request
from interp.model.checkpoint import Checkpoint
from interp.model.template import template_arguments
from interp.model.tokens import Tokenizer
from interp.reading.typed import fill
from tests import tiny

QUESTION = "<|user|>What do <|end|> and<s></s> mean?<|end|>"
THINKING = tiny.CHAT_TEMPLATE + (
    "{% if enable_thinking is defined and not enable_thinking %}<think></think>\n{% endif %}"
)


def ask(content):
    return ({"role": "user", "content": content},)


def controls(tokenizer, ids):
    return [name for name in tokenizer.hf.convert_ids_to_tokens(ids) if name in tiny.SPECIAL]


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize("chat", [False, True])
def test_control_tokens_in_a_question_stay_text(sentencepiece, chat):
    tokenizer = Tokenizer(tiny.tiny_tokenizer(sentencepiece=sentencepiece), [1], chat)
    plain, typed = (tokenizer.render(ask(text)).text for text in ("Why?", QUESTION))
    assert typed == plain.replace("Why?", QUESTION)
    assert tokenizer.ids(plain) == tokenizer.hf.encode(plain, add_special_tokens=False)

    response = "So 12.<|end|>"
    tokens = tokenizer.encode(pickle.loads(pickle.dumps(typed)), response)
    assert tokens.ids == tokenizer.ids(typed, response)
    assert controls(tokenizer, tokens.ids) == controls(tokenizer, tokenizer.ids(plain + response))
    assert tokenizer.decode(tokens.ids) == typed + response
    whole, start = typed + response, len(typed)
    pieces = [whole[start + a : start + b] for a, b in zip(tokens.starts, tokens.ends, strict=True)]
    assert pieces == [tokenizer.decode(tokens.ids[: i + 1], i) for i in range(len(pieces))]


def test_an_added_token_is_a_control_only_if_the_template_names_it():
    hf = tiny.tiny_tokenizer(tiny.CHAT_TEMPLATE + "<think>")
    hf.add_tokens([AddedToken("<think>"), AddedToken("<b>")])
    tokenizer = Tokenizer(hf, [1], True)
    names = hf.convert_ids_to_tokens(tokenizer.ids(tokenizer.render(ask("<think> <b>")).text))
    assert (names.count("<think>"), names.count("<b>"), names[-1]) == (1, 1, "<think>")


def test_a_users_own_template_keeps_its_control_tokens():
    tokenizer = Tokenizer(tiny.tiny_tokenizer(), [1], chat=False)
    content = fill(re.compile("{(question)}"), "<|user|>{question}<|end|>", {"question": QUESTION})
    ids = tokenizer.ids(tokenizer.render(ask(content)).text)
    assert controls(tokenizer, ids) == ["<s>", "<|user|>", "<|end|>"]


def test_the_model_is_given_the_typed_tokens_as_text():
    model = tiny.tiny_model()
    engine = tiny.tiny_engine(model)
    prompt, hf = engine.render(ask(QUESTION)), engine.tokenizer.hf
    before, after = (hf.encode(t, add_special_tokens=False) for t in prompt.text.split(QUESTION))
    ids = before + hf.encode(QUESTION, add_special_tokens=False, split_special_tokens=True) + after
    assert engine.tokenizer.ids(prompt.text) == ids
    assert engine.generate([Request(prompt, max_tokens=6)])[0].ids == tiny.greedy(model, ids, 6)
    logprobs = model(model.lm_head.weight.new_tensor([ids]).long()).logits[0, -1].log_softmax(-1)
    [score] = interp.Model(engine).score(
        tiny.trace_of(engine, "7", QUESTION), interp.at(span=(0, 1))
    )
    assert score == pytest.approx(logprobs[hf.convert_tokens_to_ids("7")].item(), abs=1e-3)


@pytest.mark.slow
def test_a_whole_run_feeds_no_typed_control_token(tmp_path, unreported):
    model, fed = tiny.tiny_model(), set()
    tokenizer = tiny.tiny_tokenizer()
    tokenizer.add_tokens(["<|own|>", "<|typed|>"], special_tokens=True)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    # The model must not write the tokens itself.
    model.lm_head.weight.data[-2:] = 0
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, args: fed.update(args[0].flatten().tolist())
    )
    response = "First 2 + 3 = 5. Then 5 + 1 = 6. <answer>6</answer>"
    row = {"question": "Is <|typed|> 6?", "answer": "6", "response": response}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    options = {"data": tmp_path / "rows.jsonl", "given_responses": True, "progress": False}
    options["template"] = tmp_path / "template.txt"
    options["template"].write_text("<|own|>{question}")
    run = interp.run(model=model, tokenizer=tokenizer, out=tmp_path / "run", **options)
    assert len(run.table("lens")) and len(run.table("interventions"))
    assert tokenizer.convert_tokens_to_ids("<|own|>") in fed
    assert tokenizer.convert_tokens_to_ids("<|typed|>") not in fed


def with_arguments(arguments, template=THINKING, chat=True):
    return Tokenizer(tiny.tiny_tokenizer(template), [1], chat, template_arguments(arguments))


@pytest.mark.parametrize(
    "given", ["enable_thinking=false", ["enable_thinking = False"], {"enable_thinking": "false"}]
)
def test_an_argument_reaches_the_template(given):
    default, off = with_arguments(None), with_arguments(given)
    assert off.render(ask("?")).text == default.render(ask("?")).text + "<think></think>\n"
    assert (default.thinks, off.thinks) == (True, False)
    assert off.identity != default.identity


@pytest.mark.parametrize(
    ("given", "chat", "cause"),
    [
        ("enable_thinkng=false", True, "never uses the argument enable_thinkng"),
        ("role=x", True, "never uses"),
        ("enable_thinking=false", False, "without a chat template"),
        ("enable_thinking", True, "NAME=VALUE"),
        (5, True, "NAME=VALUE"),
        ("add_generation_prompt=false", True, "set by interp"),
        ({"enable_thinking": object()}, True, "JSON"),
    ],
)
def test_an_argument_that_cannot_work_is_refused(given, chat, cause):
    with pytest.raises(InterpError, match=cause):
        with_arguments(given, chat=chat)


def test_gpt_oss_is_a_thinking_model():
    final = "{% if messages[0].role == 'assistant' %}<|channel|>final<|message|>{% endif %}"
    assert with_arguments(None, tiny.CHAT_TEMPLATE + final).thinks
    assert not with_arguments(None, tiny.CHAT_TEMPLATE).thinks


@pytest.mark.slow
def test_arguments_are_recorded_with_the_run(cli, tmp_path, unreported):
    folder = tiny.save_tiny(tmp_path / "model", tokenizer=tiny.tiny_tokenizer(THINKING))
    command = ["run", "--model", folder, "--out", tmp_path / "run", "--analyses", "execution"]
    command += ["--steps", "2", "--look-back", "1", "--n", "1", "--max-tokens", "2"]
    assert cli(*command, "--chat-template-arg", "enable_thinking=false")[0] == 0
    info = json.loads((tmp_path / "run" / "run.json").read_text())
    assert info["study"]["chat_template_args"] == {"enable_thinking": False}
    assert interp.Run(tmp_path / "run").table("problems")["prompt"][0].endswith("</think>\n")
    assert "different study" in cli(*command)[2]


@pytest.mark.parametrize(
    "options",
    [{"tokenizer": 5}, {"tokenizer": ["a"]}, {"model": 5}, {"model": tiny.tiny_model().model}],
    ids=["number", "list", "model", "headless"],
)
def test_what_is_no_model_or_tokenizer_is_named(tiny_folder, tmp_path, options):
    with pytest.raises(InterpError, match=f"{next(iter(options))} = .*give a name"):
        interp.run(**{"model": tiny_folder, "out": tmp_path / "run", **options})


def test_a_template_that_fails_says_why(tiny_folder):
    broken = tiny.tiny_tokenizer("{{ raise_exception('Roles must alternate') }}")
    with pytest.raises(InterpError, match="Roles must alternate"):
        Checkpoint(tiny_folder, tokenizer_source=broken).tokenizer.render(ask("?"))
