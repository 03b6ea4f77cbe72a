"""Handing over the activations at named sites while the plain module tree runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.outline import ROTATED, eager_attention
from interp.model.hooks import check_not_lost
from interp.model.taps import on_keys

Visit = Callable[[str, Tensor], None]

_DETOUR = "interp_rotated"
#: For each attention module that is on the detour: its usual attention, its sites and their visit.
_detours: dict[nn.Module, tuple[str, list[str], Visit]] = {}


class Sites:
    """The sites of one model. Its outline says which module each belongs to."""

    def __init__(self, anatomy: Anatomy):
        self._outline = anatomy.outline

    @property
    def names(self) -> list[str]:
        return list(self._outline.sites)

    @contextmanager
    def attached(self, names: Iterable[str], visit: Visit) -> Iterator[None]:
        """During a pass over one row, hand each activation to `visit`, which may write into it.

        Scores and patterns lie inside the attention function, which has to serve them itself.
        """
        check_not_lost(names, self._outline.lost_sites)
        rotated = defaultdict(list)
        with ExitStack() as handles:
            for name in (name for name in names if not on_keys(name)):
                site, hook = self._outline.sites[name], partial(self._hand_over, name, visit)
                if name.endswith(ROTATED):
                    rotated[site.module].append(name)
                    continue
                register = (
                    site.module.register_forward_pre_hook
                    if site.is_input
                    else site.module.register_forward_hook
                )
                handles.enter_context(register(hook, with_kwargs=True))
            for module, sites in rotated.items():
                start = partial(_start_detour, sites, visit)
                handles.enter_context(module.register_forward_pre_hook(start))
                handles.enter_context(module.register_forward_hook(_end_detour, always_call=True))
                handles.callback(_end_detour, module)
            yield

    def _hand_over(
        self,
        name: str,
        visit: Visit,
        module: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        output: Any = None,
    ) -> Any:
        given = (args or kwargs["hidden_states"]) if output is None else output
        several = isinstance(given, tuple | list)
        activation: Any = given[0] if several else given
        # The block holds on to its middle stream, so only a write in place reaches that.
        if not torch.is_grad_enabled() or name.endswith("hook_resid_mid"):
            self._show(name, visit, activation)
            return None
        # A backward pass may need the original.
        self._show(name, visit, copy := activation.clone())
        changed = (copy, *given[1:]) if several else copy
        if output is not None:
            return changed
        return (changed, kwargs) if args else (args, kwargs | {"hidden_states": changed})

    def _show(self, name: str, visit: Visit, activation: Tensor) -> None:
        site = self._outline.sites[name]
        # Some architectures drop the batch axis in their MLP.
        activation = activation[0] if activation.ndim == 3 else activation
        if name.endswith("hook_z"):
            activation = activation.unflatten(-1, (self._outline.heads, -1))
        elif site.heads:
            d_head, heads = site.heads
            activation = activation.unflatten(-1, (-1, d_head))[:, heads]
        if site.scale == 1:
            visit(name, activation)
            return
        visit(name, used := activation * site.scale)
        # What was only read must not be rounded by scaling it there and back. But a write that
        # changes no value, as of a vector of zeros, still has a gradient.
        same = (used == activation * site.scale) & (not used.requires_grad)
        activation.copy_(torch.where(same, activation, used / site.scale))


def _start_detour(sites: list[str], visit: Visit, module: Any, args: Any) -> None:
    """Rotated queries and keys are no module's output, but the attention function gets them."""
    _detours[module] = module.config._attn_implementation, sites, visit
    module.config._attn_implementation = _DETOUR


def _end_detour(module: Any, *_: Any) -> None:
    if module in _detours:
        module.config._attn_implementation = _detours.pop(module)[0]


def _attend_by_detour(
    module: Any,
    query: Float[Tensor, "1 head pos d_head"],
    key: Float[Tensor, "1 kv_head key d_head"],
    *args: Any,
    **kwargs: Any,
) -> Any:
    usual, sites, visit = _detours[module]
    module.config._attn_implementation = usual
    if torch.is_grad_enabled():
        query, key = query.clone(), key.clone()
    for site in sites:
        # On the plain path `key` is transformers' cache itself, so later passes see a change.
        heads = query if site.endswith("q") else key
        visit(site, heads[0, :, -query.shape[2] :].transpose(0, 1))
    attend = ALL_ATTENTION_FUNCTIONS.get_interface(usual, eager_attention(module))
    return attend(module, query, key, *args, **kwargs)


AttentionInterface.register(_DETOUR, _attend_by_detour)
