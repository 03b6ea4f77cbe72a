"""One request while it is being generated, and how its next token is chosen."""

import random
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.base import Completion, Request
from interp.model.tokens import Tokenizer


class Row:
    """The tokens so far of one request."""

    def __init__(self, request: Request, tokenizer: Tokenizer, context: int | None):
        self.request, self.tokenizer = request, tokenizer
        self.ids = tokenizer.ids(request.prompt.text + request.prefill)
        self.start = len(self.ids)
        self.limit = self.start + request.max_tokens
        self.completion: Completion | None = None
        if context is not None:
            self.limit = min(self.limit, context)
        if self.start >= self.limit:
            error = f"{self.start} tokens leave no room in the model's context of {context}"
            self.completion = Completion("", "error", error=error)

    @property
    def text(self) -> str:
        return self.tokenizer.decode(self.ids, self.start)

    def accept(self, token: int) -> None:
        """Take the model's next token, and finish if that ends the request."""
        ended = token in self.tokenizer.end_ids
        if not ended:
            self.ids.append(token)
        if stops := self.request.stop:
            recent = max(self.start, len(self.ids) - max(len(stop.encode()) for stop in stops))
            tail = self.tokenizer.decode(self.ids, recent)
            ended = ended or any(stop in tail for stop in stops)
        if ended or len(self.ids) == self.limit:
            written = tuple(self.ids[self.start :])
            self.completion = Completion(self.text, "stop" if ended else "length", written)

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
    best = logits.argmax(-1)
    if not any(temperature for temperature, _ in draws):
        return best
    temperature, quantile = logits.new_tensor(draws).T[..., None]
    cumulative = (logits / temperature.clamp(min=1e-6)).softmax(-1).cumsum(-1)
    sampled = torch.searchsorted(cumulative, quantile * cumulative[:, -1:])[:, 0]
    return torch.where(temperature[:, 0] > 0, sampled, best)
