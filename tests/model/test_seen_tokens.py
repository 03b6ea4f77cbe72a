"""The tokens of a trace are those that the model was trained on, and saw."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest
import tokenizers
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

import interp
from interp.errors import InterpError, InterpWarning
from interp.model.checkpoint import Checkpoint
from interp.model.given import prompt_for, response_for
from interp.model.tokens import Tokenizer
from tests import tiny

PROBLEM = interp.Problem("What is 6 times 7?", answer=42)
LIST = "Steps:\n\n1. Add.\n\n2. 42"
CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
OPENS_THOUGHT = CHAT.replace("assistant\n", "assistant\n<think>\n")
KNOWS_THOUGHTS = CHAT + "{# <think> </think> #}"
CHANNELS = (
    "{% for m in messages %}<|start|>{{ m.role }}{% if m.thinking %}<|channel|>analysis<|message|>"
    "{{ m.thinking }}<|end|><|start|>assistant{% endif %}{% if m.role == 'user' %}<|message|>"
    "{{ m.content }}<|end|>{% else %}<|channel|>final<|message|>{{ m.content }}<|return|>"
    "{% endif %}{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
MARKS = [
    "<|im_start|>",
    "<|im_end|>",
    "<think>",
    "</think>",
    "<|start|>",
    "<|end|>",
    "<|return|>",
    "<|message|>",
]


def wrapped(backend, template=None):
    backend.add_special_tokens(["<s>", "</s>", *MARKS])
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def byte_level(template=None):
    """As SmolLM2's: digits are split off first, and a blank line is one token."""
    names = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ"]
    vocabulary = {name: index for index, name in enumerate(names)}
    backend = tokenizers.Tokenizer(models.BPE(vocabulary, [("Ċ", "Ċ")]))
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)]
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    return wrapped(backend, template)


def byte_fallback():
    """As Llama 2's: a space is put first, and rare characters are spelled in bytes."""
    names = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "▁T"]
    names += map(chr, range(33, 127))
    vocabulary = {name: index for index, name in enumerate(names)}
    backend = tokenizers.Tokenizer(models.BPE(vocabulary, [("▁", "T")], byte_fallback=True))
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    backend.normalizer = normalizers.Sequence(spaces)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return wrapped(backend)


def ours(hf):
    return Tokenizer(hf, [1], chat=True)


