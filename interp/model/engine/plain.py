"""The plain path, for architectures whose cache cannot branch: transformers' own `generate`.

A sequence with taps runs alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import GenerationConfig

from interp.model.context import rotary_switch, split_at_switch
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.decoding import Generation, choose
from interp.model.engine.hardware import Budget
from interp.model.engine.sites import Sites
from interp.model.engine.softmax import replaced_softmax
from interp.model.engine.tapping import Hit, check_visits, find_hits
from interp.model.taps import Tap, Tapped, key_sites, layer_of, on_keys


class PlainModel:
    def __init__(self, anatomy: Anatomy, budget: Budget, usage: Counter[str]):
        self.anatomy, self.budget, self.usage = anatomy, budget, usage

    def decode(self, rows: Sequence[Generation]) -> None:
        """Finish every row. A batch has one length, as padding would enter the state."""
        while rows := [row for row in rows if row.completion is None]:
            alike = defaultdict(list)
            for row in rows:
                alike[len(row.ids), row.limit, row if row.request.taps else None].append(row)
            batch = next(iter(alike.values()))[: max(1, self.budget.tokens // 64)]
            try:
                with self.tapped(partial(batch[0].taps, batch[0].ids), batch[0].ids):
                    self._generate(batch)
            except torch.OutOfMemoryError:
                if not self.budget.halve():
                    raise

    def run(
        self, sequences: Sequence[Tapped]
    ) -> Iterator[tuple[Float[Tensor, "pos d_model"], int]]:
        """For each sequence, the final states at its outputs and how many positions are sound."""
        anatomy = self.anatomy
        for sequence in sequences:
            read = [p for tap in sequence.taps if not tap.writes for p in tap.positions]
            wanted = sorted({*read, *sequence.outputs}) or [0]
            states = None
            # A reader keeps what it first sees of a position, so the shorter pass goes first.
            for positions in split_at_switch(anatomy.config, wanted):
                ids = sequence.ids[: positions[-1] + 1]
                with self.tapped(partial(list, sequence.taps), ids, len(sequence.ids)):
                    tokens = torch.tensor([ids], device=anatomy.device)
                    output = anatomy.model.base_model(input_ids=tokens, use_cache=False)
                self.usage.update(forwards=1, computed_tokens=len(ids))
                final = output.last_hidden_state[0]
                states = final if states is None else torch.cat([states, final[len(states) :]])
            assert states is not None
            yield states[list(sequence.outputs)], len(states)

    @contextmanager
    def tapped(
        self,
        taps: Callable[[], Sequence[Tap]],
        ids: Sequence[int],
        width: int = 0,
        patterns: list[Float[Tensor, "head query column"]] | None = None,
    ) -> Iterator[None]:
        """Apply taps to passes that compute the last positions of `ids`, as that grows.

        `patterns` gets every layer's pattern after the taps, to take gradients at.
        """
        anatomy, visited = self.anatomy, set()
        sites = dict.fromkeys(site for tap in taps() for site in tap.sites)

        def hits(site: str, count: int, device: torch.device) -> list[Hit]:
            visited.add(site)
            return find_hits(taps(), np.arange(len(ids) - count, len(ids)), 0, device)[site]

        def visit(site: str, activation: Float[Tensor, "pos ..."]) -> None:
            for hit in hits(site, len(activation), activation.device):
                hit.apply(site, activation)

        def softmax(
            layer: int, scores: Float[Tensor, "head query column"], count: int
        ) -> Float[Tensor, "head query column"]:
            # A sliding layer's cache holds only the last keys.
            keys, hidden = range(len(ids) - count, len(ids)), scores.isneginf()
            columns = torch.arange(count, device=scores.device)
            layout = columns, keys, max(width, len(ids)), anatomy.window(layer)
            before, after = key_sites(layer)
            for hit in hits(before, scores.shape[1], scores.device):
                hit.apply_to_keys(before, scores, *layout)
            # What the model's own mask hides stays hidden, be it by a window or by chunks.
            pattern = scores.masked_fill_(hidden, -torch.inf).softmax(-1)
            if later := hits(after, scores.shape[1], scores.device):
                pattern = pattern.clone() if pattern.requires_grad else pattern
                for hit in later:
                    hit.apply_to_keys(after, pattern, *layout)
                pattern.masked_fill_(hidden, 0)
            if patterns is not None:
                patterns.append(pattern.requires_grad_())
            return pattern

        layers = {layer_of(site) for site in sites if on_keys(site)}
        layers.update(() if patterns is None else anatomy.attention_layers)
        with Sites(anatomy).attached(sites, visit), replaced_softmax(anatomy, layers, softmax):
            yield
        check_visits(sites, visited)

    def _generate(self, rows: Sequence[Generation]) -> None:
        def pick(
            ids: Int[Tensor, "batch pos"], logits: Float[Tensor, "batch d_vocab"]
        ) -> Float[Tensor, "batch d_vocab"]:
            chosen = choose(logits, [row.draw() for row in rows])
            for row, token in zip(rows, chosen.tolist(), strict=True):
                if row.completion is None:
                    row.accept(token)
            self.usage.update(forwards=1, computed_tokens=len(rows))
            return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None].clamp(0), 0.0)

        def finished(
            ids: Int[Tensor, "batch pos"], *_: object, **__: object
        ) -> Bool[Tensor, " batch"]:
            return torch.tensor([row.completion is not None for row in rows], device=ids.device)

        ids = torch.tensor([row.ids for row in rows], device=self.anatomy.device)
        self.usage.update(computed_tokens=ids.numel())
        tree, limit, switch = self.anatomy.model, rows[0].limit, rotary_switch(self.anatomy.config)
        # The cache is of no use past the switch, so `decode` starts those rows again there.
        if switch and ids.shape[1] <= switch:
            limit = min(limit, switch + 1)
        # A checkpoint's own settings could add a repetition penalty or sampling.
        tree.generation_config = GenerationConfig(do_sample=False, pad_token_id=0)
        tree.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=limit - ids.shape[1],
            logits_processor=[pick],
            stopping_criteria=[finished],
        )
