"""Attention that reads the cache where it lies, through PyTorch's variable-length kernel.

A sequence's earlier tokens lie in a few stretches of neighbouring slots. One call of the kernel
takes every pair of a sequence and one of its stretches, and a second takes each sequence's new
tokens among themselves. Their results are joined by their softmax denominators.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.engine.hardware import Budget, upload
from interp.model.engine.pool import Segment

# A pass may hold this many partial results for each token of its budget.
_PARTS_PER_TOKEN = 16
#: The kernel lays stretches along the second axis of its grid, which CUDA ends here.
MOST_STRETCHES = 65_535
_Array = TypeVar("_Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class _PassIndices(Generic[_Array]):
    """The indices of one pass. A part is one query against one stretch."""

    #: Where each sequence's queries begin, and then their number.
    query_bounds: Int[_Array, " sequence_bound"]
    #: The same for each stretch's parts.
    bounds: Int[_Array, " stretch_bound"]
    #: Each stretch's first slot. The kernel wants one more, and goes by `sizes` instead.
    firsts: Int[_Array, " stretch_bound"]
    sizes: Int[_Array, " stretch"]
    #: The query of each part.
    queries: Int[_Array, " part"]
    #: Each query's results: its own, and then its parts, which are numbered after all the own.
    #: The places left over hold -1.
    results: Int[_Array, "pos most"]
    most_queries: int
    most_keys: int


class Stretches(_PassIndices[Tensor]):
    """The indices on the device."""


class Shape(NamedTuple):
    """Upper bounds: on a pass, on each sequence's queries and stretches, and on a stretch."""

    tokens: int
    sequences: int
    queries: int
    stretches: int
    keys: int


class Indices(_PassIndices[np.ndarray]):
    """The indices while they are on the host."""

    def on(self, device: torch.device) -> Stretches:
        return self.within(upload(self.flat(), device))

    def flat(self) -> Int[np.ndarray, " index"]:
        """All in one array, to be copied at once."""
        return np.concatenate([array.ravel() for array in self._arrays()], dtype=np.int32)

    def within(self, flat: Int[Tensor, " index"]) -> Stretches:
        sizes = [array.size for array in self._arrays()]
        query_bounds, bounds, firsts, lengths, queries, results = flat.split(sizes)
        results, longest = results.view(self.results.shape), (self.most_queries, self.most_keys)
        return Stretches(query_bounds, bounds, firsts, lengths, queries, results, *longest)

    def padded(self, shape: Shape) -> "Indices":
        """The sequences and stretches that are added are empty, so the kernel skips them."""
        count, most = self.results.shape
        results = np.full((shape.tokens, shape.stretches + 1), -1)
        results[:count, :most] = self.results + (shape.tokens - count) * (self.results >= count)
        results[count:, 0] = 0
        stretches = shape.sequences * shape.stretches
        return Indices(
            np.pad(self.query_bounds, (0, shape.sequences + 1 - len(self.query_bounds)), "edge"),
            np.pad(self.bounds, (0, stretches + 1 - len(self.bounds)), "edge"),
            np.pad(self.firsts, (0, stretches + 1 - len(self.firsts))),
            np.pad(self.sizes, (0, stretches - len(self.sizes))),
            np.pad(self.queries, (0, shape.tokens * shape.stretches - len(self.queries))),
            results,
            shape.queries,
            shape.keys,
        )

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.query_bounds, self.bounds, self.firsts, self.sizes, self.queries, self.results


