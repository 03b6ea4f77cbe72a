"""A packed pass that keeps its graph. It only reads the cache, which has no gradient."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from interp.model.engine.attention import with_sinks
from interp.model.engine.packed import Entry, PackedModel
from interp.model.engine.pool import Segment
from interp.model.engine.tapping import Hit, check_visits, find_hits
from interp.model.engine.tiles import build_tile
from interp.model.taps import Tapped, key_sites

_ATTENTION = "interp_differentiable"

#: A sequence that is in the cache but for some ascending positions, which are to be computed.
Piece = tuple[Entry, Sequence[int]]


class DifferentiablePass:
    """Each query sees its own piece as this pass computes it, and all else from the cache."""

    def __init__(self, model: PackedModel, pieces: Sequence[Piece], keeps_patterns: bool = False):
        self._model, self._keeps_patterns = model, keeps_patterns
        self._ids = [entry.ids[position] for entry, positions in pieces for position in positions]
        device, segments, row = model.anatomy.device, [], 0
        #: By site: each hit, its piece's index, and the width of the key axis that it is shown.
        self._hits: dict[str, list[tuple[Hit, int, int]]] = defaultdict(list)
        for index, (entry, listed) in enumerate(pieces):
            positions = np.array(listed, np.int64)
            slots = np.resize(entry.slots, listed[-1] + 1)
            # Slots past the pool's last stand for the rows of this pass.
            slots[positions] = model.pool.capacity + row + np.arange(len(positions))
            segments.append(Segment(slots, len(slots), positions))
            # A tap may have positions in the gaps of a piece.
            for run in np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1):
                for site, hits in find_hits(entry.taps, run, row, device).items():
                    self._hits[site] += [(hit, index, entry.width) for hit in hits]
                row += len(run)
        self._segments, self.tile = segments, build_tile(segments)
        self._cached = torch.from_numpy(self.tile.keys[:-row]).to(device)
        self._masks: dict[tuple[int | None, torch.device], Float[Tensor, "query key"]] = {}
        self._visited: set[str] = set()
        #: Each layer's pattern after the taps, if they are kept. A column after the keys is a sink.
        self.patterns: list[Float[Tensor, "head query column"]] = []
        #: The rows whose keys or values overflowed.
        self.broken: Bool[Tensor, " query"] = torch.zeros(row, dtype=torch.bool, device=device)

    def run(self) -> Float[Tensor, "query d_model"]:
        """The final states."""
        tree, tokens = self._model.anatomy.model, self._cached.new_tensor([self._ids])
        positions = torch.from_numpy(self.tile.query_positions).to(tokens)[None]
        usual, tree.config._attn_implementation = tree.config._attn_implementation, _ATTENTION
        try:
            with (
                self._model.sites.attached(self._hits, self._visit),
                self._model.recurrence.attached(self._segments, self._cached_inputs, graph=True),
            ):
                output = tree.base_model(
                    input_ids=tokens, position_ids=positions, use_cache=False, differentiable=self
                )
        finally:
            tree.config._attn_implementation = usual
        check_visits(self._hits, self._visited)
        return output.last_hidden_state[0]

    def attend(
        self,
        layer: int,
        query: Float[Tensor, "1 head pos d_head"],
        pairs: Float[Tensor, "2 kv_head pos d_head"],
        scale: float,
        softcap: float | None,
        sinks: Float[Tensor, " head"] | None,
    ) -> Float[Tensor, "1 head pos d_head"]:
        # No mask keeps a NaN from the other sequences.
        self.broken |= ~pairs.isfinite().all(3).all(1).all(0).to(self.broken.device)
        earlier = self._model.cache[layer].index_select(2, self._cached.to(pairs.device))
        keys, values = torch.cat([earlier, pairs.nan_to_num(0, 0, 0)], 2).split(1)
        window, (before, after) = self._model.anatomy.window(layer), key_sites(layer)
        if (window, query.device) not in self._masks:
            self._masks[window, query.device] = self.tile.mask(query, window)
        mask = self._masks[window, query.device]
        shown = self._keeps_patterns or before in self._hits or after in self._hits
        if not (shown or softcap) and sinks is None:
            return scaled_dot_product_attention(
                query, keys, values, mask, scale=scale, enable_gqa=True
            )
        queries = rearrange(query, "1 (kv g) pos d -> 1 kv (g pos) d", kv=pairs.shape[1])
        scores = ((queries.float() * scale) @ keys.float().mT).view(*query.shape[1:3], -1)
        if softcap:
            scores = torch.tanh(scores / softcap) * softcap
        scores = self._tap_keys(before, scores.masked_fill(mask.isinf(), -torch.inf), window)
        pattern = self._tap_keys(after, with_sinks(scores, sinks).softmax(-1), window)
        if self._keeps_patterns:
            # The weights are frozen, so the graph may start here.
            self.patterns.append(pattern.requires_grad_())
        weights = pattern[..., : keys.shape[2]].reshape(*queries.shape[:3], -1)
        return (weights @ values.float()).to(values).view(*query.shape[:3], -1)

    def _cached_inputs(
        self, mixer: nn.Module, inputs: Float[Tensor, "pos d_model"]
    ) -> Float[Tensor, "slot d_model"]:
        self.broken |= ~inputs.isfinite().all(1).to(self.broken.device)
        return self._model.cache[mixer][0, 0]

    def _visit(self, site: str, activation: Float[Tensor, "pos ..."]) -> None:
        self._visited.add(site)
        for hit, _, _ in self._hits[site]:
            hit.apply(site, activation)

    def _tap_keys(
        self, site: str, activation: Float[Tensor, "head query key"], window: int | None
    ) -> Float[Tensor, "head query key"]:
        self._visited.add(site)
        changed = activation.clone() if site in self._hits else activation
        for hit, piece, width in self._hits.get(site, ()):
            columns = torch.from_numpy(self.tile.columns[piece]).to(changed.device)
            hit.apply_to_keys(site, changed, columns, range(len(columns)), width, window)
        return changed


def _attend(
    module: Any,
    query: Float[Tensor, "1 head pos d_head"],
    key: Float[Tensor, "1 kv_head pos d_head"],
    value: Float[Tensor, "1 kv_head pos d_head"],
    attention_mask: None,
    *,
    differentiable: DifferentiablePass,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Float[Tensor, " head"] | None = None,
    **other: Any,
) -> tuple[Float[Tensor, "1 pos head d_head"], None]:
    scale, pairs = scaling or query.shape[-1] ** -0.5, torch.cat([key, value])
    mixed = differentiable.attend(module.layer_idx, query, pairs, scale, softcap, s_aux)
    return mixed.transpose(1, 2), None


AttentionInterface.register(_ATTENTION, _attend)


def run_with_gradients(
    model: PackedModel, sequences: Sequence[Tapped]
) -> Iterator[tuple[Float[Tensor, "pos d_model"], int]]:
    """As `PackedModel.run`, with a graph from each sequence's first hooked position on."""
    entries = [Entry(each.ids[: each.length], each.taps, len(each.ids)) for each in sequences]
    hooked = [range(min(e.first_hooked, len(e.ids)), len(e.ids)) for e in entries]
    # With one token at least, the cache exists.
    prefixes = [Entry(e.ids[: h.start or 1]) for e, h in zip(entries, hooked, strict=True)]
    done = 0
    while done < len(entries):
        with torch.no_grad():
            count = model.compute(prefixes[done : done + _fitting(model, hooked[done:])])
        wave = range(done, done := done + count)
        pieces = [(replace(entries[n], slots=prefixes[n].slots), hooked[n]) for n in wave]
        states = model.states_at(np.empty(0, np.int64))
        broken = np.empty(0, bool)
        if pieces := [piece for piece in pieces if piece[1]]:
            forward = DifferentiablePass(model, pieces)
            states, broken = forward.run(), forward.broken.cpu().numpy()
            model.usage.update(forwards=1, hooked_tokens=len(states))
        row = 0
        for n, computed in zip(wave, states.split([len(hooked[n]) for n in wave]), strict=True):
            outputs, start = np.array(sequences[n].outputs, np.int64), hooked[n].start
            overflows = start + np.flatnonzero(broken[row : (row := row + len(computed))])
            sound = model.sound(prefixes[n])
            sound = sound if sound < start else int(overflows.min(initial=hooked[n].stop))
            early = outputs < start
            both = torch.cat([model.states_at(prefixes[n].slots[outputs[early]]), computed])
            asked = both[np.where(early, early.cumsum() - 1, early.sum() + outputs - start)]
            unsound = torch.from_numpy(outputs >= sound).to(asked.device)
            yield asked.masked_fill(unsound[:, None], torch.nan), sound


def _fitting(model: PackedModel, hooked: Sequence[range]) -> int:
    """How many sequences share a pass. One is never cut, as its gradient would end at the cut."""
    queries = np.cumsum([len(positions) for positions in hooked])
    keys = np.cumsum([positions.stop for positions in hooked])
    fits = (queries <= model.budget.tokens) & (queries * keys <= model.budget.area // 4)
    return max(1, int(fits.sum()))
