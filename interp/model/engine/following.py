"""Keeping an engine in step with a model that its user can change.

There are two ways in: the model object that was given to `load`, and the bridge, once a user has
asked for it. A model that has neither is never looked at again.
"""

import hashlib
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module

from interp.errors import InterpError
from interp.model.changes import checksums, layout, parameters, settings, unshared
from interp.model.leftovers import torch_hooks

if TYPE_CHECKING:
    from interp.model.engine.hooked import HookedEngine


class Follower:
    """Empties an engine's cache after an edit, or builds the engine anew if that is not enough."""

    def __init__(self, engine: "HookedEngine"):
        # A cycle would keep the weights in memory after the engine's last use.
        self._engine, self.checkpoint = weakref.proxy(engine), engine.checkpoint
        self.source = self.checkpoint.source if self.checkpoint.in_memory else None
        self._was_hooked = False

    def rebuild(self) -> None:
        # If the build fails, the next call tries again.
        self._layout: list[Any] | None = None
        self._bridge: nn.Module | None = None
        self._lent_values: list[int] = []
        self._loaded_values: list[int] = []
        try:
            self._engine.build()
        except (IndexError, RuntimeError) as error:
            if self.source is None or not (hooks := torch_hooks(self.source)):
                raise
            raise InterpError(
                f"With the torch hook on {hooks[0][0]}, the model raised {error!r:.150} on the "
                "short texts that check it. To act at chosen positions, use `hooks=`."
            ) from error
        self._layout, self._values = self._source_layout(), checksums(self._source_tensors())

    def watch_bridge(self, bridge: Any) -> None:
        if self._bridge is None:
            self._bridge = nn.ModuleList([bridge, bridge.original_model])
            self._bridge_state = self._read_bridge()
            self._loaded_values = self._lent_values = checksums(self._engine_only())

    def follow(self, values: bool) -> None:
        """Catch up with modules, options and hooks, and with the `values` of the weights."""
        if self._source_layout() != self._layout:
            self.checkpoint.forget_identity()
            self.rebuild()
        elif values:
            self._follow_source()
            self._follow_bridge()
        # A hook on all modules reaches ours directly, and may have had a part in what is cached.
        hooked = bool(module._global_forward_hooks or module._global_forward_pre_hooks)
        if hooked or self._was_hooked:
            self._engine.forget()
        self._was_hooked = hooked

    @property
    def identity(self) -> str:
        """The checkpoint's, unless the bridge has edited weights that only the engine holds."""
        if self._lent_values == self._loaded_values:
            return self.checkpoint.identity
        return hashlib.sha256(f"{self.checkpoint.identity}{self._lent_values}".encode()).hexdigest()

    def version(self) -> object:
        """Something that stays equal for as long as the model stays the same."""
        return self.identity, torch_hooks(self.source) if self.source else []

    def _follow_source(self) -> None:
        if self.source is None:
            return
        if (values := checksums(self._source_tensors())) != self._values:
            self.checkpoint.forget_identity()
            # A merged adapter, another dtype and a bridge's split matrices are copies.
            copies = self._engine_only()
            if "bridge" in vars(self._engine.anatomy):
                copies += self._bridge_only(self._engine.anatomy.bridge)
            if copies:
                self.rebuild()
            else:
                self._values = values
                self._engine.forget()

    def _follow_bridge(self) -> None:
        if self._bridge is None:
            return
        if self._read_bridge() != self._bridge_state:
            raise InterpError(
                "model.bridge has a hook, a replaced part or an edit to its own copy of a matrix, "
                "which interp's calls cannot apply. Undo it, as with model.bridge.reset_hooks(). "
                "Then use `hooks=`, or change a transformers model and give that to interp.load."
            )
        if (values := checksums(self._engine_only())) != self._lent_values:
            self._lent_values = values
            self._engine.forget()

    def _read_bridge(self) -> list[Any]:
        assert self._bridge is not None
        hook_points = [getattr(part, "fwd_hooks", ()) for part in self._bridge.modules()]
        copies = checksums(self._bridge_only(self._bridge))
        return [layout(self._bridge), sum(map(len, hook_points)), copies]

    def _source_layout(self) -> list[Any]:
        if self.source is None:
            return []
        buffers = [buffer.data_ptr() for buffer in self.source.buffers()]
        return [layout(self.source), settings(self.source), buffers]

    def _source_tensors(self) -> list[Tensor]:
        return [*self.source.parameters(), *self.source.buffers()] if self.source else []

    def _engine_only(self) -> list[Tensor]:
        return unshared(parameters(self._engine.anatomy.model), self._source_tensors())

    def _bridge_only(self, bridge: nn.Module) -> list[Tensor]:
        return unshared(parameters(bridge), parameters(self._engine.anatomy.model))


@contextmanager
def outside_inference_mode() -> Iterator[None]:
    """Tensors that are made in inference mode take no gradient, and no write once it has ended."""
    gradients = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(gradients):
        yield
