"""Handing over the activations at named sites while the plain module tree runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from interp.model.engine.anatomy import Anatomy
from interp.model.taps import on_keys


class Sites:
    """The sites of one model. Its outline says which module each belongs to."""

    def __init__(self, anatomy: Anatomy):
        self._heads = anatomy.heads
        self._found = anatomy.outline.sites
        self.names = list(self._found)

    @contextmanager
    def attached(
        self, names: Iterable[str], visit: Callable[[str, Tensor], None]
    ) -> Iterator[None]:
        """During a pass over one row, hand each activation to `visit`, which may write into it.

        Scores and patterns lie inside the attention function, which has to serve them itself.
        """
        with ExitStack() as handles:
            for name in (name for name in names if not on_keys(name)):
                site, hook = self._found[name], partial(self._hand_over, name, visit)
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
        activation = output[0] if isinstance(output, tuple) else output
        # Some architectures drop the batch axis in their MLP.
        activation = activation[0] if activation.ndim == 3 else activation
        by_head = name.endswith("hook_z")
        visit(name, activation.unflatten(-1, (self._heads, -1)) if by_head else activation)
