"""The fast path: the new tokens of many sequences in one unpadded row, over a shared cache."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import pad

from interp.errors import InterpError
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.attention import ATTENTION, NoRoomForCache, Pass, exceeds_window, reserve
from interp.model.engine.footprint import RECURRENT
from interp.model.engine.hardware import Budget, upload
from interp.model.engine.in_place import Stretches, find_stretches
from interp.model.engine.pool import Pool, Segment, Slots
from interp.model.engine.recurrent import Recurrence
from interp.model.engine.replay import Outcome, Replays, offers_graphs
from interp.model.engine.sites import Sites
from interp.model.engine.skipping import by_first_block, skipped
from interp.model.engine.tiles import take_pass
from interp.model.taps import Tap, Tapped

_VARIANTS = itertools.count(1)


def why_not_packed(config: Any) -> str | None:
    """What about an architecture rules the fast path out, if anything."""
    kinds = set(getattr(config, "layer_types", None) or ())
    if other := kinds - {"full_attention", "sliding_attention", "moe", "mlp", *RECURRENT}:
        return f"it has {min(other)} layers"
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        return "its rotary frequencies depend on the sequence's length"
    if "local" in getattr(config, "attention_layers", ()):
        return "it has local attention layers"
    return None


@dataclass
class Entry:
    """A sequence to have in the cache. `slots` are those of a start of `ids`, as of `epoch`."""

    ids: Sequence[int]
    taps: Sequence[Tap] = ()
    #: The length of the key axis that taps are shown, where that is more than `ids` has.
    width: int = 0
    variant: int = field(default_factory=lambda: next(_VARIANTS))
    slots: Slots = field(default_factory=lambda: np.empty(0, np.int64))
    epoch: int = -1
    #: The first position that the last `compute` gave a new slot.
    first_new: int = 0
    #: How many tokens are likely to follow.
    room: int = 0

    @property
    def first_hooked(self) -> int:
        """From this position on, the sequence shares nothing."""
        firsts = [tap.positions[0] for tap in self.taps if tap.writes and tap.positions]
        return min(firsts, default=len(self.ids))

    def with_taps(self, placed: Segment) -> Segment:
        if not self.taps:
            return placed
        read = {p for tap in self.taps if not tap.writes for p in tap.positions if p < placed.start}
        width = max(self.width, len(self.ids))
        return replace(placed, again=np.array(sorted(read), np.int64), taps=self.taps, width=width)


class PackedModel:
    """Computes each distinct prefix once, and keeps its keys, values and final state."""

    def __init__(self, anatomy: Anatomy, sites: Sites, budget: Budget, usage: Counter[str]):
        self.anatomy, self.sites, self.budget, self.usage = anatomy, sites, budget, usage
        self.pool, self.recurrence = Pool(0), Recurrence(anatomy, budget)
        #: The tokens times blocks that variants must save by skipping, to get a pass of their own.
        self.skip_cost = math.inf
        self.reset(in_place=False)
        anatomy.model.config._attn_implementation = ATTENTION

    def reset(self, in_place: bool) -> None:
        """Start with an empty cache of the budget's size, to be read in place or through tiles."""
        self.in_place = in_place
        self._allocate(self.budget.pool_tokens)

    def _allocate(self, capacity: int) -> None:
        self.pool = Pool(capacity, self.pool.epoch + 1)
        #: Each pass's slots (-1 where none is new) and overflows, until `fetch` brings them here.
        self._unchecked: list[tuple[Slots, Bool[Tensor, " pos"]]] = []
        #: Keys and values by layer, and inputs by recurrent mixer.
        self.cache: dict[Any, Float[Tensor, "kind kv_head slot d_head"]] = {}
        self._final: Float[Tensor, "slot d_model"] | None = None
        graphs = self.in_place and offers_graphs(self.anatomy.device)
        self._replays = Replays(self.anatomy.device, capacity + 1) if graphs else None
        self._shared = Entry([])
        #: Sequences that later work will branch from. They are the last to be evicted.
        self.favoured: list[Slots] = []

    def _grow(self, capacity: int) -> None:
        """Make room for a sequence that is longer than the cache, and keep what is computed."""
        self.sound(self._shared)
        pool, cache, final, extra = (
            self.pool,
            self.cache,
            self._final,
            capacity - self.pool.capacity,
        )
        self._allocate(capacity)
        # If the device has no room for the copies, the cache starts empty.
        with suppress(torch.OutOfMemoryError):
            cache = {key: pad(cache.pop(key), (0, 0, 0, extra)) for key in list(cache)}
            if final is not None:
                self._final = pad(final, (0, 0, 0, extra))
                self._final[capacity] = torch.nan
            self.pool, self.cache = pool.grown(extra), cache

    def restart(self, shared: Sequence[int]) -> None:
        """Forget all but `shared`. What follows is then computed alike whatever came before."""
        self.favoured = []
        if list(shared) != list(self._shared.ids):
            self._shared = Entry([])
            self.pool.keep_only([])
            self.compute([entry := Entry(shared)])
            self._shared = entry
        self.pool.keep_only([self._shared.slots])
        self.recurrence.states.clear()

    def compute(
        self, entries: Sequence[Entry], finished: bool = False, paused: Sequence[Entry] = ()
    ) -> int:
        """Bring as many leading entries into the cache as fit, and say how many: one at least.

        If they are `finished`, no later token needs the keys that a skipped block leaves out.
        Those that are `paused` keep their slots for as long as there is room.
        """
        if entries and (needed := len(entries[0].ids) + len(self._shared.ids)) > self.pool.capacity:
            self._grow(needed * 5 // 4)
        has_swept, most_room = False, self.pool.unclaimed // (2 * max(1, len(entries)))
        segments: list[Segment] = []
        while len(segments) < min(len(entries), self.recurrence.rows):
            entry = entries[len(segments)]
            known = entry.slots if entry.epoch == self.pool.epoch else None
            room = min(entry.room, most_room)
            placed = self.pool.place(entry.ids, known, entry.variant, entry.first_hooked, room)
            if placed is not None:
                segments.append(entry.with_taps(placed))
            elif self._evict(segments, [*entries[len(segments) :], *paused], has_swept):
                has_swept = True
            else:
                break
        for entry, segment in zip(entries, segments, strict=False):
            entry.slots, entry.epoch = segment.slots, self.pool.epoch
            entry.first_new = segment.start
        try:
            if finished:
                self._run_skipping(entries, segments)
            else:
                self._run([segment for segment in segments if len(segment)])
        except NoRoomForCache:
            self._allocate(self.pool.capacity // 2)
            if self.pool.capacity < len(entries[0].ids):
                raise InterpError(
                    f"The device has no room for a cache of {len(entries[0].ids):,} tokens."
                ) from None
        except BaseException:
            # Slots were handed out but not filled.
            self._allocate(self.pool.capacity)
            raise
        else:
            return len(segments)
        # Inside `except`, the error's traceback would keep the old cache alive.
        return self.compute(entries, finished)

    def run(
        self, sequences: Sequence[Tapped]
    ) -> Iterator[tuple[Float[Tensor, "pos d_model"], int]]:
        """For each sequence, the final states at its outputs and how many positions are sound."""
        entries = [
            Entry(sequence.ids[: sequence.length], sequence.taps, len(sequence.ids))
            for sequence in sequences
        ]
        done = 0
        while done < len(entries):
            wave = entries[done : done + self.compute(entries[done:], finished=True)]
            outputs = [sequence.outputs for sequence in sequences[done : done + len(wave)]]
            states = self.final_states(wave, outputs).split([len(asked) for asked in outputs])
            yield from zip(states, [self.sound(entry) for entry in wave], strict=True)
            done += len(wave)
            self.pool.drop_variants()

    def fetch(self, tokens: Int[Tensor, " pos"]) -> list[int]:
        """Bring tokens to the host, and all overflows with them, so that it waits only once."""
        pieces = [tokens, *(broken.to(tokens) for _, broken in self._unchecked)]
        bounds = np.cumsum([len(piece) for piece in pieces[:-1]], dtype=np.int64)
        fetched, *flags = np.split(torch.cat(pieces).cpu().numpy(), bounds)
        for (slots, _), broken in zip(self._unchecked, flags, strict=True):
            self.pool.broken[slots[slots >= 0]] = broken[slots >= 0]
        self._unchecked = []
        return fetched.tolist()

    def sound(self, entry: Entry | Segment) -> int:
        """How many positions precede the first whose keys or values were not finite."""
        if self._unchecked:
            self.fetch(torch.empty(0, dtype=torch.long, device=self.anatomy.device))
        broken = self.pool.broken[entry.slots]
        return int(broken.argmax()) if broken.any() else len(broken)

    def final_states(
        self, entries: Sequence[Entry], positions: Sequence[Sequence[int]]
    ) -> Float[Tensor, "pos d_model"]:
        """What the output head reads at each entry's positions, all in one list."""
        slots = []
        for entry, entry_positions in zip(entries, positions, strict=True):
            asked = np.array(entry_positions, np.int64)
            # The row past the pool's last slot holds NaN.
            slots.append(
                np.where(asked < self.sound(entry), entry.slots[asked], self.pool.capacity)
            )
        return self.states_at(np.concatenate(slots))

    def states_at(self, slots: Slots) -> Float[Tensor, "pos d_model"]:
        """The final states in these slots, whether or not an overflow came before them."""
        assert self._final is not None
        return self._final[upload(slots, self._final.device)]

    def _evict(self, placed: Sequence[Segment], later: Sequence[Entry], has_swept: bool) -> bool:
        """Free what nobody holds, then the favoured sequences, then the last of the `later` ones.

        Each call takes one of these steps. It returns False if nothing is left to free.
        """
        held = [entry for entry in later if entry.epoch == self.pool.epoch]
        if has_swept and self.favoured:
            self.favoured = []
        elif has_swept and held:
            held.pop()
        elif has_swept:
            return False
        holders: list[Entry | Segment] = [self._shared, *placed, *held]
        self.pool.keep_only([*self.favoured, *(holder.slots for holder in holders)])
        for entry in held:
            entry.epoch = self.pool.epoch
        return True

    def _run_skipping(self, entries: Sequence[Entry], segments: Sequence[Segment]) -> None:
        pairs = [pair for pair in zip(entries, segments, strict=False) if len(pair[1])]
        texts = [
            (segment.start, *entry.ids) if segment.positions[0] >= entry.first_hooked else None
            for entry, segment in pairs
        ]
        groups = by_first_block([segment for _, segment in pairs], texts, self.skip_cost)
        _, whole = next(groups)
        self._run(whole)
        # An overflow in a skipped block would go unnoticed.
        is_sound = all(self.sound(segment) == len(segment.slots) for segment in whole)
        for first, group in groups:
            with skipped(self.anatomy.outline.blocks[: first if is_sound else 0]):
                self._run(group)

    def _run(self, segments: list[Segment]) -> None:
        while segments:
            taken, rest = take_pass(segments, self.budget)
            try:
                self._forward(taken)
                segments = rest
            except torch.OutOfMemoryError:
                if not self.budget.halve():
                    raise

    def _forward(self, segments: Sequence[Segment]) -> None:
        spare = self.pool.capacity + 1
        positions = np.concatenate([segment.positions for segment in segments])
        slots = np.concatenate([segment.slots[segment.positions] for segment in segments])
        starts = [segment.start for segment in segments]
        new = positions >= np.repeat(starts, list(map(len, segments)))
        # What is only computed again goes to a spare slot: reading never changes the cache.
        columns = np.stack([np.where(new, slots, spare), self.pool.token[slots], positions])
        indices = find_stretches(segments, self.budget) if self.in_place else None
        forward, device, outcome = partial(self._pass, segments), self.anatomy.device, None
        if indices and self._replays and self._needs_no_tiles(segments):
            outcome = self._replays.run(forward, columns, indices)
        _, broken = outcome or forward(
            upload(columns, device), indices.on(device) if indices else None
        )
        self._unchecked.append((np.where(new, slots, -1), broken))
        fresh = int(new.sum())
        self.usage.update(forwards=1, computed_tokens=fresh, hooked_tokens=len(new) - fresh)

    def _needs_no_tiles(self, segments: Sequence[Segment]) -> bool:
        """Whether the host has no part in the pass: no tap, state, soft cap or window applies."""
        anatomy, longest = self.anatomy, max(len(segment.slots) for segment in segments)
        return not (
            any(segment.taps for segment in segments)
            or self.recurrence.mixers
            or getattr(anatomy.config, "attn_logit_softcapping", None)
            or any(exceeds_window(anatomy, layer, longest) for layer in anatomy.attention_layers)
        )

    def _pass(
        self,
        segments: Sequence[Segment],
        columns: Int[Tensor, "3 pos"],
        stretches: Stretches | None,
    ) -> Outcome:
        index, ids, position_ids = columns
        size = self.pool.capacity + 2
        layout = Pass(self.anatomy, self.budget, self.cache, size, segments, index, stretches)
        with (
            self.sites.attached(layout.hits, layout.visit),
            self.recurrence.attached(segments, layout.store_inputs),
        ):
            final = self.anatomy.model.base_model(
                input_ids=ids[None],
                position_ids=position_ids[None],
                use_cache=False,
                packed_pass=layout,
            ).last_hidden_state[0]
        layout.check_visits()
        if self._final is None:
            self._final = reserve(final, size, final.shape[-1])
            self._final[self.pool.capacity] = torch.nan
        self._final[index.to(final.device)] = final
        return final, layout.broken()
