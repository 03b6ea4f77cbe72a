"""What every engine offers: text in, text out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

from interp.families.prompts import Messages
from interp.model.taps import Tap


@dataclass(frozen=True)
class Prompt:
    """The messages, and the text that an engine made of them."""

    messages: Messages
    text: str


@dataclass(frozen=True)
class Request:
    """Continue the response that starts with `prefill`.

    Generation ends at an end token, after `max_tokens`, or once the continuation holds one of
    `stop` outside a thought, which stays in the text. `draft` maps the continuation so far to a
    guess at what comes next. It can save time and never changes the result, so an engine may ignore
    it. With `speculate` off, the engine makes no guesses of its own either. `taps` maps the ids so
    far, the prompt's included, to the hooks that apply to them.

    An engine may ignore the rest too. `extend` maps a completion that was cut off to a larger
    `max_tokens` of up to `cap`, or to 0, so that it can go on in place. `chosen` has the tokens
    that an interrupted call chose for this request, and `on_token` is told of each further one.
    """

    prompt: Prompt
    prefill: str = ""
    max_tokens: int = 256
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    seed: int = 0
    draft: Callable[[str], str] | None = None
    speculate: bool = True
    taps: Callable[[Sequence[int]], Sequence[Tap]] | None = None
    extend: Callable[["Completion"], int] = lambda _: 0
    cap: int = 0
    chosen: Sequence[int] = ()
    on_token: Callable[[int], None] = lambda _: None


@dataclass(frozen=True)
class Completion:
    """The text after the prefill. A failed request has `finish_reason` "error" and no text."""

    text: str
    finish_reason: Literal["stop", "length", "error"]
    ids: tuple[int, ...] | None = None
    error: str | None = None
    #: For each of the request's taps, the positions at which it was applied.
    fired: tuple[tuple[int, ...], ...] = ()


class Engine(ABC):
    """A model that can be prompted and prefilled."""

    #: "prefill" if the model continues its own turn, "message" if the user's turn quotes the steps.
    prefill_mode: str = "prefill"
    #: Whether the model is known to write a thinking block, which needs a larger token budget.
    thinks: bool = False
    #: Whether a request at temperature 0 gets greedy decoding. Some servers always sample.
    greedy: bool = True
    #: How many tokens of earlier requests stay cached for later ones.
    capacity: int = 1 << 20
    #: Only an engine that holds the weights has one.
    tokenizer: Any = None
    #: If set, every request passes through this. A run puts its `TokenLog` here.
    logged: Callable[[Request], Request] | None = None

    @abstractmethod
    def render(self, messages: Messages) -> Prompt:
        """Apply the model's chat template, where the engine has it."""

    @abstractmethod
    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        """One completion per request, in order."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What `run.json` records about the model. `identity` must change when the model does."""

    def token_count(self, text: str) -> int:
        """The length of a text in tokens: a rough figure from an engine with no tokenizer."""
        return len(text) // 3 + 1

    def begin(self, shared: str) -> None:  # noqa: B027
        """Start a batch of problems whose prompts all open with `shared`."""

    def held(self, trusted: bool = True) -> AbstractContextManager[None]:
        """Around work on the model as it is now. Work that is `trusted` does not change it."""
        return nullcontext()

    def version(self) -> object:
        """Something that stays equal until a user changes the model in this process."""
        return None

    def use_pass_size(self, recorded: dict[str, int]) -> None:  # noqa: B027
        """Cut the work as an earlier start did, whose `pass_size` a run has recorded."""

    @property
    def tokens_done(self) -> int:
        """A count of computed tokens that rises during a call. Another thread may read it."""
        return 0

    def take_usage(self) -> dict[str, int]:
        """Token counts since the last call."""
        return {}
