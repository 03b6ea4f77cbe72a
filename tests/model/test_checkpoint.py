"""Users' own checkpoints, in the forms that training leaves them."""

import json
import socket
from unittest.mock import MagicMock, Mock

import peft
import pytest
import torch
import transformers
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors.torch import load_file, save_file

import interp
from interp.errors import InterpError
from interp.model.base import Request
from interp.model.checkpoint import Checkpoint
from interp.model.engine.hardware import placement
from interp.model.engine.hooked import HookedEngine
from interp.model.files import ModelFiles
from interp.model.load_checks import check_class
from tests import tiny

HELLO = ({"role": "user", "content": "Step 1"},)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))


def assert_behaves_like(checkpoint, model):
    engine = HookedEngine(checkpoint, "cpu", "float32")
    prompt = engine.render(HELLO)
    (completion,) = engine.generate([Request(prompt, max_tokens=8)])
    assert completion.ids == tiny.greedy(model, engine.tokenizer.ids(prompt.text), 8)
    return completion.ids


def adapted():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = peft.LoraConfig(
            target_modules="all-linear", init_lora_weights=False, lora_alpha=32
        )
        return peft.get_peft_model(tiny.tiny_model(), config).eval()


@pytest.mark.parametrize("name", ["gpt2", "my run (v2) é"])
@pytest.mark.slow
def test_a_folder_of_any_name(tmp_path, name):
    assert_behaves_like(Checkpoint(tiny.save_tiny(tmp_path / name)), tiny.tiny_model())


def test_a_trainer_checkpoint_finds_the_tokenizer_above_it_or_asks(tmp_path):
    folder = tmp_path / "checkpoint-250"
    tiny.tiny_model().save_pretrained(folder)
    with pytest.raises(InterpError, match="--tokenizer"):
        HookedEngine(Checkpoint(folder))
    tiny.tiny_tokenizer().save_pretrained(tmp_path / "elsewhere")
    assert_behaves_like(
        Checkpoint(folder, tokenizer_source=tmp_path / "elsewhere"), tiny.tiny_model()
    )
    tiny.tiny_tokenizer().save_pretrained(tmp_path)
    assert_behaves_like(Checkpoint(folder), tiny.tiny_model())
    assert Checkpoint(folder).training_step == 250


@pytest.mark.parametrize("safetensors", [True, False])
@pytest.mark.slow
def test_an_adapter_gives_the_merged_models_results(tmp_path, tiny_folder, safetensors):
    model = adapted()
    model.peft_config["default"].base_model_name_or_path = str(tiny_folder)
    model.save_pretrained(tmp_path, safe_serialization=safetensors)
    tuned = assert_behaves_like(Checkpoint(tmp_path), model)
    assert tuned != assert_behaves_like(Checkpoint(tiny_folder), tiny.tiny_model())


@pytest.mark.parametrize("build", [tiny.tiny_model, adapted])
@pytest.mark.slow
def test_a_model_in_memory_is_left_as_it_was(build):
    model = build()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    kinds = [type(module) for module in model.modules()]
    checkpoint = Checkpoint(model, tokenizer_source=tiny.tiny_tokenizer())
    HookedEngine(checkpoint, dtype="bfloat16")
    assert_behaves_like(checkpoint, model)
    assert [type(module) for module in model.modules()] == kinds
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)


def test_the_identity_follows_the_weights_and_not_the_name(tmp_path, tiny_folder):
    identity = Checkpoint(tiny_folder).identity
    assert Checkpoint(tiny.save_tiny(tmp_path)).identity == identity
    assert Checkpoint(tiny.save_tiny(tmp_path, tiny.tiny_model(seed=1))).identity != identity


def save_pickled(folder, seed, name="pytorch_model.bin"):
    (tiny.save_tiny(folder) / "model.safetensors").unlink()
    weights = tiny.tiny_model(seed=seed).state_dict()
    torch.save(weights, folder / name)
    if name != "pytorch_model.bin":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    return Checkpoint(folder)


@pytest.mark.parametrize("name", ["pytorch_model.bin", "shard-1.bin"])
@pytest.mark.slow
def test_pickled_weights_load_and_enter_the_identity(tmp_path, name):
    first, second = (save_pickled(tmp_path / str(seed), seed, name) for seed in (0, 1))
    assert_behaves_like(second, tiny.tiny_model(seed=1))
    assert first.identity != second.identity


def test_a_bin_file_beside_safetensors_is_neither_loaded_nor_hashed(tmp_path, tiny_folder):
    torch.save(tiny.tiny_model(seed=1).state_dict(), tiny.save_tiny(tmp_path) / "pytorch_model.bin")
    assert_behaves_like(Checkpoint(tmp_path), tiny.tiny_model())
    assert Checkpoint(tmp_path).identity == Checkpoint(tiny_folder).identity


