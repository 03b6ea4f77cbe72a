"""One request while it is being generated, and how its next token is chosen."""

import random
import sys
from collections.abc import Sequence
from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.base import Completion, Request
from interp.model.engine.tapping import refusing_gradients
from interp.model.taps import Tap
from interp.model.thoughts import stop_end
from interp.model.tokens import Tokenizer

#: What `choose` gives where the logits are no distribution.
NO_TOKEN = -1
NOT_FINITE = (
    "The model's activations overflowed or became NaN. Try another dtype, such as float32 or "
    "bfloat16."
)


class Generation:
    """The tokens so far of one request: a row of the batch that is being decoded."""

    def __init__(self, request: Request, tokenizer: Tokenizer, context: int | None):
        self.request, self.tokenizer = request, tokenizer
        self.ids = tokenizer.ids(request.prompt.text, request.prefill)
        self.start = len(self.ids)
        self._context = context or sys.maxsize
        self.limit = min(self.start + request.max_tokens, self._context)
        self.completion: Completion | None = None
        self._wants_gradients = torch.is_grad_enabled()
        if self.start >= self.limit:
            error = f"{self.start} tokens leave no room in the model's context of {context}"
            self.completion = Completion("", "error", error=error)
        for token in request.chosen:
            self._take(token)

    @property
    def text(self) -> str:
        return self.tokenizer.decode(self.ids, self.start)

    def taps(self, ids: Sequence[int]) -> Sequence[Tap]:
        """The request's hooks, placed in `ids`: the row's own tokens, perhaps with a draft."""
        taps = self.request.taps(ids) if self.request.taps else ()
        return list(map(refusing_gradients, taps)) if self._wants_gradients else taps

    def accept(self, token: int) -> None:
        """Take the model's next token, and finish if that ends the request."""
        self.request.on_token(token)
        self._take(token)

    def _take(self, token: int) -> None:
        used = len(self.ids)
        if token == NO_TOKEN:
            hint = " A hook can cause this too." if self.request.taps else ""
            self.completion = Completion("", "error", error=NOT_FINITE + hint)
            return
        ended = token in self.tokenizer.end_ids
        if not ended:
            self.ids.append(token)
        if stops := (*self.request.stop, *self.tokenizer.end_texts):
            recent = max(self.start, len(self.ids) - max(len(stop.encode()) for stop in stops))
            tail = self.tokenizer.decode(self.ids, recent)
            if not ended and any(stop in tail for stop in stops):
                prompt, prefill = self.request.prompt.text, self.request.prefill
                ended = stop_end(prompt, prefill, self.text, stops) is not None
        if ended or len(self.ids) == self.limit:
            ids = self.tokenizer.without_end_text(self.ids, self.start)
            text, written = self.tokenizer.decode(ids, self.start), tuple(ids[self.start :])
            fired = tuple(tuple(tap.positions) for tap in self.taps(ids[:used]))
            reason: Literal["stop", "length"] = "stop" if ended else "length"
            self.completion = Completion(text, reason, written, fired=fired)
            while self.completion and (budget := self.request.extend(self.completion)):
                self.limit = min(self.start + budget, self._context)
                self.completion = None if len(self.ids) < self.limit else self.completion

    def draw(self, ahead: int = 0) -> tuple[float, float]:
        """The temperature and the uniform number for the token `ahead` of the next.

        The number depends only on the seed and the position, never on batching or drafts.
        """
        if not self.request.temperature:
            return 0.0, 0.0
        position = len(self.ids) - self.start + ahead
        return self.request.temperature, random.Random(f"{self.request.seed}/{position}").random()


def choose(
    logits: Float[Tensor, "pos d_vocab"], draws: Sequence[tuple[float, float]]
) -> Int[Tensor, " pos"]:
    """The best token where the temperature is 0, else the one at the draw's quantile."""
    highest, best = logits.max(-1)
    if any(temperature for temperature, _ in draws):
        temperature, quantile = logits.new_tensor(draws).T[..., None]
        cumulative = (logits / temperature.clamp(min=1e-6)).softmax(-1).cumsum(-1)
        sampled = torch.searchsorted(cumulative, quantile * cumulative[:, -1:])[:, 0]
        best = torch.where(temperature[:, 0] > 0, sampled, best)
    return torch.where(highest.isfinite(), best, NO_TOKEN)
