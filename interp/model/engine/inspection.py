"""Running finished traces through a model: activations, log-probabilities and attention."""

import math
from collections.abc import Sequence
from itertools import islice

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.errors import InterpError
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.readers import Copier, MassReader, Reader
from interp.model.engine.readout import Readout, read_logits
from interp.model.hooks import Hook, check_fired, make_tap
from interp.model.places import Place
from interp.model.taps import Tapped
from interp.model.trace import Trace


class Inspection:
    """Some traces, each with its hooks. Every method takes one place per trace."""

    def __init__(
        self, engine: HookedEngine, traces: Sequence[Trace], hooks: Sequence[Sequence[Hook]]
    ):
        self._engine, self._traces = engine, traces
        self._taps = [
            [
                make_tap(h, sorted(set(trace.positions(h.where))), trace.ids, index, trace.problem)
                for h in own
            ]
            for index, (trace, own) in enumerate(zip(traces, hooks, strict=True))
        ]
        check_fired(hooks, [[tap.positions for tap in own] for own in self._taps])

    def read(self, sites: Sequence[str], places: Sequence[Place]) -> list[dict[str, Tensor]]:
        copiers = [Copier(sites, positions) for positions in self._positions(places)]
        return [own.result(n) for own, n in zip(copiers, self._show(copiers), strict=True)]

    def attention(
        self, queries: Sequence[Place], keys: Sequence[Place]
    ) -> list[Float[Tensor, "layer head query key"]]:
        readers = [
            MassReader(self._engine.anatomy, len(trace.ids), own.groups(trace), to.groups(trace))
            for trace, own, to in zip(self._traces, queries, keys, strict=True)
        ]
        return [own.result(n) for own, n in zip(readers, self._show(readers), strict=True)]

    @torch.no_grad()
    def logits(self, places: Sequence[Place]) -> list[Float[Tensor, "pos d_vocab"]]:
        positions = self._positions(places)
        logits = self._engine.anatomy.logits(self._final_states(positions))
        return list(logits.split([len(own) for own in positions]))

    @torch.no_grad()
    def score(self, places: Sequence[Place]) -> list[list[float]]:
        pairs = list(zip(self._traces, places, strict=True))
        groups = [
            [group if self._engine.fits(trace.ids) else [] for group in place.predictors(trace)]
            for trace, place in pairs
        ]
        positions = [[position for group in own for position in group] for own in groups]
        targets = [
            t.ids[p + 1] for t, own in zip(self._traces, positions, strict=True) for p in own
        ]
        found = read_logits(
            self._engine.anatomy,
            self._final_states(positions),
            torch.arange(len(targets)),
            torch.tensor(targets, dtype=torch.long),
        )
        logprobs = iter(found.logprob.tolist())
        return [
            [sum(islice(logprobs, len(group))) if group else math.nan for group in own]
            for own in groups
        ]

    def _positions(self, places: Sequence[Place]) -> list[list[int]]:
        return [trace.positions(place) for trace, place in zip(self._traces, places, strict=True)]

    def _show(self, readers: Sequence[Reader]) -> list[int]:
        """Show each trace to its reader, which looks after the hooks have acted."""
        triples = zip(self._traces, self._taps, readers, strict=True)
        asked = [Tapped(trace.ids, [*taps, reader.tap]) for trace, taps, reader in triples]
        return [sound for _, sound in self._run(asked)]

    def _final_states(self, positions: Sequence[Sequence[int]]) -> Float[Tensor, "pos d_model"]:
        triples = zip(self._traces, self._taps, positions, strict=True)
        asked = [Tapped(trace.ids, taps, own) for trace, taps, own in triples if own]
        anatomy = self._engine.anatomy
        nothing = torch.empty(0, anatomy.d_model, dtype=anatomy.dtype)
        return torch.cat([states for states, _ in self._run(asked)] or [nothing])

    def _run(self, asked: Sequence[Tapped]) -> list[tuple[Tensor, int]]:
        longest, context = (
            max((own.length for own in asked), default=0),
            self._engine.checkpoint.context,
        )
        if context is not None and longest > context:
            raise InterpError(
                f"Position {longest - 1} lies past the model's context of {context} tokens."
            )
        return self._engine.run(asked)


@torch.no_grad()
def read_out(
    engine: HookedEngine,
    residuals: Float[Tensor, "*layer pos d_model"],
    tokens: Sequence[int] | Int[Tensor, " target"],
    rows: Sequence[int] | Int[Tensor, " target"] | None,
    top: int,
) -> Readout:
    *layers, count, _ = residuals.shape
    targets = torch.as_tensor(tokens, dtype=torch.long, device="cpu")
    own = torch.arange(count) if rows is None else torch.as_tensor(rows, dtype=torch.long).cpu()
    if rows is None and not len(targets):
        own = targets
    if len(own) != len(targets) or not ((own >= 0) & (own < count)).all():
        raise InterpError(
            f"There are {len(targets)} tokens to score at {count} positions. Give one token for "
            "each position, or in `rows` the position of each token."
        )
    anatomy, copies = engine.anatomy, math.prod(layers)
    if not ((targets >= 0) & (targets < anatomy.vocabulary)).all():
        raise InterpError(f"Token ids run from 0 to {anatomy.vocabulary - 1}.")
    if not 0 <= top <= anatomy.vocabulary:
        raise InterpError(f"`top` runs from 0 to {anatomy.vocabulary}, the size of the vocabulary.")
    found = read_logits(
        anatomy,
        anatomy.normalize(residuals.flatten(0, -2)),
        (own + count * torch.arange(copies)[:, None]).flatten(),
        targets.repeat(copies),
        top,
    )
    return Readout(
        found.logprob.view(*layers, len(own)),
        found.rank.view(*layers, len(own)),
        found.top.view(*layers, count, top),
    )