def test_a_pickle_that_holds_code_is_refused_and_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    checkpoint = save_pickled(tmp_path, 0)
    torch.save({"weight": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InterpError, match="more than tensors"):
        HookedEngine(checkpoint)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("size", [0, 500])
def test_a_cut_off_pickle_is_refused(tmp_path, size):
    checkpoint, file = save_pickled(tmp_path, 0), tmp_path / "pytorch_model.bin"
    file.write_bytes(file.read_bytes()[:size])
    with pytest.raises(InterpError, match="Cannot load"):
        HookedEngine(checkpoint)


def test_missing_and_damaged_weights_are_refused(tmp_path):
    file = tiny.save_tiny(tmp_path) / "model.safetensors"
    weights = {name: value.clone() for name, value in load_file(file).items()}
    del weights["model.norm.weight"]
    save_file(weights, file)
    with pytest.raises(InterpError, match=r"lacks 1 weights, such as model\.norm\.weight"):
        HookedEngine(Checkpoint(tmp_path))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InterpError, match="Cannot load"):
        HookedEngine(Checkpoint(tmp_path))


def test_an_adapter_that_names_no_base_model(tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": null}')
    with pytest.raises(InterpError, match="names no base model"):
        _ = Checkpoint(tmp_path).config


def test_an_added_token_needs_no_embedding_unless_it_is_used(tmp_path):
    tokenizer = tiny.tiny_tokenizer()
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    model = tiny.tiny_model()
    assert_behaves_like(Checkpoint(model, tokenizer_source=tokenizer), model)

    tokenizer.chat_template = "<image>" + tiny.CHAT_TEMPLATE
    with pytest.raises(InterpError, match="needs the token '<image>'"):
        interp.run(model=model, tokenizer=tokenizer, out=tmp_path)


@pytest.mark.parametrize(
    "date",
    [
        "{{ strftime_now('%d %b %Y') }}",
        '{% if strftime_now is defined %}{% set d = strftime_now("%d %b %Y") %}{{ d }}{% endif %}',
    ],
)
def test_a_prompt_does_not_change_with_the_date(date):
    tokenizer = tiny.tiny_tokenizer(date + tiny.CHAT_TEMPLATE)
    checkpoint = Checkpoint(tiny.tiny_model(), tokenizer_source=tokenizer)
    assert checkpoint.tokenizer.render(HELLO).text.startswith("26 Jul 2024<s>")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("generation_config.json", "[]", "must hold a JSON object"),
        ("tokenizer.json", "{}", "Cannot load"),
        ("config.json", '{"model_type": "qwen2_5_vl"}', "of text alone"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(tmp_path, name, content, cause):
    (tiny.save_tiny(tmp_path) / name).write_text(content)
    with pytest.raises(InterpError, match=cause):
        HookedEngine(Checkpoint(tmp_path))


@pytest.mark.parametrize(
    ("family", "saved", "fast_bfloat16", "expected"),
    [
        ("llama", torch.float32, True, torch.float32),
        ("llama", torch.float16, True, torch.float32),
        ("llama", torch.bfloat16, True, torch.bfloat16),
        ("llama", torch.bfloat16, False, torch.float32),
        ("gpt_neox", torch.bfloat16, True, torch.float32),
    ],
)
def test_auto_rounds_no_weight(tmp_path, monkeypatch, family, saved, fast_bfloat16, expected):
    monkeypatch.setattr("interp.model.engine.hardware._cpu_has_bfloat16", lambda: fast_bfloat16)
    tiny.save_tiny(tmp_path, tiny.tiny_model(family).to(saved))
    edit_config(tmp_path, dtype="bfloat16")
    assert placement(Checkpoint(tmp_path), "cpu", "auto")[1] == expected


def test_auto_rounds_what_does_not_fit_and_says_so(tiny_folder, monkeypatch):
    monkeypatch.setattr("interp.model.engine.hardware._total_memory", lambda *_: 100_000)
    with pytest.warns(interp.InterpWarning, match="rounded to bfloat16"):
        assert placement(Checkpoint(tiny_folder), "cpu", "auto")[1] == torch.bfloat16


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def add_tensors(file, tensors):
    save_file({name: value.clone() for name, value in (load_file(file) | tensors).items()}, file)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"attention_bias": False}, r"no place for, such as model.layers.0.self_attn.k_proj.bias"),
        ({"num_hidden_layers": 1}, r"no place for, such as model.layers.1."),
        ({"intermediate_size": 40}, r"down_proj.weight has the shape \[32, 48\]"),
        ({"auto_map": {"AutoModelForCausalLM": "mine.LlamaForCausalLM"}}, "--trust-remote-code"),
        ({"architectures": ["LoopedLlama"]}, "the class LoopedLlama"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "quantized with gptq"),
    ],
)
def test_a_config_that_stands_for_another_model_is_refused(tmp_path, config, cause):
    edit_config(tiny.save_tiny(tmp_path, tiny.tiny_model(attention_bias=True)), **config)
    with pytest.raises(InterpError, match=cause):
        HookedEngine(Checkpoint(tmp_path))


@pytest.mark.parametrize(
    "config",
    [
        {"return_dict": False},
        {"architectures": ["FSDPLlamaForCausalLM"]},
        # The file's own output head counts, whatever the config says.
        {"tie_word_embeddings": True},
    ],
)
def test_a_config_that_stands_for_the_same_model_loads(tmp_path, config):
    edit_config(tiny.save_tiny(tmp_path), **config)
    assert_behaves_like(Checkpoint(tmp_path), tiny.tiny_model())


