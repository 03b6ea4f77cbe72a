"""Running finished traces through a model: activations, log-probabilities and attention."""

import math
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy

from interp.errors import InterpError
from interp.model.engine.gradients import Attribution, attribute
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.readers import Copier, Keep, MassReader, Reader
from interp.model.engine.readout import Readout, read_logits
from interp.model.engine.splitting import LogitSplit, sites_to_read, split_logit
from interp.model.engine.tapping import refusing_gradients
from interp.model.engine.targets import Targets, contrasts_by_trace, find_targets
from interp.model.hooks import Hook, trace_taps
from interp.model.places import Place
from interp.model.taps import Tapped
from interp.model.trace import Trace


class Inspection:
    """Some traces, each with its hooks. Every method takes one place per trace."""

    def __init__(
        self,
        engine: HookedEngine,
        traces: Sequence[Trace],
        hooks: Sequence[Sequence[Hook]],
        grad: bool = False,
    ):
        self._engine, self._traces = engine, traces
        self._grad = grad and torch.is_grad_enabled()
        self._taps = trace_taps(hooks, traces)
        if torch.is_grad_enabled() and not grad:
            self._taps = [list(map(refusing_gradients, taps)) for taps in self._taps]

    def read(
        self, sites: Sequence[str], places: Sequence[Place], keep: Keep = None
    ) -> list[dict[str, Tensor]]:
        copiers = [Copier(sites, positions, keep) for positions in self._positions(places)]
        return [copier.result(n) for copier, n in zip(copiers, self._show(copiers), strict=True)]

    def attention(
        self, queries: Sequence[Place], keys: Sequence[Place]
    ) -> list[Float[Tensor, "layer head query key"]]:
        readers = [
            MassReader(self._engine.anatomy, len(trace.ids), query.groups(trace), key.groups(trace))
            for trace, query, key in zip(self._traces, queries, keys, strict=True)
        ]
        return [reader.result(n) for reader, n in zip(readers, self._show(readers), strict=True)]

    def attribute(
        self, targets: Sequence[Place], keys: Sequence[Place], contrast: Any
    ) -> list[Attribution]:
        each = zip(self._traces, self._taps, self._targets(targets, contrast), keys, strict=True)
        return [
            attribute(self._engine, trace.ids, taps, target, key.groups(trace))
            for trace, taps, target, key in each
        ]

    @torch.no_grad()
    def split_logit(self, places: Sequence[Place], contrast: Any) -> list[LogitSplit]:
        anatomy, targets = self._engine.anatomy, self._targets(places, contrast)
        before, after = (
            [Copier(sites, list(target.tokens)) for target in targets]
            for sites in sites_to_read(anatomy)
        )
        asked = [
            Tapped(trace.ids, [first.tap, *taps, last.tap])
            for trace, first, taps, last in zip(
                self._traces, before, self._taps, after, strict=True
            )
        ]
        each = zip(before, after, targets, self._run(asked), strict=True)
        return [
            split_logit(anatomy, first.result(sound) | last.result(sound), target)
            for first, last, target, (_, sound) in each
        ]

    def logits(self, places: Sequence[Place]) -> list[Float[Tensor, "pos d_vocab"]]:
        positions = self._positions(places)
        with torch.set_grad_enabled(self._grad):
            logits = self._engine.anatomy.logits(self._final_states(positions))
            return list(logits.split([len(asked) for asked in positions]))

    def score(self, places: Sequence[Place]) -> list[list[float]]:
        groups, states, tokens = self._scored(places)
        with torch.no_grad():
            readout = read_logits(self._engine.anatomy, states, torch.arange(len(tokens)), tokens)
        logprobs = iter(readout.logprob.tolist())
        return [
            [sum(islice(logprobs, len(group))) if group else math.nan for group in trace_groups]
            for trace_groups in groups
        ]

    def score_tensors(self, places: Sequence[Place]) -> list[Float[Tensor, " group"]]:
        groups, states, tokens = self._scored(places)
        logits = self._engine.anatomy.logits(states)
        logprobs = -cross_entropy(logits, tokens.to(logits.device), reduction="none")
        sizes = logprobs.new_tensor([len(group) for group in chain(*groups)], dtype=torch.long)
        sums = logprobs.new_zeros(len(sizes)).index_add(0, torch.repeat_interleave(sizes), logprobs)
        return list(sums.masked_fill(sizes == 0, torch.nan).split(list(map(len, groups))))

    def _scored(
        self, places: Sequence[Place]
    ) -> tuple[list[list[list[int]]], Float[Tensor, "pos d_model"], Int[Tensor, " pos"]]:
        """Each trace's groups of positions, and in one list their states and next tokens."""
        pairs = list(zip(self._traces, places, strict=True))
        groups = [
            [group if self._engine.fits(trace.ids) else [] for group in place.predictors(trace)]
            for trace, place in pairs
        ]
        positions = [list(chain.from_iterable(trace_groups)) for trace_groups in groups]
        targets = [
            t.ids[p + 1] for t, asked in zip(self._traces, positions, strict=True) for p in asked
        ]
        return groups, self._final_states(positions), torch.tensor(targets, dtype=torch.long)

    def _targets(self, places: Sequence[Place], contrast: Any) -> list[Targets]:
        each = zip(self._traces, places, contrasts_by_trace(contrast, len(places)), strict=True)
        return [find_targets(self._engine, *asked) for asked in each]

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
        return self._engine.run(asked, self._grad)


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
