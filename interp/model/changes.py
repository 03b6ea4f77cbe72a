"""Noticing that a model in memory has changed.

torch counts a tensor's edits, but not those made through `.data`, NumPy or a fused optimizer. So
the values themselves are checksummed, which reads each weight once, as writing one token does.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from interp.model.leftovers import torch_hooks

# Training and saving set these, and none of them changes what we compute.
_INCIDENTAL = {
    *("training", "gradient_checkpointing", "use_cache", "max_seq_len_cached"),
    *("name_or_path", "architectures", "dtype", "transformers_version"),
}
_SIMPLE = {bool, int, float, str}


def settings(model: Any) -> str:
    """What a model computes, apart from its tensors: its modules, their options and its config."""
    modules = [
        (name, type(module).__name__, _options(vars(module)))
        for name, module in model.named_modules()
    ]
    return repr([modules, _options(vars(model.config.get_text_config()))])


def _options(attributes: Mapping[str, Any]) -> list[tuple[str, Any]]:
    # PEFT keeps in private attributes which adapters are on.
    return sorted(
        (name, value)
        for name, value in attributes.items()
        if (name[0] != "_" or "adapter" in name) and name not in _INCIDENTAL and _is_simple(value)
    )


def _is_simple(value: Any) -> bool:
    if type(value) in (dict, list):
        return bool(value) and all(
            map(_is_simple, value.values() if type(value) is dict else value)
        )
    return type(value) in _SIMPLE


def layout(model: nn.Module) -> list[Any]:
    """Which code a module tree runs, and where its parameters lie. It reads no weights."""
    return [
        [type(module).forward for module in model.modules()],
        torch_hooks(model),
        [(p.data_ptr(), p.dtype, p.shape, p.stride()) for p in parameters(model)],
    ]


def parameters(model: nn.Module) -> list[Tensor]:
    """As `model.parameters()`, which TransformerLens's bridge redefines."""
    listed = chain.from_iterable(module._parameters.values() for module in model.modules())
    return list(dict.fromkeys(parameter for parameter in listed if parameter is not None))


def unshared(tensors: Iterable[Tensor], others: Iterable[Tensor]) -> list[Tensor]:
    """Those of `tensors` whose memory none of the `others` uses."""
    taken = {tensor.untyped_storage().data_ptr() for tensor in others}
    return [tensor for tensor in tensors if tensor.untyped_storage().data_ptr() not in taken]


def checksums(tensors: Iterable[Tensor]) -> list[int]:
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        return list(threads.map(_checksum, tensors))


def _checksum(tensor: Tensor) -> int:
    tensor = tensor.detach()
    if not tensor.is_cpu and tensor.ndim > 1 and tensor.is_floating_point():
        tensor = margins(tensor)
    values = tensor.cpu().contiguous().flatten().view(torch.uint8).numpy()
    return xxhash.xxh3_64_intdigest(values.data)


def margins(tensor: Tensor) -> Tensor:
    """The sums of a matrix's bits along both axes, which spare a card from sending all of it."""
    bits = tensor.contiguous().view(torch.int16).flatten(0, -2)
    return torch.cat([bits.sum(axis, dtype=torch.int32) for axis in (0, 1)])
