"""Interventions that stay on while the model writes, from the prompt's last token onward."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from einops import repeat
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.observation import Head

#: Of the tokens in the running pass: which are the response's, and all their ids.
Running = Callable[[], tuple[Bool[Tensor, "*batch pos"], Int[Tensor, "*batch pos"]]]


@dataclass(frozen=True)
class Steer:
    """Add `vector` to the output of block `layer`, at the given token ids or (None) at all."""

    layer: int
    vector: Float[Tensor, " d_model"]
    tokens: Collection[int] | None = None


@dataclass(frozen=True)
class Silence:
    """Zero the output of these `(layer, head)`s."""

    heads: Collection[Head]


@contextmanager
def intervening(anatomy: Anatomy, edit: Steer | Silence, running: Running) -> Iterator[None]:
    with ExitStack() as handles:
        if isinstance(edit, Steer):
            triggers = None if edit.tokens is None else torch.tensor(list(edit.tokens))
            add = partial(_add, edit.vector, triggers, running)
            handles.enter_context(anatomy.block(edit.layer).register_forward_hook(add))
        else:
            for layer in {layer for layer, _ in edit.heads}:
                silent = torch.tensor(
                    [(layer, head) in edit.heads for head in range(anatomy.heads)]
                )
                zero = partial(_zero, silent, running)
                handles.enter_context(anatomy.head_merger(layer).register_forward_pre_hook(zero))
        yield


def _add(vector: Tensor, triggers: Tensor | None, running: Running, *call: Any) -> None:
    output = call[-1]
    residual = output[0] if isinstance(output, tuple) else output
    active, ids = running()
    if triggers is not None:
        active = active & torch.isin(ids, triggers.to(ids))
    residual += active[..., None].to(residual) * vector.to(residual)


def _zero(silent: Tensor, running: Running, module: Any, args: tuple[Tensor]) -> Tensor:
    heads = args[0]
    columns = repeat(silent, "head -> (head d)", d=heads.shape[-1] // len(silent))
    return heads.masked_fill(running()[0][..., None].to(heads.device) & columns.to(heads.device), 0)
