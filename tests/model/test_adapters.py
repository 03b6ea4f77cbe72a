"""An adapter gives the logits of the unmerged PEFT model, or is refused."""

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import interp
from interp import InterpError
from tests import tiny
from tests.model.test_changes import assert_follows, load


def lora(*targets, **options):
    return peft.LoraConfig(target_modules=list(targets), init_lora_weights=False, **options)


def tune(folder, config, tokens=0, **overrides):
    """A PEFT model with every trained tensor moved, saved in `folder / "adapter"`."""
    tiny.save_tiny(folder / "base", tiny.tiny_model(**overrides))
    base = transformers.AutoModelForCausalLM.from_pretrained(folder / "base")
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        if tokens:
            base.resize_token_embeddings(base.config.vocab_size + tokens, mean_resizing=False)
        tuned = peft.get_peft_model(base, config).eval()
        for parameter in filter(lambda parameter: parameter.requires_grad, tuned.parameters()):
            parameter += 0.1 * torch.randn_like(parameter)
    tuned.save_pretrained(folder / "adapter")
    return tuned


CONFIGS = {
    "the head": lambda: lora("q_proj", "lm_head"),
    "the embedding": lambda: lora("embed_tokens"),
    "both": lambda: lora("embed_tokens", "lm_head"),
    "a saved head": lambda: lora("q_proj", modules_to_save=["lm_head"]),
    "some tokens": lambda: lora("q_proj", trainable_token_indices=[0, 3]),
    "dora": lambda: lora("v_proj", use_dora=True),
    "ia3": lambda: peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[]),
}


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("kind", CONFIGS)
def test_an_adapter_on_a_model_with_tied_embeddings(tmp_path, kind):
    tuned = tune(tmp_path, CONFIGS[kind](), tie_word_embeddings=True)
    before = {name: value.clone() for name, value in tuned.state_dict().items()}
    for source in (tmp_path / "adapter", tuned):
        assert_follows(load(source), tuned)
    torch.testing.assert_close(dict(tuned.state_dict()), before, atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    "options",
    [{}, {"modules_to_save": ["embed_tokens", "lm_head"]}, {"trainable_token_indices": [346]}],
)
def test_an_adapter_with_added_tokens(tmp_path, options):
    tuned = tune(tmp_path, lora("q_proj", **options), tokens=1)
    tokenizer = tiny.tiny_tokenizer()
    tokenizer.add_tokens(["answer is"])
    tokenizer.save_pretrained(tmp_path / "adapter")
    model = interp.load(tmp_path / "adapter")
    assert model.encode("answer is") == [len(tokenizer) - 1]
    assert model._engine.checkpoint.config.vocab_size == len(tokenizer)
    assert_follows(model, tuned)


@pytest.mark.parametrize(
    ("rename", "cause"),
    [
        (lambda key: f"_orig_mod.{key}", r"such as _orig_mod.*torch.compile"),
        (lambda key: key.replace("layers.1", "layers.7"), "such as .*layers.7"),
        (lambda key: key.replace("layers.1", "layers.0"), "lacks 2 weights, such as .*layers.1"),
    ],
)
def test_an_adapter_whose_tensors_do_not_fit_is_refused(tmp_path, rename, cause):
    tune(tmp_path, lora("q_proj"))
    file = tmp_path / "adapter" / "adapter_model.safetensors"
    save_file({rename(key): value.clone() for key, value in load_file(file).items()}, file)
    with pytest.raises(InterpError, match=cause):
        load(tmp_path / "adapter")


def test_weights_beside_an_adapter_are_not_ignored(tmp_path):
    tune(tmp_path, lora("q_proj"))
    tiny.save_tiny(tmp_path / "adapter", tiny.tiny_model(seed=1))
    with pytest.raises(InterpError, match=r"both model\.safetensors and an adapter"):
        load(tmp_path / "adapter")


def test_an_adapter_that_cannot_be_merged_is_named(tmp_path):
    tuned = tune(tmp_path, peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    for source in (tmp_path / "adapter", tuned):
        with pytest.raises(InterpError, match="prefix tuning adapter"):
            load(source)


def test_a_merge_that_changes_the_logits_is_refused(tmp_path):
    tuned = tune(tmp_path, lora("v_proj"))
    update = tuned.model.model.layers[0].self_attn.v_proj.lora_A["default"]
    update.register_forward_hook(lambda module, inputs, output: output.relu())
    with pytest.raises(InterpError, match="other logits than PEFT"):
        load(tuned)
