"""Handing over the activations at named sites while the plain module tree runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from interp.model.engine.anatomy import Anatomy
from interp.model.hooks import check_not_lost
from interp.model.taps import on_keys


class Sites:
    """The sites of one model. Its outline says which module each belongs to."""

    def __init__(self, anatomy: Anatomy):
        self._outline = anatomy.outline

    @property
    def names(self) -> list[str]:
        return list(self._outline.sites)

    @contextmanager
    def attached(
        self, names: Iterable[str], visit: Callable[[str, Tensor], None]
    ) -> Iterator[None]:
        """During a pass over one row, hand each activation to `visit`, which may write into it.

        Scores and patterns lie inside the attention function, which has to serve them itself.
        """
        check_not_lost(names, self._outline.lost_sites)
        with ExitStack() as handles:
            for name in (name for name in names if not on_keys(name)):
                site, hook = self._outline.sites[name], partial(self._hand_over, name, visit)
                register = (
                    site.module.register_forward_pre_hook
                    if site.is_input
                    else site.module.register_forward_hook
                )
                handles.enter_context(register(hook, with_kwargs=True))
            yield

    def _hand_over(
        self,
        name: str,
        visit: Callable[[str, Tensor], None],
        module: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        output: Any = None,
    ) -> None:
        if output is None:
            output = args[0] if args else kwargs["hidden_states"]
        activation = output[0] if isinstance(output, tuple | list) else output
        # Some architectures drop the batch axis in their MLP.
        activation = activation[0] if activation.ndim == 3 else activation
        if name.endswith("hook_z"):
            activation = activation.unflatten(-1, (self._outline.heads, -1))
        if (scale := self._outline.sites[name].scale) == 1:
            visit(name, activation)
            return
        visit(name, added := activation * scale)
        # What was only read must not be rounded by scaling it there and back.
        activation.copy_(torch.where(added == activation * scale, activation, added / scale))
