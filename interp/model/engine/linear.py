"""Linear layers on a CPU, through oneDNN and with their weights in its layout."""

import threading
from collections import Counter
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from interp.model.engine.hardware import is_fast
from interp.model.engine.heap import trim_heap

# For a smaller matrix, compiling a kernel for each new shape takes longer than the product.
_ONEDNN_WEIGHTS = 1 << 16
# Packing and unpacking cost about as much as this many products gain.
_PATIENCE = 12
# `unembed` may be called from several threads, and none may see a weight change its layout.
_LAYOUT = threading.RLock()


class _OneDnnLinear(nn.Linear):
    """torch sends float32 products to MKL, which takes up to 1.5 times as long on AMD.

    oneDNN packs a plain weight anew in every call. So a weight that only products have used for a
    while is kept packed, in place of the plain one, until `weight` is read again.
    """

    #: All the parameters that hold this weight. With none, it may be a user's, and stays plain.
    holders: tuple[Any, ...] = ()
    _packed: Tensor | None = None
    _products = 0

    @property
    def weight(self) -> Any:  # type: ignore[override]
        with _LAYOUT:
            if self._packed is not None:
                # In this order, so that Ctrl-C never finds the weight in neither place.
                self._hold(self._packed.to_dense())
                self._packed = None
            vars(self)["_products"] = 0
        return self._parameters["weight"]

    def _hold(self, plain: Tensor) -> None:
        for parameter in self.holders:
            parameter.data = plain
        trim_heap()

    def forward(self, input: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_out"]:
        with _LAYOUT:
            if torch.is_grad_enabled():
                return super().forward(input)
            plain: Any = self._parameters["weight"]
            vars(self)["_products"] = self._products + 1
            if self.holders and self._products == _PATIENCE:
                self._packed = torch.ops.mkldnn._reorder_linear_weight(plain, 64)
                self._hold(plain.new_full((), torch.nan).expand_as(plain))
            weight = plain if self._packed is None else self._packed
            return torch.ops.mkldnn._linear_pointwise(input, weight, self.bias, "none", [], "")


def use_onednn(model: nn.Module) -> None:
    """Route the model's CPU linear layers through oneDNN, where torch was built with it."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return
    for module in model.modules():
        linear = type(module) is nn.Linear and module.weight.numel() >= _ONEDNN_WEIGHTS
        if linear and module.weight.is_cpu and is_fast(module.weight.dtype, module.weight.device):
            module.__class__ = _OneDnnLinear


def allow_packing(model: nn.Module, copy: nn.Module) -> None:
    """For a model whose weights only it and an idle `copy` hold. Tied weights stay plain."""
    uses = Counter(weight for _, weight in model.named_parameters(remove_duplicate=False))
    for module, twin in zip(model.modules(), copy.modules(), strict=True):
        if isinstance(module, _OneDnnLinear) and uses[module.weight] == 1:
            module.holders = module.weight, twin.weight
            del uses[module.weight]
    # Any weight that stays in a mapped file would keep all of that file in memory.
    for weight, twin_weight in zip(model.parameters(), copy.parameters(), strict=True):
        if weight in uses and weight.is_cpu:
            weight.data = twin_weight.data = weight.data.clone()


def end_packing(model: nn.Module) -> None:
    """Make every weight plain for good, in the copy too."""
    for module in model.modules():
        if isinstance(module, _OneDnnLinear) and module.weight is not None:
            module.holders = ()
