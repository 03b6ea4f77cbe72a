"""Users' own checkpoints, in the forms that training leaves them."""

import json
import socket

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import interp
from interp.errors import InterpError
from interp.model.base import Request
from interp.model.checkpoint import Checkpoint
from interp.model.engine.hardware import placement
from interp.model.engine.hooked import HookedEngine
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


def test_pythia_is_not_left_to_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setattr("interp.model.engine.hardware._cpu_has_bfloat16", lambda: True)
    neox, llama = (
        Checkpoint(tiny.save_tiny(tmp_path / name, tiny.tiny_model(name)))
        for name in ("gpt_neox", "llama")
    )
    assert placement(neox, "cpu", "auto")[1] == torch.float32
    assert placement(llama, "cpu", "auto")[1] == torch.bfloat16
    with pytest.warns(interp.InterpWarning, match="Use float32"):
        assert placement(neox, "cpu", "bfloat16")[1] == torch.bfloat16
