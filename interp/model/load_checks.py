"""Refusing a load that would give another model than the one that was saved."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from jaxtyping import Float
from torch import Tensor

from interp.errors import InterpError

# Older releases of transformers saved these constants, which a model now computes.
_OLD_BUFFERS = re.compile(
    r"(^|\.)((attn|attention)\.(masked_)?bias|causal_mask|inv_freq|position_ids|_float_tensor)$"
)
#: The quantizations that transformers can undo on loading, each with its class of config.
DEQUANTIZERS = {"fp8": "FineGrainedFP8Config", "mxfp4": "Mxfp4Config"}
_PLAIN_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_OTHER_SENSES = re.compile(r"vision|visual|audio|multi_?modal|mm_projector")
# Model types that came with code of their own, which transformers took in, and who published them.
_PUBLISHERS = {
    **dict.fromkeys(("phi", "phi3", "phimoe"), "microsoft"),
    **dict.fromkeys(("deepseek_v2", "deepseek_v3"), "deepseek-ai"),
    **dict.fromkeys(("ernie4_5", "ernie4_5_moe"), "baidu"),
    **{"falcon": "tiiuae", "mpt": "mosaicml", "stablelm": "stabilityai", "dbrx": "databricks"},
    **{"jamba": "ai21labs", "nemotron_h": "nvidia", "minimax_m2": "MiniMaxAI", "olmo": "allenai"},
}


def check_class(name: str, config: Any, trusted: bool, find_file: Callable[[str], Any]) -> None:
    """A checkpoint that was saved from a class of its own must not run as a stock model.

    transformers' class stands in for the code of that architecture's publisher alone. Anyone else's
    copy of that code may have been changed.
    """
    stock = {entry.lower() for entry in transformers.__all__}
    if code := getattr(config, "auto_map", {}).get("AutoModelForCausalLM"):
        if trusted:
            return
        # The code is "module.Class" in the checkpoint, or "repository--module.Class" on the hub.
        repository, _, qualified = code.rpartition("--")
        module, _, class_name = qualified.rpartition(".")
        publisher = _PUBLISHERS.get(config.model_type)
        home = repository or ("" if Path(name).is_dir() else name)
        # A model that transformers' class saved still names the code, but has no file of it.
        is_published = home.startswith(f"{publisher}/") or not (
            repository or find_file(f"{module}.py")
        )
        if not (publisher and is_published and class_name.lower() in stock):
            raise InterpError(
                f"{name} comes with its own code, {code}, and transformers' {config.model_type} "
                "may be another model. To run that code, add --trust-remote-code. If the two are "
                "the same, take auto_map out of its config.json, or load it with transformers and "
                "give interp the object."
            )
    for saved_as in config.architectures or ():
        # Sharded training renames the class.
        if saved_as.lower().removeprefix("fsdp") not in stock:
            raise InterpError(
                f"{name} was saved from the class {saved_as}, which transformers does not have. "
                "Load it with that class and give interp the object. If it computes what a stock "
                f"{config.model_type} does, take `architectures` out of its config.json."
            )


def check_tensors(
    name: str, missing: Iterable[str], unused: Iterable[str], multimodal: bool = False
) -> None:
    """Every saved tensor of the text model is used, and none of its weights is left random."""
    unused = (key for key in unused if not _OLD_BUFFERS.search(key))
    if unused := sorted(key for key in unused if not (multimodal and _OTHER_SENSES.search(key))):
        advice = "Correct its config, or save it without them."
        if any("_orig_mod." in key for key in unused):
            advice = (
                "It was saved from torch.compile's wrapper: take `_orig_mod.` out of its names."
            )
        raise InterpError(
            f"{name} holds {len(unused)} tensors that its model has no place for, such as "
            f"{unused[0]}. {advice}"
        )
    if missing := sorted(missing):
        raise InterpError(f"{name} lacks {len(missing)} weights, such as {missing[0]}.")


def quantization(name: str, config: Any) -> str | None:
    """How a saved checkpoint is quantized. A method that cannot be undone is refused."""
    stated = getattr(config, "quantization_config", None)
    if not (stated := stated or getattr(config.get_text_config(), "quantization_config", None)):
        return None
    if (method := stated.get("quant_method", "bitsandbytes")) not in DEQUANTIZERS:
        raise InterpError(
            f"{name} is quantized with {method}, which interp cannot look into. Use the "
            "unquantized model, or serve this one and use --server."
        )
    return method


def check_unquantized(name: str, model: Any) -> None:
    """Casting or merging would corrupt quantized weights, and gradients do not pass them."""
    quantized = [
        key
        for key, weight in model.named_parameters()
        if weight.dtype not in _PLAIN_FLOATS or type(weight.data) is not Tensor
    ]
    for key, module in model.named_modules():
        if hasattr(module, "_packed_params") or hasattr(module, "qweight"):
            quantized.append(key)
    if quantized or getattr(model, "is_quantized", False):
        where = f", as at {quantized[0]}" if quantized else ""
        raise InterpError(
            f"{name} has quantized or sharded weights{where}. Give a model with plain ones. An FP8 "
            "or MXFP4 checkpoint is dequantized if you give its name or folder."
        )


@torch.no_grad()
def sample_logits(model: Any, last: int | None = None) -> Float[Tensor, "pos d_vocab"]:
    """A model's logits on tokens from all over its vocabulary, or up to the `last` one."""
    embeddings = model.get_input_embeddings().weight
    ids = torch.linspace(0, last or len(embeddings) - 1, 24, device=embeddings.device).long()
    output = model.eval()(input_ids=ids[None], use_cache=False, return_dict=True)
    return output.logits[0].float().cpu()


def logits_agree(
    logits: Float[Tensor, "pos d_vocab"], expected: Float[Tensor, "pos d_vocab"], dtype: torch.dtype
) -> bool:
    """Equal up to rounding, as a share of the logits' spread."""
    error = (logits.to(expected) - expected).std(-1).max() / expected.std()
    return bool(error < (1e-3 if dtype == torch.float32 else 0.25))
