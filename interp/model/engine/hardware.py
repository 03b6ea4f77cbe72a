"""Choosing a device and a dtype, and how much work fits on them at once."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from interp.errors import InterpError, InterpWarning, notify
from interp.model.engine.footprint import parameter_count

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

T = TypeVar("T")

# The rest of a device's memory is for the cache and the passes.
_WEIGHTS_SHARE = 0.75
_MAX_POOL_TOKENS = 1 << 20


def choose_device(name: str) -> torch.device:
    available = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name == "auto":
        return torch.device(next(kind for kind, count in available.items() if count))
    device = torch.device(name)
    if (device.index or 0) >= available[device.type]:
        raise InterpError(
            f"Device {name} was asked for, but torch sees {available[device.type] or 'no'} "
            f"{device.type.upper()} device(s). Use --device cpu or --device auto."
        )
    return device


def _is_fast(dtype: torch.dtype, device: torch.device) -> bool:
    """Whether the hardware has this precision built in."""
    if device.type == "cuda":
        return dtype != torch.bfloat16 or torch.cuda.is_bf16_supported(including_emulation=False)
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and device.type == "cpu" and _cpu_has_bfloat16()
    )


def _cpu_has_bfloat16() -> bool:
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    # An older torch has only this private name for it.
    return torch.cpu._is_avx512_bf16_supported()


def placement(
    checkpoint: "Checkpoint", device: str, dtype: str, device_map: str | None = None
) -> tuple[torch.device, torch.dtype]:
    """Where and how a checkpoint runs. Under "auto", a model in memory stays as it is."""
    model = checkpoint.source if checkpoint.in_memory else None
    place = model.device if model is not None and device == "auto" else choose_device(device)
    if dtype == "auto":
        return place, model.dtype if model is not None else _lossless(checkpoint, place, device_map)
    if dtype == "bfloat16" and (reason := checkpoint.needs_float32):
        warnings.warn(f"{checkpoint.name} {reason}", InterpWarning, stacklevel=2)
    return place, getattr(torch, dtype)


def _lossless(checkpoint: "Checkpoint", device: torch.device, spread: str | None) -> torch.dtype:
    """The saved precision, or float32, which holds any other exactly. Half if memory is short."""
    saved = checkpoint.saved_dtype
    if saved != torch.float32 and _is_fast(saved, device) and not checkpoint.needs_float32:
        return saved
    size = 4 * parameter_count(checkpoint.config, checkpoint.trust_remote_code)
    if size <= _WEIGHTS_SHARE * _total_memory(device, spread):
        return torch.float32
    if saved != torch.float32:
        return saved
    old_card = device.type == "cuda" and not _is_fast(torch.bfloat16, device)
    half = "float16" if old_card else "bfloat16"
    warnings.warn(
        f"{checkpoint.name} was saved in float32, but {size / 1e9:.1f} GB of weights leave this "
        f"device no room to work, so they are rounded to {half}. That can change its answers.",
        InterpWarning,
        stacklevel=2,
    )
    return getattr(torch, half)


def _total_memory(device: torch.device, spread: str | None) -> int:
    """Total memory, not free: a run then gets the same precision when it is resumed."""
    if device.type != "cuda":
        return psutil.virtual_memory().total
    cards = range(torch.cuda.device_count()) if spread else [device]
    return sum(torch.cuda.get_device_properties(card).total_memory for card in cards)


def place_for_copy(devices: set[torch.device], size: int) -> str:
    """Where a second model of `size` bytes goes, beside one that stays on `devices`."""
    if not (free := _free_memory(devices)):
        return str(next(iter(devices)))
    if 1.5 * size < max(free.values()):
        return str(max(free, key=free.__getitem__))
    notify(
        f"No card has room for the {size / 1e9:.1f} GB of the untrained model, so it runs on the "
        "CPU, which is far slower. A study leaves it out with --limit untrained=0."
    )
    return "cpu"


def _free_memory(devices: set[torch.device]) -> dict[torch.device, int]:
    """The free bytes of each card, once torch has given back what it keeps for later use."""
    torch.cuda.empty_cache()
    return {card: torch.cuda.mem_get_info(card)[0] for card in devices if card.type == "cuda"}


def attention_kernels() -> AbstractContextManager[object]:
    """All of torch's but cuDNN's, its first choice on an H100, which plans anew for each shape."""
    kernels = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH
    return sdpa_kernel(list(kernels))


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """A blocking copy to a card would wait for all the work that is queued on it."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def offers_in_place(devices: set[torch.device], dtype: torch.dtype) -> bool:
    """Whether to try the variable-length kernel, which is for one card and half precision."""
    return [device.type for device in devices] == ["cuda"] and dtype.itemsize == 2


@dataclass
class Budget:
    """Limits on one forward pass, and what its fixed costs are worth in tokens."""

    pool_tokens: int
    #: Tokens per forward pass.
    tokens: int
    #: Queries x keys per head.
    area: int
    #: A forward pass reads every weight once, however few tokens it has.
    forward_cost: int
    #: An attention call gathers its keys once, however few queries it has.
    gather_cost: int
    #: Whether the limits come from free memory, and so may differ at the next start.
    varies: bool = False

    def halve(self) -> bool:
        """Shrink after running out of memory. False once there is nothing left to give."""
        if self.tokens == 1:
            return False
        self.tokens, self.area = self.tokens // 2, max(1, self.area // 2)
        torch.cuda.empty_cache()
        return True

    def retrying(self, work: Callable[[], T]) -> T:
        """Do `work`, again with smaller passes for as long as it runs out of memory."""
        before = self.tokens, self.area
        while True:
            # The next try must start outside `except`, where the error keeps the last one alive.
            try:
                return work()
            except torch.OutOfMemoryError:
                if not self.halve():
                    # Smaller passes were no help, and would only slow down later calls.
                    self.tokens, self.area = before
                    raise


def measure_budget(devices: set[torch.device], token_bytes: int, heads: int) -> Budget:
    """Size the work for a model that is already on `devices`."""
    if not (cards := _free_memory(devices)):
        # Total memory, not free: batch shapes then repeat exactly when a run is resumed.
        pool = min(psutil.virtual_memory().total // 8 // token_bytes, _MAX_POOL_TOKENS)
        return Budget(pool, tokens=768, area=2**24 // heads, forward_cost=20, gather_cost=8)
    free = min(cards.values())
    pool = min(free * len(cards) // 2 // token_bytes, _MAX_POOL_TOKENS)
    tokens = min(max(free // 2**21, 64), 8192)
    area = free // 128 // heads
    return Budget(pool, tokens, area, forward_cost=512, gather_cost=2048, varies=True)


@contextmanager
def device_memory() -> Iterator[None]:
    """Around a model's work: explain running out of memory, and leave room for the next model."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InterpError(
            "The device ran out of memory. Finished parts are stored. Free the card, spread the "
            "model with --device-map auto, or start anew with --dtype bfloat16 or a smaller "
            "--batch-size."
        ) from error
    finally:
        # Hooks tie the modules into cycles, which only the collector frees.
        gc.collect()
        torch.cuda.empty_cache()
