"""Lenses: per-layer maps that are applied before the model's own final norm and unembedding."""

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
class Lens:
    """`residual @ weight.T + bias` at each of `layers`. With no weight it is the logit lens."""

    name: str
    layers: Sequence[int] = ()
    weight: Float[Tensor, "layer d_model d_model"] | None = None
    bias: Float[Tensor, "layer d_model"] | None = None

    def translate(
        self, residuals: Float[Tensor, "layer pos d_model"]
    ) -> Float[Tensor, "layer pos d_model"]:
        if self.weight is None or self.bias is None:
            return residuals
        mapped = einsum(
            residuals.to(self.weight), self.weight, "layer pos i, layer o i -> layer pos o"
        )
        return mapped + self.bias[:, None]

    def to_bytes(self, identity: str) -> bytes:
        """The lens as a safetensors file that records which weights it belongs to."""
        assert self.weight is not None and self.bias is not None
        tensors = {"layers": torch.tensor(self.layers), "weight": self.weight, "bias": self.bias}
        metadata = {"lens": self.name, "model_identity": identity}
        return save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)


LOGIT_LENS = Lens("logit")


def load_lens(path: Path, identity: str, device: torch.device | str = "cpu") -> Lens:
    try:
        with safe_open(path, "pt", device=str(device)) as file:
            metadata = file.metadata() or {}
            if metadata.get("model_identity") != identity:
                raise InterpError(f"The lens {path} was fitted to other weights than this model's.")
            layers, weight, bias = (file.get_tensor(name) for name in ("layers", "weight", "bias"))
    except (OSError, SafetensorError) as error:
        raise InterpError(f"Cannot read the lens {path}: {error}") from error
    return Lens(metadata["lens"], layers.tolist(), weight, bias)
