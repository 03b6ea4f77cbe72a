"""The plain path, for architectures whose cache cannot branch: transformers' own `generate`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import GenerationConfig

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.decoding import Row, choose
from interp.model.engine.hardware import Budget


class PlainModel:
    def __init__(self, anatomy: Anatomy, budget: Budget, usage: Counter[str]):
        self.anatomy, self.budget, self.usage = anatomy, budget, usage
        #: Which tokens of the running pass belong to a response, and their ids.
        self.running: tuple[Bool[Tensor, "batch pos"], Int[Tensor, "batch pos"]]
        # A checkpoint's own settings could add a repetition penalty or sampling.
        anatomy.model.generation_config = GenerationConfig(do_sample=False, pad_token_id=0)

    def decode(self, rows: Sequence[Row]) -> None:
        """Finish every row. A batch has one length, as padding would enter the state."""
        while rows := [row for row in rows if row.completion is None]:
            alike = defaultdict(list)
            for row in rows:
                alike[len(row.ids), row.limit].append(row)
            batch = next(iter(alike.values()))[: max(1, self.budget.tokens // 64)]
            try:
                self._generate(batch)
            except torch.OutOfMemoryError:
                if not self.budget.halve():
                    raise

    def final_states(
        self, ids: Sequence[int], positions: Sequence[int]
    ) -> Float[Tensor, "pos d_model"]:
        tokens = torch.tensor([ids], device=self.anatomy.device)
        self.usage.update(forwards=1, computed_tokens=len(ids))
        output = self.anatomy.model.base_model(input_ids=tokens, use_cache=False)
        return output.last_hidden_state[0, list(positions)]

    def _generate(self, rows: Sequence[Row]) -> None:
        def pick(
            ids: Int[Tensor, "batch pos"], logits: Float[Tensor, "batch d_vocab"]
        ) -> Float[Tensor, "batch d_vocab"]:
            chosen = choose(logits, [row.draw() for row in rows])
            for row, token in zip(rows, chosen.tolist(), strict=True):
                if row.completion is None:
                    row.accept(token)
            self.usage.update(forwards=1, computed_tokens=len(rows))
            self.running = (torch.ones_like(chosen, dtype=torch.bool)[:, None], chosen[:, None])
            return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None], 0.0)

        def finished(
            ids: Int[Tensor, "batch pos"], *_: object, **__: object
        ) -> Bool[Tensor, " batch"]:
            return torch.tensor([row.completion is not None for row in rows], device=ids.device)

        ids = torch.tensor([row.ids for row in rows], device=self.anatomy.device)
        starts = ids.new_tensor([[row.start - 1] for row in rows])
        self.running = (torch.arange(ids.shape[1], device=ids.device) >= starts, ids)
        self.usage.update(computed_tokens=ids.numel())
        self.anatomy.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=rows[0].limit - ids.shape[1],
            logits_processor=[pick],
            stopping_criteria=[finished],
        )
