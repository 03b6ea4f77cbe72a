"""Multimodal checkpoints and sliding windows, against plain transformers."""

import os
import subprocess

import peft
import pytest
import torch
import transformers
from torch.testing import assert_close

import interp
from interp.model.base import Prompt, Request
from interp.model.checkpoint import Checkpoint
from interp.model.engine import anatomy
from interp.model.engine.bridge import boot_bridge
from interp.model.engine.hooked import HookedEngine
from interp.model.taps import Tapped
from tests import tiny

pytestmark = pytest.mark.slow

LONG = "Step 1: S3 = S1 + S2 = 17 + 25 = 42\n" * 3
MIXED = {"sliding_window": tiny.WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 4,
}


@pytest.fixture(autouse=True)
def nothing_is_launched(monkeypatch):
    def launch(*arguments, **_):
        pytest.fail(f"Loading launched a program: {arguments}")

    monkeypatch.setattr(subprocess.Popen, "__init__", launch)
    for name in ("run", "call", "check_call", "check_output"):
        monkeypatch.setattr(subprocess, name, launch)
    monkeypatch.setattr(os, "system", launch)


def multimodal(kind, text_family, tied=False, **settings):
    text = tiny.tiny_model(text_family, head_dim=8, tie_word_embeddings=tied, **settings)
    config = transformers.AutoConfig.for_model(
        kind, text_config=text.config.to_dict(), vision_config=VISION, tie_word_embeddings=tied
    )
    whole = transformers.AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    return whole.eval().requires_grad_(False)


def assert_equals_plain(engine, model):
    ids = engine.tokenizer.ids(LONG)
    assert len(ids) > 2 * tiny.WINDOW
    expected = model(torch.tensor([ids]), use_cache=False).logits[0]
    ((states, _),) = engine.run([Tapped(ids, outputs=range(len(ids)))])
    assert_close(engine.anatomy.logits(states), expected, atol=5e-4, rtol=5e-4)
    assert_close(engine.anatomy.bridge(torch.tensor([ids]))[0], expected, atol=5e-4, rtol=5e-4)
    (completion,) = engine.generate([Request(Prompt((), LONG), max_tokens=6)])
    assert completion.ids == tiny.greedy(model, ids, 6)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("kind", "text_family"),
    [("gemma3", "gemma3_text"), ("mistral3", "mistral"), ("mistral3", "ministral3")],
)
def test_a_multimodal_checkpoint_is_its_text_model(tmp_path, kind, text_family, saved):
    whole = multimodal(kind, text_family)
    source = tiny.save_tiny(tmp_path, whole) if saved else whole
    engine = HookedEngine(
        Checkpoint(source, tokenizer_source=tiny.tiny_tokenizer()), "cpu", "float32"
    )
    assert type(engine.anatomy.model).__name__.endswith("ForCausalLM")
    assert engine.describe()["path"] == "packed"
    assert_equals_plain(engine, whole)
    assert hasattr(whole.model, "vision_tower")


def test_the_bridge_installs_nothing_for_a_whole_multimodal_model():
    assert boot_bridge(multimodal("gemma3", "gemma3_text"), tiny.tiny_tokenizer()).cfg.is_multimodal


@pytest.mark.parametrize(
    ("family", "settings", "windows", "packed"),
    [
        ("llama", {"sliding_window": tiny.WINDOW}, [None, None], True),
        ("llama", {"sliding_window": tiny.WINDOW}, [None, None], False),
        ("olmo2", MIXED, [None, None], True),
        ("olmo2", MIXED, [None, None], False),
        ("phi3", {"sliding_window": tiny.WINDOW}, [tiny.WINDOW] * 2, True),
        ("mixtral", MIXED, [tiny.WINDOW] * 2, True),
        ("ministral", MIXED | {"head_dim": 8}, [tiny.WINDOW, None], True),
    ],
)
def test_a_layer_has_the_window_that_the_model_applies(family, settings, windows, packed):
    model = tiny.tiny_model(family, **settings)
    engine = tiny.tiny_engine(model, packed=packed)
    assert [engine.anatomy.window(layer) for layer in (0, 1)] == windows
    assert engine.describe()["path"] == ("packed" if packed else "plain")
    assert_equals_plain(engine, model)
    assert model.config.sliding_window == tiny.WINDOW


@pytest.mark.parametrize(("family", "slides"), [("llama", True), ("mistral", False)])
def test_the_check_on_loading_sees_a_wrong_window_of_any_width(monkeypatch, family, slides):
    monkeypatch.setattr(anatomy, "find_windows", lambda _: [slides, slides])
    engine = tiny.tiny_engine(tiny.tiny_model(family, sliding_window=1000))
    assert engine.describe()["path_reason"] == "a packed pass did not reproduce its logits"


def test_a_study_runs_on_an_adapter_of_a_multimodal_checkpoint(tmp_path, unreported):
    whole = multimodal("mistral3", "ministral", tied=True, **MIXED)
    base = tiny.save_tiny(tmp_path / "base", whole)
    config = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        adapted = peft.get_peft_model(whole, config).eval().requires_grad_(False)
    config.base_model_name_or_path = str(base)
    adapted.save_pretrained(tmp_path / "adapter")
    assert_equals_plain(HookedEngine(Checkpoint(tmp_path / "adapter"), "cpu", "float32"), adapted)
    options = {"steps": 2, "look_back": 1, "n": 1, "max_tokens": 2, "analyses": "execution"}
    run = interp.run(model=tmp_path / "adapter", out=tmp_path / "run", progress=False, **options)
    assert run.table("problems")["error"].isna().all()