def find_stretches(segments: Sequence[Segment], budget: Budget) -> Indices | None:
    """None if the kernel cannot serve these segments, or their slots are too scattered."""
    # It takes each sequence's last positions, and not a choice of earlier ones.
    if any(len(segment.again) for segment in segments):
        return None
    counts = np.array([len(segment) for segment in segments])
    earlier = np.array([segment.start for segment in segments])
    slots = np.concatenate([segment.slots[: segment.start] for segment in segments])
    ends = earlier.cumsum()
    opens = np.ones(len(slots), bool)
    opens[1:] = np.diff(slots) != 1
    opens[(ends - earlier)[earlier > 0]] = True
    starts = np.flatnonzero(opens)
    owner = np.searchsorted(ends, starts, side="right")
    nth = np.arange(len(owner)) - np.searchsorted(owner, owner)
    query_bounds, most = np.r_[0, counts.cumsum()], nth.max(initial=-1) + 2
    if query_bounds[-1] * most > _PARTS_PER_TOKEN * budget.tokens or len(starts) > MOST_STRETCHES:
        return None

    bounds, sizes = np.r_[0, counts[owner].cumsum()], np.diff(np.r_[starts, len(slots)])
    parts = np.arange(bounds[-1])
    queries = parts + np.repeat(query_bounds[owner] - bounds[:-1], counts[owner])
    results = np.full((query_bounds[-1], most), -1)
    results[:, 0] = np.arange(query_bounds[-1])
    results[queries, 1 + np.repeat(nth, counts[owner])] = query_bounds[-1] + parts
    longest = int(counts.max()), int(sizes.max(initial=0))
    return Indices(query_bounds, bounds, np.r_[slots[starts], 0], sizes, queries, results, *longest)


def why_no_kernel() -> str | None:
    """What this version of torch lacks for attention in place, if anything."""
    from torch.nn.attention.varlen import varlen_attn

    if "seqused_k" in inspect.signature(varlen_attn).parameters:
        return None
    return f"the kernel of torch {torch.__version__} cannot read a part of the cache"


def attend_in_place(
    stretches: Stretches,
    query: Float[Tensor, "pos head d_head"],
    new: Float[Tensor, "2 kv_head pos d_head"],
    cache: Float[Tensor, "2 kv_head slot d_head"],
    scale: float | None,
    sinks: Float[Tensor, " head"] | None = None,
) -> Float[Tensor, "pos head d_head"]:
    """A head's sink is one more score in its softmax, and has no value."""
    from torch.nn.attention.varlen import AuxRequest, varlen_attn

    group = query.shape[1] // new.shape[1]
    query_bounds, longest = stretches.query_bounds, stretches.most_queries
    keys, values = new.transpose(1, 2).repeat_interleave(group, dim=2)
    with_totals = AuxRequest(lse=True)
    causal = query.contiguous(), keys, values, query_bounds, query_bounds, longest, longest
    mixed, totals = varlen_attn(*causal, return_aux=with_totals, scale=scale, window_size=(-1, 0))
    if not stretches.most_keys:
        kept = 1 if sinks is None else (totals.T - sinks).sigmoid()[..., None]
        return (mixed * kept).to(query.dtype)

    # Heads that share keys become extra queries, so that the keys are read once for all of them.
    asked = query.index_select(0, stretches.queries)
    keys, values = cache.transpose(1, 2)
    parts, part_totals = varlen_attn(
        rearrange(asked, "part (kv g) d -> (part g) kv d", g=group).contiguous(),
        keys,
        values,
        stretches.bounds * group,
        stretches.firsts,
        longest * group,
        stretches.most_keys,
        return_aux=with_totals,
        scale=scale,
        seqused_k=stretches.sizes,
    )
    parts = rearrange(parts, "(part g) kv d -> part (kv g) d", g=group)
    part_totals = rearrange(part_totals, "kv (part g) -> part (kv g)", g=group)
    # Index -1 finds a last row with no weight.
    totals = torch.cat([totals.T, part_totals, torch.full_like(part_totals[:1], -torch.inf)])
    mixed = torch.cat([mixed, parts, torch.zeros_like(parts[:1])])
    by_result = totals[stretches.results]
    weights = by_result.softmax(1)
    if sinks is not None:
        weights = weights * (by_result.logsumexp(1, keepdim=True) - sinks).sigmoid()
    return (mixed[stretches.results] * weights[..., None]).sum(1).to(query.dtype)
