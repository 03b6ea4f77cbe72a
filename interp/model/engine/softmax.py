"""Reaching scores and patterns in a model's own attention code, whatever its architecture.

The scores are what goes into the softmax that runs inside a block's attention module, and the
pattern is what comes out. So whatever is returned in its place is what the model goes on with.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from interp.model.engine.anatomy import Anatomy
from interp.model.taps import key_sites

#: From a layer, its scores and its number of keys to its pattern. A further column is a sink, which
#: takes a share of the softmax and has no value.
Softmax = Callable[
    [int, Float[Tensor, "head query column"], int], Float[Tensor, "head query column"]
]

_SOFTMAXES = (nn.functional.softmax, torch.softmax, Tensor.softmax)
_PRODUCTS = (torch.matmul, Tensor.matmul, Tensor.__matmul__)


@contextmanager
def replaced_softmax(anatomy: Anatomy, layers: Collection[int], softmax: Softmax) -> Iterator[None]:
    """During passes over one row, these layers call `softmax` in place of torch's."""
    if not layers:
        yield
        return
    config, sites = anatomy.config, anatomy.outline.sites
    mode = _Replacement(softmax, layers, anatomy.dtype, config._attn_implementation != "eager")
    with ExitStack() as stack:
        for layer in (layer for layer in anatomy.attention_layers if key_sites(layer)[0] in sites):
            module = sites[key_sites(layer)[0]].module
            stack.enter_context(module.register_forward_pre_hook(partial(mode.enter, layer)))
            stack.enter_context(module.register_forward_hook(mode.leave))
        # A fused kernel never shows its scores.
        stack.callback(setattr, config, "_attn_implementation", config._attn_implementation)
        config._attn_implementation = "eager"
        with mode:
            yield


class _Replacement(TorchFunctionMode):
    """Where it stands in for a fused kernel, every layer's scores are in float32, as they were."""

    def __init__(self, softmax: Softmax, layers: Collection[int], dtype: torch.dtype, fused: bool):
        self._softmax, self._layers, self._dtype, self._fused = softmax, layers, dtype, fused
        self._inside: tuple[int, nn.Module] | None = None

    def enter(self, layer: int, module: nn.Module, args: Any) -> None:
        self._inside = layer, module

    def leave(self, *_: Any) -> None:
        self._inside = None

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._inside and self._fused and function in _PRODUCTS and args[1].ndim == 4:
            return function(args[0].float(), args[1].float())
        if not self._inside or function not in _SOFTMAXES or args[0].ndim < 3:
            return function(*args, **kwargs)
        (layer, module), given = self._inside, args[0]
        self._inside = None
        dtype = kwargs.get("dtype") or (self._dtype if self._fused else given.dtype)
        if layer not in self._layers:
            return function(*args, **kwargs).to(dtype)
        # The scores stay in float32, where a row's maximum can be added back with no rounding.
        scores = given.float().reshape(-1, *given.shape[-2:])
        # transformers hides a key by the lowest finite number.
        scores = scores.masked_fill(scores < torch.finfo(self._dtype).min / 2, -torch.inf)
        keys = scores.shape[-1]
        if isinstance(sinks := getattr(module, "sinks", None), Tensor):
            # Each row's maximum was subtracted, which its sink's known score undoes.
            scores, keys = scores + (sinks.view(-1, 1, 1) - scores[..., -1:]), keys - 1
        pattern = self._softmax(layer, scores, keys)
        return pattern.view(given.shape).to(dtype)
