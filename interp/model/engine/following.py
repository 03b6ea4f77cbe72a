"""Keeping an engine in step with a model that its user can change.

There are two ways in: the model object that was given to `load`, and the bridge, once a user has
asked for it. A model that has neither is never looked at again.
"""

import hashlib
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from interp.errors import InterpError
from interp.model.changes import checksums, contents
from interp.model.checkpoint import Checkpoint
from interp.model.engine.anatomy import Anatomy
from interp.model.leftovers import torch_hooks


class Buildable(Protocol):
    """An engine that can be set up anew from its checkpoint, and can empty its cache."""

    checkpoint: Checkpoint
    anatomy: Anatomy

    def build(self) -> None: ...
    def forget(self) -> None: ...


class Follower:
    """Empties an engine's cache after an edit, or builds the engine anew if that is not enough."""

    def __init__(self, engine: Buildable):
        # A cycle would keep the weights in memory after the engine's last use.
        self._engine, self.checkpoint = weakref.proxy(engine), engine.checkpoint
        self.source = self.checkpoint.source if self.checkpoint.in_memory else None
        self._was_hooked = False

    def rebuild(self) -> None:
        # If the build fails, the next call tries again.
        self._layout: list[Any] | None = None
        self._bridge: nn.Module | None = None
        self._loaded_sums: list[int] = []
        self._lent_sums: list[int] = []
        try:
            self._engine.build()
        except (IndexError, RuntimeError) as error:
            if self.source is None or not (hooks := torch_hooks(self.source)):
                raise
            raise InterpError(
                f"With the torch hook on {hooks[0][0]}, the model raised {error!r:.150} on the "
                "short texts that check it. To act at chosen positions, use `hooks=`."
            ) from error
        given = contents(self.source).values() if self.source else ()
        self._tensors = list(dict.fromkeys(filter(torch.is_tensor, given)))
        # Weights that were read from a file, merged with an adapter or cast are the engine's alone.
        self._unshared = _unshared(self._engine.anatomy.model, self._tensors)
        self._layout = _layout(self.source, given) if self.source else []
        self._sums = checksums(self._tensors)

    def watch_bridge(self, bridge: Any) -> None:
        if self._bridge is None:
            self._bridge = nn.ModuleList([bridge, bridge.original_model])
            self._bridge_state = self._read_bridge(self._bridge)
            self._loaded_sums = self._lent_sums = checksums(self._unshared)

    def follow(self, values: bool, copies: bool = False) -> None:
        """Catch up with modules, options and hooks, and with the `values` of the weights.

        Work that uses no cache needs only the `copies`: a weight that is shared is never stale.
        """
        if self.source and _layout(self.source, contents(self.source).values()) != self._layout:
            self.checkpoint.forget()
            self.rebuild()
        elif self.source and (values or (copies and self._has_copies())):
            self._follow_source()
        if values and self._bridge:
            self._follow_bridge(self._bridge)
        # A hook on all modules reaches ours directly, and may have had a part in what is cached.
        hooked = bool(_global_forward_hooks or _global_forward_pre_hooks)
        if hooked or self._was_hooked:
            self._engine.forget()
        self._was_hooked = hooked

    @property
    def identity(self) -> str:
        """The checkpoint's, unless the bridge has edited weights that only the engine holds."""
        if self._lent_sums == self._loaded_sums:
            return self.checkpoint.identity
        return hashlib.sha256(f"{self.checkpoint.identity}{self._lent_sums}".encode()).hexdigest()

    def version(self) -> object:
        """Something that stays equal for as long as the model stays the same."""
        return self.identity, torch_hooks(self.source) if self.source else []

    def _follow_source(self) -> None:
        if (sums := checksums(self._tensors)) != self._sums:
            self._sums = sums
            self.checkpoint.forget()
            self._engine.forget()
            if self._has_copies():
                self.rebuild()

    def _has_copies(self) -> bool:
        bridge = vars(self._engine.anatomy).get("bridge")
        return bool(self._unshared or (bridge is not None and self._split_matrices(bridge)))

    def _split_matrices(self, bridge: nn.Module) -> list[Tensor]:
        return _unshared(bridge, _parameters(self._engine.anatomy.model))

    def _follow_bridge(self, bridge: nn.Module) -> None:
        if self._read_bridge(bridge) != self._bridge_state:
            raise InterpError(
                "model.bridge has a hook, a replaced part or an edit to its own copy of a matrix, "
                "which interp's calls cannot apply. Undo it, as with model.bridge.reset_hooks(). "
                "Then use `hooks=`, or change a transformers model and give that to interp.load."
            )
        if (sums := checksums(self._unshared)) != self._lent_sums:
            self._lent_sums = sums
            self._engine.forget()

    def _read_bridge(self, bridge: nn.Module) -> list[Any]:
        hooks = sum(len(getattr(part, "fwd_hooks", ())) for part in bridge.modules())
        sums = checksums(self._split_matrices(bridge))
        return [_layout(bridge, _parameters(bridge)), hooks, sums]


def _layout(model: nn.Module, values: Iterable[Any]) -> list[Any]:
    """Which code a module tree runs, its options, and where its tensors lie. It reads no weight."""
    places = [
        (value.data_ptr(), value.dtype, value.shape, value.stride())
        if torch.is_tensor(value)
        else value
        for value in values
    ]
    return [[type(module).forward for module in model.modules()], torch_hooks(model), places]


def _parameters(model: nn.Module) -> list[Tensor]:
    """As `model.parameters()`, which TransformerLens's bridge redefines."""
    listed = (weight for module in model.modules() for weight in module._parameters.values())
    return list(dict.fromkeys(weight for weight in listed if weight is not None))


def _unshared(model: nn.Module, others: Iterable[Tensor]) -> list[Tensor]:
    """The model's parameters whose memory none of the `others` uses."""
    taken = {tensor.untyped_storage().data_ptr() for tensor in others}
    return [p for p in _parameters(model) if p.untyped_storage().data_ptr() not in taken]


@contextmanager
def outside_inference_mode() -> Iterator[None]:
    """Tensors that are made in inference mode take no gradient, and no write once it has ended.

    Autocast is left too, or later calls would find its rounding in the cache.
    """
    gradients = torch.is_grad_enabled()
    on_cpu, on_cards = (torch.autocast(device, enabled=False) for device in ("cpu", "cuda"))
    with torch.inference_mode(False), torch.set_grad_enabled(gradients), on_cpu, on_cards:
        yield
