"""Tiny random models of real architectures, and tokenizers for them, built with no network."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from interp import Model, Problem
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter, raw_prompt
from interp.model.checkpoint import Checkpoint
from interp.model.engine.hooked import HookedEngine
from interp.model.taps import residual_site

WINDOW = 24
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{{ '\\n' }}{% endif %}"
)
SPECIAL = ["<s>", "</s>", "<|end|>", "<|user|>", "<|assistant|>"]

_SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "llama": {},
    "qwen2": {"use_sliding_window": True, **_SLIDING},
    "qwen3": {"head_dim": 8},
    "mistral": {"sliding_window": WINDOW},
    "gemma2": {
        "head_dim": 8,
        "attn_logit_softcapping": 0.5,
        "final_logit_softcapping": 3.0,
        **_SLIDING,
    },
    "gemma3_text": {"head_dim": 8, **_SLIDING},
    "olmo2": {},
    "phi3": {},
    "gpt2": {},
    "gpt_neox": {},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "lfm2": {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]},
}
HYBRID = "lfm2"
GPT_OSS = {"head_dim": 8, "num_key_value_heads": 2, "num_local_experts": 4, **_SLIDING}
DELTA_NET = {
    "head_dim": 8,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
}


@cache
def _trained(sentencepiece):
    backend = Tokenizer(models.BPE())
    digits = pre_tokenizers.Digits(individual_digits=True)
    if sentencepiece:
        words, backend.decoder = (
            pre_tokenizers.Metaspace(prepend_scheme="first"),
            decoders.Metaspace(prepend_scheme="first"),
        )
        alphabet = [chr(code) for code in (10, *range(33, 127))]
        backend.pre_tokenizer = pre_tokenizers.Sequence([words, digits])
    else:
        words, backend.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        backend.pre_tokenizer = pre_tokenizers.Sequence([digits, words])
    problems = bounded_problems(4, 2, 8, seed=0)
    texts = [raw_prompt(Prompter().messages(p)) + p.solution() for p in problems]
    texts += ["<answer>-1</answer>"] * 50
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 90,
        special_tokens=SPECIAL,
        initial_alphabet=alphabet,
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return backend.to_str()


def tiny_tokenizer(chat_template=CHAT_TEMPLATE, sentencepiece=False):
    """Like the real ones, it adds a BOS of its own and has a token per digit."""
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained(sentencepiece)),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=chat_template,
    )


def tiny_model(family="llama", seed=0, **overrides):
    """Large weights, for sharp attention and clear greedy choices, and norms that are not 1."""
    settings = {
        "vocab_size": len(tiny_tokenizer()),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 2048,
        "initializer_range": 0.25,
        "tie_word_embeddings": False,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    if not family.startswith("gpt"):
        settings["num_key_value_heads"] = 2
    config = transformers.AutoConfig.for_model(
        family, **settings | FAMILIES.get(family, {}) | overrides
    )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.3 * torch.randn_like(parameter)
    return model.eval().requires_grad_(False)


def tiny_engine(model=None, tokenizer=None, **options):
    model = tiny_model() if model is None else model
    return HookedEngine(
        Checkpoint(model, tokenizer_source=tokenizer or tiny_tokenizer()), **options
    )


def trace_of(engine, text, question="Step 1"):
    messages = ({"role": "user", "content": question},)
    return Model(engine).trace(Problem(question, answer=1, given_messages=messages), text)


def residuals(model, trace, where, hooks=()):
    """[layer, pos, d_model], with the embedding first."""
    sites = [residual_site(layer) for layer in range(-1, model.layers)]
    return torch.stack(list(model.read(trace, sites, where, hooks).values()))


def save_tiny(folder, model=None, tokenizer=None):
    (tiny_model() if model is None else model).save_pretrained(folder)
    (tokenizer or tiny_tokenizer()).save_pretrained(folder)
    return folder


def greedy(model, ids, count, ends=(1, 2)):
    """The plainest decoding there is: a whole forward pass per token."""
    written = []
    while len(written) < count:
        token = (
            model(torch.tensor([[*ids, *written]], device=model.device))
            .logits[0, -1]
            .argmax()
            .item()
        )
        if token in ends:
            break
        written.append(token)
    return tuple(written)


def block_outputs(model, ids):
    """The embedding and each block's output, before the final norm, from plain transformers."""
    norm = final_norm(model)
    last = []
    with norm.register_forward_pre_hook(lambda _, args: last.append(args[0])):
        hidden = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    return torch.cat([*hidden[:-1], last[0]])


def final_norm(model):
    names = ("norm", "ln_f", "final_layer_norm", "embedding_norm")
    return next(
        getattr(model.base_model, name) for name in names if hasattr(model.base_model, name)
    )


def lens_logprobs(model, ids):
    """[layer, pos, vocab], with layer -1 first."""
    logits = model.get_output_embeddings()(final_norm(model)(block_outputs(model, ids)))
    if cap := getattr(model.config, "final_logit_softcapping", None):
        logits = torch.tanh(logits / cap) * cap
    return logits.log_softmax(-1)


def patterns(model, ids):
    """[attention layer, head, query, key]."""
    maps = model(torch.tensor([ids]), output_attentions=True).attentions
    return torch.cat([one for one in maps if one is not None])
