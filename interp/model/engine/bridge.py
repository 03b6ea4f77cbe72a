"""Starting TransformerLens's bridge on a model that is already loaded."""

from typing import Any
from unittest.mock import patch

from transformer_lens.factories.architecture_adapter_factory import SUPPORTED_ARCHITECTURES
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.model_bridge.sources.transformers import source

from interp.errors import InterpError

# Architectures that TransformerLens does not list, and a listed one with the same modules.
_HOOKED_AS = {
    "MinistralForCausalLM": "MistralForCausalLM",
    "PhimoeForCausalLM": "PhiMoEForCausalLM",
}


def can_hook(architecture: str) -> bool:
    """Whether TransformerLens knows the modules of the model class with this name."""
    return _HOOKED_AS.get(architecture, architecture) in SUPPORTED_ARCHITECTURES


def boot_bridge(model: Any, tokenizer: Any) -> TransformerBridge:
    """Wrap a model in hooks. The bridge changes both the model and the tokenizer."""
    name = type(model).__name__
    model.config.architectures = [_HOOKED_AS.get(name, name)]
    try:
        # For a multimodal model the library looks for an image processor, and if it finds none it
        # runs `pip install torchvision`, which can replace torch. It has no option against that.
        with patch.object(source, "load_modality_processor"):
            return TransformerBridge.boot_transformers(
                "checkpoint", hf_model=model, tokenizer=tokenizer
            )
    except Exception as error:  # An adapter may fail on any module that it did not expect.
        reason = str(error).partition("\n")[0].partition(" Available architectures")[0][:200]
        raise InterpError(f"TransformerLens cannot hook {name}: {reason}") from error
