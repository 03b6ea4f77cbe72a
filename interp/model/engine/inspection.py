"""Running finished traces through a model: activations, log-probabilities and attention."""

import math
from collections.abc import Sequence
from itertools import chain, islice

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
                for h in trace_hooks
            ]
            for index, (trace, trace_hooks) in enumerate(zip(traces, hooks, strict=True))
        ]
        check_fired(hooks, [[tap.positions for tap in taps] for taps in self._taps])

    def read(self, sites: Sequence[str], places: Sequence[Place]) -> list[dict[str, Tensor]]:
        copiers = [Copier(sites, positions) for positions in self._positions(places)]
        return [copier.result(n) for copier, n in zip(copiers, self._show(copiers), strict=True)]

    def attention(
        self, queries: Sequence[Place], keys: Sequence[Place]
    ) -> list[Float[Tensor, "layer head query key"]]:
        readers = [
            MassReader(self._engine.anatomy, len(trace.ids), query.groups(trace), key.groups(trace))
            for trace, query, key in zip(self._traces, queries, keys, strict=True)
        ]
        return [reader.result(n) for reader, n in zip(readers, self._show(readers), strict=True)]

    @torch.no_grad()
    def logits(self, places: Sequence[Place]) -> list[Float[Tensor, "pos d_vocab"]]:
        positions = self._positions(places)
        logits = self._engine.anatomy.logits(self._final_states(positions))
        return list(logits.split([len(asked) for asked in positions]))

    @torch.no_grad()
    def score(self, places: Sequence[Place]) -> list[list[float]]:
        pairs = list(zip(self._traces, places, strict=True))
        groups = [
            [group if self._engine.fits(trace.ids) else [] for group in place.predictors(trace)]
            for trace, place in pairs
        ]
        positions = [list(chain.from_iterable(trace_groups)) for trace_groups in groups]
        targets = [
            t.ids[p + 1] for t, asked in zip(self._traces, positions, strict=True) for p in asked
        ]
        readout = read_logits(
            self._engine.anatomy,
            self._final_states(positions),
            torch.arange(len(targets)),
            torch.tensor(targets, dtype=torch.long),
        )
        logprobs = iter(readout.logprob.tolist())
        return [
            [sum(islice(logprobs, len(group))) if group else math.nan for group in trace_groups]
            for trace_groups in groups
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
        asked = [Tapped(trace.ids, taps, outputs) for trace, taps, outputs in triples if outputs]
        anatomy = self._engine.anatomy
        nothing = torch.empty(0, anatomy.d_model, dtype=anatomy.dtype)
        return torch.cat([states for states, _ in self._run(asked)] or [nothing])

    def _run(self, asked: Sequence[Tapped]) -> list[tuple[Tensor, int]]:
        longest = max((sequence.length for sequence in asked), default=0)
        context = self._engine.checkpoint.context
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
    if rows is None:
        rows = torch.arange(count if len(targets) else 0)
    positions = torch.as_tensor(rows, dtype=torch.long).cpu()
    if len(positions) != len(targets) or not ((positions >= 0) & (positions < count)).all():
        raise InterpError(
            f"There are {len(targets)} tokens to score at {count} positions. Give one token for "
            "each position, or in `rows` the position of each token."
        )
    anatomy, copies = engine.anatomy, math.prod(layers)
    if not ((targets >= 0) & (targets < anatomy.vocabulary)).all():
        raise InterpError(f"Token ids run from 0 to {anatomy.vocabulary - 1}.")
    if not 0 <= top <= anatomy.vocabulary:
        raise InterpError(f"`top` runs from 0 to {anatomy.vocabulary}, the size of the vocabulary.")
    readout = read_logits(
        anatomy,
        anatomy.normalize(residuals.flatten(0, -2)),
        (positions + count * torch.arange(copies)[:, None]).flatten(),
        targets.repeat(copies),
        top,
    )
    return Readout(
        readout.logprob.view(*layers, len(positions)),
        readout.rank.view(*layers, len(positions)),
        readout.top.view(*layers, count, top),
    )
