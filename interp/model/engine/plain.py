"""The plain path, for architectures whose cache cannot branch: transformers' own `generate`.

A sequence with taps runs alone, through TransformerLens's bridge.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import GenerationConfig

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.decoding import Row, choose
from interp.model.engine.hardware import Budget
from interp.model.engine.tapping import check_visits, find_hits
from interp.model.taps import Tap, Tapped, layer_of, on_keys


class PlainModel:
    def __init__(self, anatomy: Anatomy, budget: Budget, usage: Counter[str]):
        self.anatomy, self.budget, self.usage = anatomy, budget, usage

    def decode(self, rows: Sequence[Row]) -> None:
        """Finish every row. A batch has one length, as padding would enter the state."""
        while rows := [row for row in rows if row.completion is None]:
            alike = defaultdict(list)
            for row in rows:
                alike[len(row.ids), row.limit, row if row.request.taps else None].append(row)
            batch = next(iter(alike.values()))[: max(1, self.budget.tokens // 64)]
            try:
                with self._tree(partial(batch[0].taps, batch[0].ids), batch[0].ids) as tree:
                    self._generate(tree, batch)
            except torch.OutOfMemoryError:
                if not self.budget.halve():
                    raise

    def run(
        self, sequences: Sequence[Tapped]
    ) -> Iterator[tuple[Float[Tensor, "pos d_model"], int]]:
        """For each sequence, the final states at its outputs and how many positions are sound."""
        for own in sequences:
            ids = own.ids[: own.length]
            with self._tree(partial(list, own.taps), ids, len(own.ids)) as tree:
                tokens = torch.tensor([ids], device=self.anatomy.device)
                output = tree.base_model(input_ids=tokens, use_cache=False)
            self.usage.update(forwards=1, computed_tokens=len(ids))
            yield output.last_hidden_state[0, list(own.outputs)], len(ids)

    @contextmanager
    def _tree(
        self, taps: Callable[[], Sequence[Tap]], ids: Sequence[int], width: int = 0
    ) -> Iterator[Any]:
        """The model to run, whose passes compute the last positions of `ids` as that grows."""
        anatomy = self.anatomy
        if not (sites := {site for tap in taps() for site in tap.sites}):
            yield anatomy.model
            return
        visited = set()

        def visit(site: str, activation: Tensor, hook: Any) -> Tensor:
            visited.add(site)
            own, end = activation[0], len(ids)
            positions = np.arange(end - own.shape[1 if on_keys(site) else 0], end)
            for hit in find_hits(taps(), positions, 0, own.device)[site]:
                if not on_keys(site):
                    hit.apply(site, own)
                    continue
                # A sliding layer's cache holds only the last keys.
                keys = range(end - own.shape[2], end)
                columns = torch.arange(len(keys), device=own.device)
                window = anatomy.window(layer_of(site))
                hit.apply_to_keys(site, own, columns, keys, max(width, end), window)
            return activation

        with anatomy.bridge.hooks(fwd_hooks=[(site, partial(visit, site)) for site in sites]):
            yield anatomy.bridge.original_model
        check_visits(sites, visited)

    def _generate(self, tree: Any, rows: Sequence[Row]) -> None:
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
        # A checkpoint's own settings could add a repetition penalty or sampling.
        tree.generation_config = GenerationConfig(do_sample=False, pad_token_id=0)
        tree.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=rows[0].limit - ids.shape[1],
            logits_processor=[pick],
            stopping_criteria=[finished],
        )
