"""A fitted lens: per-layer maps that come before the model's own final norm and unembedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from einops import einsum
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from interp.errors import InterpError


@dataclass(frozen=True)
class Maps:
    """`residual @ weight.T + bias` at each of `layers`."""

    name: str
    layers: Sequence[int]
    weight: Float[Tensor, "layer d_model d_model"]
    bias: Float[Tensor, "layer d_model"]

    def translate(
        self, residuals: Float[Tensor, "layer pos d_model"]
    ) -> Float[Tensor, "layer pos d_model"]:
        weight, bias = (tensor.to(residuals.device) for tensor in (self.weight, self.bias))
        mapped = einsum(residuals.to(weight), weight, "layer pos i, layer o i -> layer pos o")
        return mapped + bias[:, None]

    def to_bytes(self, identity: str) -> bytes:
        """The lens as a safetensors file that records which weights it belongs to."""
        tensors = {"layers": torch.tensor(self.layers), "weight": self.weight, "bias": self.bias}
        metadata = {"lens": self.name, "model_identity": identity}
        return save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)


def load_maps(path: Path, identity: str) -> Maps:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("model_identity") != identity:
                raise InterpError(f"The lens {path} was fitted to other weights than this model's.")
            layers, weight, bias = (file.get_tensor(name) for name in ("layers", "weight", "bias"))
    except (OSError, SafetensorError) as error:
        raise InterpError(f"Cannot read the lens {path}: {error}") from error
    return Maps(metadata["lens"], layers.tolist(), weight, bias)
