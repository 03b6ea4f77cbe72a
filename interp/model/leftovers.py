"""The torch hooks that a user has left on a model, which change its results but not its weights."""

from collections.abc import Callable
from typing import Any

#: These install hooks of their own, which move tensors or only record them.
LIBRARIES = ("transformers", "accelerate", "peft", "transformer_lens")


def torch_hooks(model: Any) -> list[tuple[str, Callable[..., Any]]]:
    """Each forward hook, pre-hook and replaced `forward` of a model, with its module's name."""
    return [
        (name or type(model).__name__, function)
        for name, module in model.named_modules()
        for function in (
            *module._forward_pre_hooks.values(),
            *module._forward_hooks.values(),
            getattr(vars(module).get("forward"), "__func__", vars(module).get("forward")),
        )
        if function is not None and library_of(function) not in LIBRARIES
    ]


def library_of(function: Callable[..., Any]) -> str:
    unwrapped = getattr(function, "func", function)
    return (getattr(unwrapped, "__module__", None) or "").partition(".")[0]