@pytest.mark.parametrize(
    ("code", "has_file", "loads"),
    [
        ("microsoft/Phi-3-mini-4k-instruct--modeling_phi3.Phi3ForCausalLM", False, True),
        ("modeling_phi3.Phi3ForCausalLM", False, True),
        ("modeling_phi3.Phi3ForCausalLM", True, False),
        ("somebody/phi-3-looped--modeling_phi3.Phi3ForCausalLM", False, False),
    ],
)
def test_a_stock_class_stands_in_for_its_publishers_code_alone(tmp_path, code, has_file, loads):
    plain = tiny.tiny_model("phi3")
    edit_config(tiny.save_tiny(tmp_path, plain), auto_map={"AutoModelForCausalLM": code})
    if has_file:
        (tmp_path / "modeling_phi3.py").write_text("# Perhaps it was changed.")
    if loads:
        assert_behaves_like(Checkpoint(tmp_path), plain)
        return
    with pytest.raises(InterpError, match="--trust-remote-code"):
        HookedEngine(Checkpoint(tmp_path))


def test_a_publishers_model_on_the_hub_loads_beside_its_code():
    code = {"AutoModelForCausalLM": "modeling_falcon.FalconForCausalLM"}
    config = transformers.FalconConfig(auto_map=code)
    check_class("tiiuae/falcon-7b", config, False, lambda name: name)
    with pytest.raises(InterpError, match="its own code"):
        check_class("somebody/falcon-7b", config, False, lambda name: name)


def test_trust_does_not_let_a_stock_class_stand_in_for_one_with_no_code(tmp_path):
    edit_config(tiny.save_tiny(tmp_path), auto_map={}, architectures=["LoopedLlama"])
    with pytest.raises(InterpError, match="the class LoopedLlama"):
        HookedEngine(Checkpoint(tmp_path, trust_remote_code=True))


def test_the_constants_that_old_checkpoints_hold_are_no_weights(tmp_path):
    old = ("h.0.attn.masked_bias", "h.0.attn.bias", "h.0.attn.rotary_emb.inv_freq")
    tiny.save_tiny(tmp_path, model := tiny.tiny_model("gpt2"))
    add_tensors(tmp_path / "model.safetensors", {f"transformer.{n}": torch.ones(1) for n in old})
    assert_behaves_like(Checkpoint(tmp_path), model)


@pytest.mark.slow
def test_a_compiled_model_is_studied_without_its_wrappers():
    model = tiny.tiny_model()
    model.model.layers[0] = torch.compile(model.model.layers[0], backend="eager")
    compiled = torch.compile(model, backend="eager")
    checkpoint = Checkpoint(compiled, tokenizer_source=tiny.tiny_tokenizer())
    assert_behaves_like(checkpoint, tiny.tiny_model())


def test_an_fp8_checkpoint_is_dequantized_with_a_notice(tmp_path):
    model, stored = tiny.tiny_model(), {}
    for name, weight in model.named_parameters():
        if name.endswith("proj.weight"):
            stored[name] = (weight * 8).to(torch.float8_e4m3fn)
            stored[f"{name}_scale_inv"] = torch.full([size // 16 for size in weight.shape], 1 / 8)
            weight.copy_(stored[name].float() / 8)
    add_tensors(tiny.save_tiny(tmp_path, model) / "model.safetensors", stored)
    settings = {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": [16, 16],
    }
    edit_config(tmp_path, quantization_config=settings)
    with pytest.warns(interp.InterpWarning, match=r"dequantized, in float32, .* GB"):
        assert_behaves_like(Checkpoint(tmp_path), model)


def test_a_quantized_model_in_memory_is_refused():
    model = tiny.tiny_model()
    model.model.layers[1].mlp.up_proj.to(torch.float8_e4m3fn)
    with pytest.raises(InterpError, match=r"quantized.*layers.1.mlp.up_proj.weight"):
        interp.load(model, tokenizer=tiny.tiny_tokenizer())


def test_a_token_without_an_embedding_is_named():
    tokenizer = tiny.tiny_tokenizer()
    tokenizer.add_tokens(["apples"])
    model = interp.load(tiny.tiny_model(), tokenizer=tokenizer)
    with pytest.raises(InterpError, match="needs the token 'apples'"):
        model.generate(interp.Problem("How many apples?", answer=1))


def test_an_outage_of_the_hub_does_not_pass_for_a_missing_file(monkeypatch):
    monkeypatch.setattr("interp.model.files.cached_file", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.is_offline_mode", lambda: False)
    files = ModelFiles("nobody/nothing")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=ConnectionError))
    with pytest.raises(InterpError, match="end tokens"):
        files.read_json("generation_config.json")
    absent = LocalEntryNotFoundError("not in the cache")
    absent.__cause__ = HfHubHTTPError("404", response=MagicMock(status_code=404))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=absent))
    assert files.read_json("generation_config.json") == {}
