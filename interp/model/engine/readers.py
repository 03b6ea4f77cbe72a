"""Taps that only look: they copy activations, or reduce attention to mass as it goes by."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from interp.model.engine.anatomy import Anatomy
from interp.model.taps import Tap, on_keys

Keep = Callable[[Tensor], Tensor] | None


class Reader(ABC):
    """Sees each of `positions` once at each site, even if a pass has to be repeated."""

    def __init__(self, sites: Sequence[str], positions: Sequence[int]):
        self.sites, self.positions = sites, sorted(set(positions))
        self._seen: dict[str, int] = defaultdict(int)

    @property
    def tap(self) -> Tap:
        return Tap(self.sites, self.positions, self._see)

    def _see(self, site: str, activation: Tensor, rows: slice) -> None:
        if (first := self._seen[site]) < rows.stop:
            unseen = activation.narrow(int(on_keys(site)), first - rows.start, rows.stop - first)
            self.take(site, unseen, slice(first, rows.stop))
            self._seen[site] = rows.stop

    @abstractmethod
    def take(self, site: str, activation: Tensor, rows: slice) -> None:
        """Keep what is needed of the activation at `positions[rows]`."""


class Copier(Reader):
    """The activations at `positions`, in the order given, or what `keep` makes of each piece."""

    def __init__(self, sites: Sequence[str], positions: Sequence[int], keep: Keep = None):
        # With nothing to read, the first position still gives the empty result its shape.
        super().__init__(sites, positions or [0])
        self._asked, self._keep = list(positions), keep
        self._pieces: dict[str, list[Tensor]] = defaultdict(list)

    def take(self, site: str, activation: Tensor, rows: slice) -> None:
        self._pieces[site].append(self._keep(activation) if self._keep else activation)

    def result(self, sound: int) -> dict[str, Tensor]:
        """Positions from `sound` on follow an overflow, and are NaN."""
        by_site, order = {}, None
        unsound = int(np.searchsorted(self.positions, sound))
        for site in self.sites:
            axis = int(on_keys(site))
            whole = torch.cat(self._pieces.pop(site), axis)
            if unsound < len(self.positions):
                whole.movedim(axis, 0)[unsound:] = torch.nan
            if self._asked != self.positions:
                if order is None:
                    order = torch.from_numpy(np.searchsorted(self.positions, self._asked))
                whole = whole.index_select(axis, order := order.to(whole.device))
            by_site[site] = whole
        return by_site


class MassReader(Reader):
    """Attention summed over each group of keys, and averaged over each group of queries."""

    def __init__(
        self,
        anatomy: Anatomy,
        length: int,
        queries: Sequence[Sequence[int]],
        keys: Sequence[Sequence[int]],
    ):
        sites = [f"blocks.{layer}.attn.hook_pattern" for layer in anatomy.attention_layers]
        super().__init__(sites, [position for group in queries for position in group])
        means = np.zeros((len(queries), len(self.positions)), np.float32)
        for row, group in zip(means, queries, strict=True):
            row[np.searchsorted(self.positions, group)] = 1 / max(1, len(set(group)))
        members = np.zeros((length, len(keys)), np.float32)
        for column, group in enumerate(keys):
            members[list(group), column] = 1
        self._queries = queries
        self._means = torch.from_numpy(means).to(anatomy.device)
        self._members = torch.from_numpy(members).to(anatomy.device)
        self._mass = self._means.new_zeros(len(sites), anatomy.heads, len(queries), len(keys))

    def take(self, site: str, activation: Tensor, rows: slice) -> None:
        pattern, means = activation.to(self._means), self._means[:, rows]
        # Whichever side has fewer groups is reduced first.
        if len(means) < min(self._members.shape[1], pattern.shape[1]):
            mass = (means @ pattern) @ self._members
        else:
            mass = einsum(means, pattern @ self._members, "q pos, head pos k -> head q k")
        self._mass[self.sites.index(site)] += mass

    def result(self, sound: int) -> Float[Tensor, "layer head query key"]:
        """A group of queries that is empty, or that follows an overflow, has NaN."""
        unknown = [i for i, group in enumerate(self._queries) if max(group, default=sound) >= sound]
        if unknown:
            self._mass[:, :, unknown] = torch.nan
        return self._mass
