"""What the output head says of some tokens, a tile of positions at a time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.hardware import upload
from interp.model.engine.heap import trim_heap

# This many logits stay in a CPU's cache while they are compared and counted.
_CPU_PIECE = 400_000


@dataclass(frozen=True)
class Readout:
    """What the model's output head says at each position, and of each asked-for token."""

    logprob: Float[Tensor, "*stack target"]
    rank: Int[Tensor, "*stack target"]
    top: Int[Tensor, "... pos k"]


def read_logits(
    anatomy: Anatomy,
    normalized: Float[Tensor, "pos d_model"],
    rows: Int[Tensor, " target"],
    tokens: Int[Tensor, " target"],
    top: int = 0,
) -> Readout:
    """Score `tokens[i]` at position `rows[i]`. Rank 0 is best, and NaN ranks last.

    The indices go to the device once and the results come back once, however many tiles there are.
    """
    size, order = anatomy.rows_per_readout, rows.argsort()
    in_order = np.stack([rows[order].numpy(), tokens[order].numpy()])
    bounds = np.searchsorted(in_order[0], np.arange(0, len(normalized) + size, size))
    indices, logprobs, ranks, tops = None, [], [], []
    for tile, (first, end) in enumerate(pairwise(bounds.tolist())):
        logits = anatomy.logits(normalized[tile * size : (tile + 1) * size])
        indices = upload(in_order, logits.device) if indices is None else indices
        row, token = indices[0, first:end] - tile * size, indices[1, first:end]
        logprobs.append(logits.log_softmax(-1)[row, token])
        ranks += _count_above(logits, row, logits[row, token])
        if top:
            tops.append(logits.topk(top).indices)
        if logits.is_cpu:
            trim_heap()
    logprob, rank = torch.empty(len(rows)), torch.empty(len(rows), dtype=torch.long)
    if len(rows):
        logprob[order], rank[order] = torch.cat(logprobs).cpu(), torch.cat(ranks).cpu().long()
    # No logit is above a NaN, which would make it the best.
    rank[logprob.isnan()] = anatomy.vocabulary
    return Readout(logprob, rank, torch.cat(tops).cpu() if tops else rank.new_empty(0, 0))


def _count_above(
    logits: Float[Tensor, "pos d_vocab"],
    rows: Int[Tensor, " target"],
    values: Float[Tensor, " target"],
) -> list[Float[Tensor, " _piece"]]:
    size = max(1, _CPU_PIECE // logits.shape[1]) if logits.is_cpu else len(logits)
    pieces = zip(rows.split(size), values[:, None].split(size), strict=True)
    # Floats are summed faster than booleans.
    return [logits.index_select(0, piece).gt_(value).sum(-1) for piece, value in pieces]