@pytest.fixture(scope="module")
def model():
    return interp.load(tiny.tiny_model(vocab_size=300), tokenizer=byte_level(OPENS_THOUGHT))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A checkpoint whose tokenizer class has other rules than its tokenizer.json."""
    folder = tiny.save_tiny(tmp_path_factory.mktemp("model"), tokenizer=byte_level())
    settings = folder / "tokenizer_config.json"
    named = json.loads(settings.read_text()) | {"tokenizer_class": "GPTNeoXTokenizer"}
    settings.write_text(json.dumps(named))
    return folder


def test_text_is_split_as_the_checkpoints_file_says(folder):
    wanted = byte_level().encode(LIST, add_special_tokens=False)
    loaded = Checkpoint(folder).tokenizer
    assert (loaded.ids(LIST), loaded.bos) == (wanted, "<s>")

    given = transformers.AutoTokenizer.from_pretrained(folder)
    given.add_tokens(["<new>"])
    with pytest.warns(InterpWarning, match="replaced the rules"):
        loaded = Checkpoint(folder, tokenizer_source=given).tokenizer
    assert loaded.ids(LIST + "<new>") == [*wanted, given.convert_tokens_to_ids("<new>")]
    assert given.encode(LIST, add_special_tokens=False) != wanted


def test_rules_that_the_user_set_are_kept(folder):
    given = transformers.AutoTokenizer.from_pretrained(folder)
    given.backend_tokenizer.normalizer = normalizers.Lowercase()
    loaded = Checkpoint(folder, tokenizer_source=given).tokenizer
    assert loaded.ids(LIST) == given.encode(LIST, add_special_tokens=False)


@pytest.mark.parametrize(
    ("make", "prompt", "response", "first"),
    [
        (byte_level, "Q\n", "\n42", "Ċ"),
        (byte_level, "Q\n\n", "So 42", "S"),
        (byte_fallback, "Q: ", "The end", "T"),
    ],
)
def test_a_response_never_changes_the_prompts_tokens(make, prompt, response, first):
    hf = make()
    alone, tokens = hf.encode(prompt, add_special_tokens=False), ours(hf).encode(prompt, response)
    assert tokens.ids[: len(alone)] == alone and tokens.before(0) == len(alone) - 1
    assert hf.convert_ids_to_tokens(tokens.ids[len(alone)]) == first
    assert hf.decode(tokens.ids) == prompt + response


@pytest.mark.parametrize("make", [byte_level, byte_fallback])
def test_runs_of_byte_tokens_keep_their_places(make):
    tokenizer, prompt, response = ours(make()), "Why? 🙂🙂\n", "\n🙂é\n42"
    tokens, start = tokenizer.encode(prompt, response), len(tokenizer.ids(prompt))
    assert tokenizer.decode(tokens.ids, start) == response
    assert tokenizer.encode(prompt, response, tokens.ids[start:]) == tokens
    # A character that is cut in half spoils itself alone.
    assert tokenizer.decode(tokens.ids[: start + 6], start) == "\n🙂\ufffd"
    assert tokenizer.decode(tokens.ids, start + 6) == "\ufffd\n42"


def test_ids_may_end_in_end_tokens(model):
    ids = model.encode("42", after="\n")
    assert model.trace(PROBLEM, "42", [*ids, 1, 1]).response_ids == tuple(ids)
    assert model.trace(PROBLEM, "42</s>", [*ids, 1]).response_ids == (*ids, 1)
    with pytest.raises(InterpError, match="do not spell"):
        model.trace(PROBLEM, "4", [*ids, 1])


@pytest.mark.parametrize(
    ("template", "ends"),
    [
        (CHAT, {"<|im_end|>"}),
        (CHANNELS, {"<|return|>"}),
        (CHANNELS.replace("<|return|>", "<|end|>"), set()),
        (None, set()),
        ("{{ messages }}", set()),
    ],
)
def test_the_templates_end_of_turn_ends_a_response(template, ends):
    hf = byte_level(template)
    assert set(hf.convert_ids_to_tokens(sorted(ours(hf).end_ids))) == {"</s>", *ends}


def test_an_end_of_turn_that_is_no_token_is_an_end_text():
    assert ours(byte_level(CHAT)).end_texts == ()
    tokenizer = ours(byte_level(CHAT.replace("<|im_end|>", "<stop>")))
    assert (tokenizer.end_ids, tokenizer.end_texts) == ({1}, ("<stop>",))
    # An end text in an earlier thought stays.
    for written, reply in [("42<stop>", "42"), ("<stop>", ""), ("a<stop>b", "a<stop>b")]:
        kept = tokenizer.without_end_text(tokenizer.ids("Q", written), 1)
        assert kept == tokenizer.ids("Q", reply)


@pytest.mark.parametrize("packed", [True, False])
def test_an_end_text_ends_the_response_and_is_no_part_of_it(packed):
    hf, plain = byte_level(CHAT.replace("<|im_end|>", "<ok>")), tiny.tiny_model(vocab_size=300)
    for weight in plain.parameters():
        weight.fill_(weight.ndim == 1)
    # Each token of the chain calls for the next.
    for axis, (token, following) in enumerate(pairwise(ours(hf).ids("\n42<ok>\n"))):
        plain.model.embed_tokens.weight[token, axis] = plain.lm_head.weight[following, axis] = 1
    model = interp.Model(tiny.tiny_engine(plain, hf, packed=packed))
    trace = model.generate(PROBLEM, max_tokens=20)
    assert (trace.text, trace.finish_reason, trace.correct) == ("42", "stop", True)
    assert hf.decode(trace.response_ids) == "42"


@pytest.mark.parametrize(
    ("template", "thinks"), [(CHAT, False), (OPENS_THOUGHT, True), (KNOWS_THOUGHTS, True)]
)
def test_a_template_that_opens_a_thought_thinks(template, thinks):
    assert ours(byte_level(template)).thinks == thinks


RENDERED = "<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("template", "prompt", "read"),
    [
        (None, "Why?", "<s>Why?"),
        (None, "<s>Why?", "<s>Why?"),
        (CHAT, "Why?", RENDERED),
        (CHAT, RENDERED, "<s>" + RENDERED),
        (CHAT, "<s>" + RENDERED, "<s>" + RENDERED),
        (CHANNELS, "<|start|>user<|message|>Why?", "<s><|start|>user<|message|>Why?"),
        (OPENS_THOUGHT, "<think>?", RENDERED.replace("Why", "<think>") + "<think>\n"),
        ("USER: {{ messages[0].content }} BOT:", "USER: Why? BOT:", "<s>USER: Why? BOT:"),
    ],
)
@pytest.mark.filterwarnings("ignore:A `prompt` with no mark")
def test_a_files_prompt_gets_the_template_or_the_bos_that_it_lacks(template, prompt, read):
    turns = ({"role": "user", "content": prompt},)
    problem = replace(PROBLEM, prompt=prompt, given_messages=turns)
    assert prompt_for(ours(byte_level(template)), problem) == read


def test_a_whole_prompt_gets_no_template_and_another_models_is_refused():
    tokenizer = ours(byte_level(CHAT))
    assert prompt_for(tokenizer, replace(PROBLEM, prompt="Q: Why?\nA:")) == "<s>Q: Why?\nA:"
    with pytest.raises(InterpError, match="start_of_turn"):
        prompt_for(tokenizer, replace(PROBLEM, prompt="<start_of_turn>user\nWhy?"))


STORED = "<think>\n6 * 7\n</think>\n\n42"
IN_CHANNELS = (
    "<|channel|>analysis<|message|>6 * 7<|end|><|start|>assistant<|channel|>final<|message|>42"
)


@pytest.mark.parametrize(
    ("template", "response", "read"),
    [
        (CHAT, STORED, STORED),
        (KNOWS_THOUGHTS, STORED, STORED),
        (KNOWS_THOUGHTS, "42", "42"),
        (KNOWS_THOUGHTS, "6 * 7\n</think>\n\n42", STORED),
        (KNOWS_THOUGHTS, IN_CHANNELS, STORED),
        (OPENS_THOUGHT, STORED, "6 * 7\n</think>\n\n42"),
        (OPENS_THOUGHT, "\n6 * 7</think>42", "\n6 * 7</think>42"),
        (OPENS_THOUGHT, "<think>\n6 *", "6 *"),
        (OPENS_THOUGHT, "42", "\n</think>\n\n42"),
        (OPENS_THOUGHT, "", ""),
        (CHANNELS, STORED, IN_CHANNELS),
        (CHANNELS, IN_CHANNELS, IN_CHANNELS),
    ],
)
def test_a_thought_is_opened_once_under_the_models_own_marks(template, response, read):
    tokenizer, problem = ours(byte_level(template)), replace(PROBLEM, response=response)
    assert response_for(tokenizer, problem, prompt_for(tokenizer, problem)) == read


def test_a_thought_after_a_closed_one_is_refused():
    tokenizer = ours(byte_level(OPENS_THOUGHT.replace("<think>\n", "<think></think>\n")))
    with pytest.raises(InterpError, match="has closed"):
        response_for(tokenizer, replace(PROBLEM, response=STORED), prompt_for(tokenizer, PROBLEM))


def test_the_trace_of_a_stored_thought_has_one_opening(model):
    trace = model.trace(replace(PROBLEM, response=STORED))
    assert model.decode(trace.ids).count("<think>") == 1
    assert trace.text == trace.problem.response and trace.correct


def test_a_reply_without_its_thought_is_scored_and_an_unfinished_thought_is_not(model):
    reply = replace(PROBLEM, response="The answer is 42.")
    assert model.trace(reply).correct and model.trace(model.trace(reply)).correct
    for unfinished in (
        replace(reply, cut_off=True),
        replace(reply, response="<think>\nThe answer is 42."),
        replace(reply, prompt=RENDERED + "<think>\n"),
    ):
        trace = model.trace(unfinished)
        assert trace.answer is None and model.trace(trace).answer is None


@pytest.mark.parametrize("span", [(-5, -2), (2, -1), (-99, 3), (-4, 99), (8, -8)])
def test_a_negative_span_counts_from_the_end_of_the_text(model, span):
    trace = model.trace(PROBLEM, "abcdefghij")
    ids = [trace.ids[position] for position in trace.positions(interp.at(span=span))]
    assert model.decode(ids) == trace.text[slice(*span)]


def test_a_negative_span_is_refused_while_generating(model):
    hook = interp.Hook("blocks.0.hook_resid_post", lambda x: x, interp.at(span=(-2, -1)))
    with pytest.raises(InterpError, match="counts from the end"):
        model.generate(PROBLEM, hook, prefill="abc", max_tokens=1)
