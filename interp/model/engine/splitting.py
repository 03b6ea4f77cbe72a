"""The split of a logit into what each head and MLP adds to it directly.

Every norm is held at the scale that it had, which makes the logit a sum over what was written to
the residual stream.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.targets import Targets
from interp.model.hooks import check_not_lost
from interp.model.taps import residual_site

_KINDS = ("attn.hook_z", "hook_attn_out", "hook_mlp_out")


@dataclass(frozen=True)
class Parts:
    """Together they sum to the model's own value."""

    embedding: Float[Tensor, " target"]
    heads: Float[Tensor, "layer head target"]
    mlp: Float[Tensor, "layer target"]
    #: All else that a block adds, such as attention's bias, a recurrence or a hook's vector.
    other: Float[Tensor, "layer target"]
    #: The bias and the soft cap of the final norm and the unembedding.
    output: Float[Tensor, " target"]


@dataclass(frozen=True)
class LogitSplit:
    """What `Model.split_logit` returns."""

    logit: Parts
    margin: Parts


def sites_to_read(anatomy: Anatomy) -> tuple[list[str], list[str]]:
    """The sites to read before hooks act on them, and those to read afterwards."""
    sites = [f"blocks.{layer}.{kind}" for layer in range(anatomy.layers) for kind in _KINDS]
    check_not_lost(sites, anatomy.outline.lost_sites)
    known = [site for site in sites if site in anatomy.outline.sites]
    # What a hook does to attention's output is no head's doing.
    before = [site for site in known if site.endswith("hook_attn_out")]
    streams = [residual_site(layer) for layer in range(-1, anatomy.layers)]
    return before, streams + [site for site in known if site not in before]


def split_logit(anatomy: Anatomy, read: Mapping[str, Tensor], targets: Targets) -> LogitSplit:
    """`read` has a row for each position of `targets.tokens`."""
    streams = [read[residual_site(layer)] for layer in range(-1, anatomy.layers)]
    logits = anatomy.logits(anatomy.normalize(streams[-1]))
    chosen = torch.tensor([*targets.tokens.values()], dtype=torch.long, device=logits.device)
    rivals = logits.scatter(1, chosen[:, None], -torch.inf).argmax(1)
    if targets.rivals:
        rivals = chosen.new_tensor([*targets.rivals.values()])
    tokens = torch.stack([chosen, rivals])
    directions = _directions(anatomy, streams[-1], tokens)

    def along(vectors: Float[Tensor, "pos d_model"]) -> Float[Tensor, "token pos"]:
        return (directions * vectors.to(directions)).sum(-1)

    heads = directions.new_zeros(anatomy.layers, anatomy.heads, *tokens.shape)
    mlp = torch.zeros_like(heads[:, 0])
    for layer in range(anatomy.layers):
        z, attention, neurons = (f"blocks.{layer}.{kind}" for kind in _KINDS)
        if z in read:
            projection = anatomy.outline.sites[z].module
            heads[layer] = _by_head(projection, read[z], read[attention], directions)
        if neurons in read:
            mlp[layer] = along(read[neurons])
    levels = torch.stack([*map(along, streams), logits.gather(1, tokens.T).T.to(directions)])
    added = levels.diff(dim=0)
    parts = levels[0], heads, mlp, added[:-1] - heads.sum(1) - mlp, added[-1]
    rows = {position: row for row, position in enumerate(targets.tokens)}
    sums = [_summed(part, [[rows[p] for p in group] for group in targets.groups]) for part in parts]
    return LogitSplit(
        Parts(*(part[..., 0, :] for part in sums)),
        Parts(*(part[..., 0, :] - part[..., 1, :] for part in sums)),
    )


def _summed(
    part: Float[Tensor, "*axes pos"], groups: Sequence[list[int]]
) -> Float[Tensor, "*axes target"]:
    sums = part.new_full((*part.shape[:-1], len(groups)), torch.nan)
    for target, rows in enumerate(groups):
        if rows:
            sums[..., target] = part[..., rows].sum(-1)
    return sums


def _directions(
    anatomy: Anatomy, final: Float[Tensor, "pos d_model"], tokens: Int[Tensor, "token pos"]
) -> Float[Tensor, "token pos d_model"]:
    """Each token's row of the unembedding, taken back through the final norm at a fixed scale."""

    def norm(vectors: Tensor) -> Tensor:
        return anatomy.normalize(vectors).to(final.device, torch.float32)

    # The norm's bias, its weights and whether it centers are measured, so any kind of norm works.
    signs = 1.0 - 2 * (torch.arange(final.shape[1], device=final.device) % 2)
    bias, signed, flat = norm(64 * torch.stack([0 * signs, signs, signs.abs()]))
    weights = (signed - bias) * signs
    centers = bool((flat - bias).norm() < (signed - bias).norm() / 2)
    stream = final.float()
    shaped = weights * (stream - centers * stream.mean(-1, keepdim=True))
    scale = ((norm(final) - bias) * shaped).sum(-1, True) / shaped.square().sum(-1, True)
    unembedding = anatomy.model.get_output_embeddings().weight
    rows = unembedding[tokens.to(unembedding.device)].to(stream) * weights * scale
    return rows - centers * rows.mean(-1, keepdim=True)


def _by_head(
    projection: nn.Module,
    z: Float[Tensor, "pos head d_head"],
    added: Float[Tensor, "pos d_model"],
    directions: Float[Tensor, "token pos d_model"],
) -> Float[Tensor, "head token pos"]:
    with torch.enable_grad():
        inputs = z.expand(len(directions), *z.shape).clone().requires_grad_()
        projected = projection(inputs.flatten(2))
        # This is 1, unless a norm follows the attention, as in OLMo 2 and Gemma.
        gain = torch.where(projected == 0, 1, added.float() / projected.detach().float())
        (slope,) = torch.autograd.grad(projected, inputs, (directions.to(gain) * gain).to(z))
    return (slope.float() * z.float()).sum(-1).permute(2, 0, 1)
