"""What can be asked of a hooked model about one token sequence."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.model.engine.readers import Copier, MassReader
from interp.model.taps import Tap, Tapped, layer_of, residual_site

Head = tuple[int, int]


@dataclass(frozen=True)
class Knockout:
    """In these `(layer, head)`s, the `queries` positions cannot attend to the `keys` positions."""

    queries: Sequence[int]
    keys: Sequence[int]
    heads: Collection[Head]


@dataclass(frozen=True)
class Patch:
    """Replace the residual stream after `layer` (-1: the embedding) at `positions`."""

    layer: int
    positions: Sequence[int]
    values: Float[Tensor, "pos d_model"]


@dataclass(frozen=True)
class Observation:
    """Read the residual stream at `positions`, and the attention between groups of positions.

    `layers` limits the residuals to some layers. By default they run from -1 to the last.
    """

    ids: Sequence[int]
    positions: Sequence[int] = ()
    layers: Sequence[int] | None = None
    queries: Sequence[Sequence[int]] = ()
    keys: Sequence[Sequence[int]] = ()
    edit: Knockout | Patch | None = None


@dataclass(frozen=True)
class Observed:
    """`attention` is the mass on each key group, averaged over each query group."""

    residuals: Float[Tensor, "layer pos d_model"]
    attention: Float[Tensor, "attention_layer head queries keys"]


def observe(engine: Any, observations: Sequence[Observation]) -> list[Observed]:
    readers, sequences = [], []
    for asked in observations:
        layers = range(-1, engine.anatomy.layers) if asked.layers is None else asked.layers
        copier = Copier([residual_site(layer) for layer in layers], asked.positions)
        mass = MassReader(engine.anatomy, len(asked.ids), asked.queries, asked.keys)
        readers.append((copier, mass))
        edits = [_edit_tap(asked.edit)] if asked.edit else []
        sequences.append(Tapped(asked.ids, [*edits, copier.tap, mass.tap]))
    return [
        Observed(torch.stack(list(copier.result(sound).values())), mass.result(sound))
        for (copier, mass), (_, sound) in zip(readers, engine.run(sequences), strict=True)
    ]


def _edit_tap(edit: Knockout | Patch) -> Tap:
    if isinstance(edit, Patch):
        order = sorted(range(len(edit.positions)), key=edit.positions.__getitem__)
        values, site = edit.values[order], residual_site(edit.layer)
        return Tap([site], sorted(edit.positions), lambda _, __, rows: values[rows], True)

    def knock_out(site: str, scores: Tensor, rows: slice) -> Tensor:
        for layer, head in edit.heads:
            if layer == layer_of(site):
                scores[head, :, list(edit.keys)] = -torch.inf
        return scores

    sites = {f"blocks.{layer}.attn.hook_attn_scores" for layer, _ in edit.heads}
    return Tap(sorted(sites), edit.queries, knock_out, True)
