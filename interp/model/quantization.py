"""Quantized models: dequantized where transformers can do that on loading, and else refused."""

import warnings
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from interp.errors import InterpError, InterpWarning

_CONFIG_CLASSES = {"fp8": "FineGrainedFP8Config", "mxfp4": "Mxfp4Config"}
_PLAIN_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def saved_method(name: str, config: Any) -> str | None:
    """How a saved checkpoint is quantized. A method that cannot be undone is refused."""
    stated = getattr(config, "quantization_config", None)
    if not (stated := stated or getattr(config.get_text_config(), "quantization_config", None)):
        return None
    if (method := stated.get("quant_method", "bitsandbytes")) not in _CONFIG_CLASSES:
        raise InterpError(
            f"{name} is quantized with {method}, which interp cannot look into. Use the "
            "unquantized model, or serve this one and use --server."
        )
    return method


def dequantizing(name: str, method: str, parameters: int, dtype: torch.dtype) -> Any:
    """The `quantization_config` that undoes `method`. The user is told what memory that takes."""
    warnings.warn(
        f"{name} is quantized as {method}. It runs dequantized, in "
        f"{str(dtype).removeprefix('torch.')}, where its weights take "
        f"{parameters * dtype.itemsize / 1e9:.1f} GB.",
        InterpWarning,
        stacklevel=2,
    )
    return getattr(transformers, _CONFIG_CLASSES[method])(dequantize=True)


def check_unquantized(name: str, model: Any) -> None:
    """Casting or merging would corrupt quantized weights, and gradients do not pass them."""
    quantized = [
        key
        for key, weight in model.named_parameters()
        if weight.dtype not in _PLAIN_FLOATS or type(weight.data) is not Tensor
    ]
    quantized += [key for key, module in model.named_modules() if _holds_packed_weights(module)]
    if quantized or getattr(model, "is_quantized", False):
        where = f", as at {quantized[0]}" if quantized else ""
        raise InterpError(
            f"{name} has quantized or sharded weights{where}. Give a model with plain ones. An FP8 "
            "or MXFP4 checkpoint is dequantized if you give its name or folder."
        )


def _holds_packed_weights(module: nn.Module) -> bool:
    return hasattr(module, "_packed_params") or hasattr(module, "qweight")
