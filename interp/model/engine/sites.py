"""Where TransformerLens's named activations lie in the plain module tree."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from interp.model.engine.anatomy import Anatomy
from interp.model.taps import on_keys

KINDS = (
    "hook_resid_pre",
    "attn.hook_attn_scores",
    "attn.hook_pattern",
    "attn.hook_z",
    "hook_attn_out",
    "mlp.hook_post",
    "hook_mlp_out",
    "hook_resid_post",
)


@dataclass(frozen=True)
class _Site:
    """An activation that is a module's input or its output."""

    module: nn.Module
    is_input: bool


class Sites:
    """The sites of one model. The bridge says which module each belongs to."""

    def __init__(self, anatomy: Anatomy):
        self._heads = anatomy.heads
        self._found = {
            f"blocks.{layer}.{kind}": site
            for layer in range(anatomy.layers)
            for kind in KINDS
            if (site := _find(anatomy, layer, kind))
        }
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


def _find(anatomy: Anatomy, layer: int, kind: str) -> _Site | None:
    """Follow an alias such as `mlp.hook_post` to `mlp.out.hook_in`, and that to its module."""
    if "attn" in kind and layer not in anatomy.attention_layers:
        return None
    part, module = anatomy.bridge.blocks[layer], anatomy.block(layer)
    *path, point = kind.split(".")
    try:
        while path or point in part.hook_aliases:
            if not path:
                *path, point = part.hook_aliases[point].split(".")
                continue
            part = part.submodules[path.pop(0)]
            module = module.get_submodule(part.name or "")
    except (KeyError, AttributeError):
        return None
    # A part with no name only groups others, as the MLP of OPT does.
    return _Site(module, point == "hook_in") if part.name else None
