"""Noticing that a model in memory has changed.

torch counts a tensor's edits, but not those made through `.data`, NumPy or a fused optimizer. So
the values themselves are checksummed, which reads each weight once, as writing one token does.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import is_dataclass
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from interp.model.leftovers import LIBRARIES, library_of

# Training and saving set these, and none of them changes what we compute.
_INCIDENTAL = {
    *vars(nn.Module()),
    *("gradient_checkpointing", "activation_checkpointing", "use_cache"),
    *("name_or_path", "architectures", "dtype", "transformers_version", "_is_hf_initialized"),
}


def contents(model: Any) -> dict[str, Any]:
    """What a model computes with, by name: its classes, tensors and options, and its config."""
    holders = [("config", model.config.get_text_config()), *model.named_modules()]
    return dict(entry for path, holder in holders for entry in _attributes(path, holder))


def _attributes(path: str, holder: Any) -> Iterator[tuple[str, Any]]:
    yield path, type(holder).__name__
    held = vars(holder)
    if re.search("dynamic|longrope", str(held.get("rope_type"))) and path != "config":
        return  # Each pass sets these rotary frequencies anew, from the config and its length.
    held = held | held.get("_parameters", {}) | held.get("_buffers", {})
    # A library keeps its books in private attributes, though PEFT's say which adapters are on.
    keeps_books = path == "config" or "config" in held or _is_stock(holder)
    for name in sorted(held.keys() - _INCIDENTAL):
        if name[0] != "_" or "adapter" in name or not keeps_books or torch.is_tensor(held[name]):
            yield from _leaves(f"{path}.{name}", held[name])


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers, strings and tensors in an attribute, such as a steering vector."""
    if isinstance(value, bool | int | float | str | Tensor):
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{key}", item)
    elif is_dataclass(value) and not _is_stock(value) and not path.endswith(".config"):
        yield from _leaves(path, getattr(value, "__dict__", None))


def _is_stock(thing: Any) -> bool:
    return library_of(type(thing)) in ("torch", *LIBRARIES)


def digest(model: Any) -> str:
    """A hash of a model's contents, which is the same on any device."""
    hashed = hashlib.sha256()
    for name, value in contents(model).items():
        hashed.update(name.encode())
        hashed.update(_bytes(value) if torch.is_tensor(value) else repr(value).encode())
    return hashed.hexdigest()


def checksums(tensors: Iterable[Tensor]) -> list[int]:
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        return list(threads.map(_checksum, tensors))


def _checksum(tensor: Tensor) -> int:
    on_card = not tensor.is_cpu and tensor.ndim > 1 and tensor.is_floating_point()
    return xxhash.xxh3_64_intdigest(_bytes(margins(tensor) if on_card else tensor))


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


def margins(tensor: Tensor) -> Tensor:
    """The sums of a matrix's bits along both axes, which spare a card from sending all of it."""
    bits = tensor.detach().contiguous().view(torch.int16).flatten(0, -2)
    return torch.cat([bits.sum(axis, dtype=torch.int32) for axis in (0, 1)])
