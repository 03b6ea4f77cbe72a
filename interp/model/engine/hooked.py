"""The engine for a model whose weights are here: it generates, scores and can be looked into."""

import copy
import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakSet

import torch
import transformers
from jaxtyping import Float
from torch import Tensor

from interp.errors import InterpError
from interp.families.prompts import Messages
from interp.model.base import Completion, Engine, Prompt, Request
from interp.model.checkpoint import Checkpoint
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.decoding import NOT_FINITE, Generation
from interp.model.engine.differentiable import run_with_gradients
from interp.model.engine.drafting import decode_with_drafts
from interp.model.engine.following import Follower, outside_inference_mode
from interp.model.engine.footprint import token_bytes
from interp.model.engine.hardware import (
    attention_kernels,
    measure_budget,
    offers_in_place,
    place_for_copy,
    placement,
)
from interp.model.engine.heap import tune_cpu_memory
from interp.model.engine.in_place import why_no_kernel
from interp.model.engine.packed import PackedModel, why_not_packed
from interp.model.engine.plain import PlainModel
from interp.model.engine.readers import Copier
from interp.model.engine.site_checks import verify_sites
from interp.model.engine.sites import Sites
from interp.model.engine.windows import narrowed_window
from interp.model.leftovers import torch_hooks
from interp.model.load_checks import logits_agree
from interp.model.taps import Tap, Tapped, residual_site

# Importing TransformerLens does the same, but that happens only once the bridge is needed.
transformers.logging.set_verbosity_error()

_CHECK_TEXT = "Step 1: S3 = S1 + S2 = 17 + 25 = 42"
_PASS_SIZE = ("pool_tokens", "tokens", "area")


class HookedEngine(Engine):
    """Loads a checkpoint and checks, on a short text, every path that it is going to use."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "auto",
        dtype: str = "auto",
        device_map: str | None = None,
        packed: bool = True,
    ):
        transformers.logging.disable_progress_bar()
        self.checkpoint, self.tokenizer = checkpoint, checkpoint.tokenizer
        self._options = device, dtype, device_map, packed
        self._usage: Counter[str] = Counter()
        self._taken = 0
        self._running = threading.Lock()
        self._untrained: WeakSet[HookedEngine] = WeakSet()
        self._held = False
        self._follower = Follower(self)
        with outside_inference_mode():
            self._follower.rebuild()

    @torch.no_grad()
    def build(self) -> None:
        """Set up for the checkpoint as it is now."""
        checkpoint, (device, dtype, device_map, packed) = self.checkpoint, self._options
        # An earlier cache would count as memory that is taken.
        vars(self).pop("_model", None)
        usage = self._usage.copy()
        place, precision = placement(checkpoint, device, dtype, device_map)
        model = checkpoint.load(place, precision, device_map)
        self._embeddings: int = model.get_input_embeddings().weight.shape[0]
        # Added tokens are left out: Gemma 3 1B has one for images, with no embedding.
        if self.tokenizer.hf.vocab_size > self._embeddings:
            raise InterpError(
                f"The tokenizer has more tokens than {checkpoint.name} has embeddings."
            )
        ids = self.tokenizer.ids(_CHECK_TEXT)
        self.check_tokens([ids])
        self.anatomy = anatomy = Anatomy(model, self.tokenizer.hf)
        devices = {parameter.device for parameter in model.parameters()}
        self.budget = measure_budget(devices, token_bytes(anatomy.config, precision), anatomy.heads)
        if anatomy.device.type == "cpu":
            tune_cpu_memory()
        self.capacity, self.thinks = self.budget.pool_tokens, self.tokenizer.thinks
        self.sites = Sites(anatomy)
        self._model: PackedModel | PlainModel = PlainModel(anatomy, self.budget, self._usage)

        self.plain_reason = why_not_packed(anatomy.config) if packed else "it was asked for"
        if torch_hooks(model):
            self.plain_reason = "it has torch hooks, which expect one whole text in each row"
        tokens = torch.tensor([ids], device=anatomy.device)
        self.tiles_reason: str | None = "attention in place is for one CUDA card in half precision"
        if not self.plain_reason:
            in_place = offers_in_place(devices, precision)
            unnarrowed = model(tokens, use_cache=False).logits[0].float() if in_place else None
            # A window shows only in a text that is longer than it.
            with narrowed_window(anatomy.config, 4):
                logits = model(tokens, use_cache=False).logits[0].float()
                self.plain_reason = self._try_packed(ids, logits)
            # What the check has cached was computed under the narrow window.
            self.forget()
            if unnarrowed is not None and not self.plain_reason:
                self.tiles_reason = why_no_kernel() or self._try_in_place(ids, unnarrowed)
        if self.plain_reason and not self._lens_matches(ids, model(tokens).logits[0].float()):
            raise InterpError(
                f"In {checkpoint.name}, the last block's output through the final norm and the "
                "unembedding does not give the model's own logits, so a lens would mislead."
            )
        verify_sites(anatomy, self.run, ids)
        if isinstance(self._model, PackedModel):
            self._try_skipping(self._model, ids)
        self.forget()
        self._usage.clear()
        self._usage.update(usage)

    def forget(self) -> None:
        """Empty the cache."""
        if isinstance(self._model, PackedModel):
            self._model.restart([])

    @contextmanager
    def held(self, trusted: bool = True) -> Iterator[None]:
        """Around work on the model. Trusted work leaves it as it is, so its calls need not look."""
        before, self._held = self._held, self._held or trusted
        try:
            with outside_inference_mode():
                yield
        finally:
            self._held = before
        if not trusted:
            self.follow()

    def follow(self, values: bool = True, copies: bool = False) -> Self:
        """Catch up with the model's modules and hooks, and with all `values` or just `copies`."""
        if not (self._held or self._running.locked()):
            with outside_inference_mode():
                self._follower.follow(values, copies)
        return self

    def version(self) -> object:
        self.follow()
        return self._follower.version()

    def lend_bridge(self) -> Any:
        """The bridge, through which a user can change the model from now on."""
        self.follow(values=False, copies=True)
        with outside_inference_mode():
            bridge = self.anatomy.bridge
        if not self._held:
            self._follower.watch_bridge(bridge)
        return bridge

    def check_tokens(self, sequences: Iterable[Sequence[int]]) -> None:
        highest = max((max(ids, default=0) for ids in sequences), default=0)
        if highest >= self._embeddings:
            raise InterpError(
                f"The text needs the token {self.tokenizer.hf.convert_ids_to_tokens(highest)!r}, "
                f"for which {self.checkpoint.name} has no embedding. Is this its own tokenizer?"
            )

    def render(self, messages: Messages) -> Prompt:
        return self.tokenizer.render(messages)

    def begin(self, shared: str) -> None:
        for untrained in self._untrained:
            untrained.begin("")
        with self.follow().held(), torch.no_grad(), attention_kernels():
            if isinstance(self._model, PackedModel):
                # The last token could merge with what follows it.
                self._model.restart(self.tokenizer.ids(shared)[:-1])

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        rows = [
            Generation(request, self.tokenizer, self.checkpoint.context) for request in requests
        ]
        self.check_tokens(row.ids for row in rows)
        with self.alone(), torch.no_grad():
            if isinstance(self._model, PackedModel):
                decode_with_drafts(self._model, rows)
            else:
                self._model.decode(rows)
        self._usage.update(
            prompt_tokens=sum(row.start for row in rows),
            completion_tokens=sum(len(row.ids) - row.start for row in rows),
        )
        return [row.completion for row in rows if row.completion]

    def run(
        self, sequences: Sequence[Tapped], grad: bool = False
    ) -> list[tuple[Float[Tensor, "pos d_model"], int]]:
        """Pass sequences through the model under their taps, computing no more than they need.

        For each: what the output head reads at its `outputs`, and how many of its positions
        precede any overflow. With `grad`, the first has a gradient for whatever the taps used.
        """
        self.check_tokens(sequence.ids for sequence in sequences)
        with self.alone(), torch.set_grad_enabled(grad):
            if grad and isinstance(self._model, PackedModel):
                packed = self._model
                return self.budget.retrying(lambda: list(run_with_gradients(packed, sequences)))
            return list(self._model.run(sequences))

    def fits(self, ids: Sequence[int]) -> bool:
        return len(ids) <= (self.checkpoint.context or len(ids))

    def token_count(self, text: str) -> int:
        return len(self.tokenizer.ids(text))

    def untrained(self, seed: int) -> "HookedEngine":
        """The same architecture and tokenizer with freshly initialized weights."""
        source, anatomy = self.checkpoint, self.anatomy
        config = copy.deepcopy(source.config)
        text = config.get_text_config()
        # Blocks may have been deleted in memory, with the config left as it was.
        if text.num_hidden_layers > anatomy.layers:
            if getattr(text, "layer_types", None):
                text.layer_types = text.layer_types[: anatomy.layers]
            text.num_hidden_layers = anatomy.layers
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            model = transformers.AutoModelForCausalLM.from_config(
                config,
                dtype=anatomy.dtype,
                trust_remote_code=source.trust_remote_code,
            )
        blank = Checkpoint(
            model,
            tokenizer_source=self.tokenizer.hf,
            chat=source.chat,
            chat_template_args=source.chat_template_args,
        )
        devices = {parameter.device for parameter in anatomy.model.parameters()}
        untrained = HookedEngine(blank, place_for_copy(devices, model.get_memory_footprint()))
        # Nobody else holds these weights.
        untrained._follower.source = None
        self._untrained.add(untrained)
        return untrained

    def describe(self) -> dict[str, Any]:
        self.follow()
        return {
            "name": self.checkpoint.name,
            "revision": self.checkpoint.commit,
            "identity": self._follower.identity,
            "tokenizer_identity": self.tokenizer.identity,
            "training_step": self.checkpoint.training_step,
            "dtype": str(self.anatomy.dtype).removeprefix("torch."),
            "device": self.anatomy.device.type,
            "layers": self.anatomy.layers,
            "heads": self.anatomy.heads,
            "attention_layers": self.anatomy.attention_layers,
            "lost_sites": dict(self.anatomy.outline.lost_sites),
            "chat_template": self.tokenizer.chat,
            "chat_template_args": self.tokenizer.chat_template_args,
            "path": "plain" if self.plain_reason else "packed",
            "path_reason": self.plain_reason,
            "attention": None
            if self.plain_reason
            else "tiles"
            if self.tiles_reason
            else "in place",
            "attention_reason": None if self.plain_reason else self.tiles_reason,
            "pass_size": self._pass_size() if self.budget.varies else None,
        }

    def use_pass_size(self, recorded: Mapping[str, int]) -> None:
        if self.budget.varies and recorded != self._pass_size():
            for name in _PASS_SIZE:
                setattr(self.budget, name, recorded[name])
            self.capacity = self.budget.pool_tokens
            if isinstance(self._model, PackedModel):
                self._model.reset(self._model.in_place)

    def _pass_size(self) -> dict[str, int]:
        return {name: getattr(self.budget, name) for name in _PASS_SIZE}

    @property
    def tokens_done(self) -> int:
        return self._taken + self._usage["computed_tokens"] + self._usage["hooked_tokens"]

    def take_usage(self) -> dict[str, int]:
        usage, self._taken = dict(self._usage), self.tokens_done
        self._usage.clear()
        return usage

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A pass inside another would meet the outer one's hooks and its half-filled cache."""
        if not self._running.acquire(blocking=False):
            raise InterpError(
                "The model is already running. It cannot be called from a hook or from a second "
                "thread: read what a hook needs beforehand, and batch calls by giving a list."
            )
        try:
            with attention_kernels():
                yield
        finally:
            self._running.release()

    def _try_packed(self, ids: list[int], logits: Float[Tensor, "pos d_vocab"]) -> str | None:
        """Switch to the fast path if it reproduces `logits`, or say why not."""
        plain, config = self._model, self.anatomy.model.config
        attention = config._attn_implementation
        try:
            self._model = PackedModel(self.anatomy, self.sites, self.budget, self._usage)
            # A decoy branch goes first, which only a working mask keeps out of the result.
            decoy = Tapped(ids[:2] + ids[::-1], outputs=[len(ids)])
            self.run([decoy, Tapped(ids, outputs=[len(ids) - 2])])
            # The last token then comes alone, as it does while the model writes.
            ((states, _),) = self.run([Tapped(ids, outputs=range(len(ids)))])
            same = _close(self.anatomy.logits(states), logits, self.anatomy.dtype)
            if same and self._lens_matches(ids, logits):
                return None
            reason = "a packed pass did not reproduce its logits"
        except Exception as error:  # Any architecture may fail here in its own way.
            reason = f"a packed pass raised {type(error).__name__}: {str(error)[:100]}"
        config._attn_implementation = attention
        self._model = plain
        return reason

    def _try_in_place(self, ids: list[int], logits: Float[Tensor, "pos d_vocab"]) -> str | None:
        """Switch to attention in place if it reproduces `logits`, or say why not."""
        assert isinstance(self._model, PackedModel)
        # A window that is shorter than the text would send it through the tiles.
        ids = ids[: getattr(self.anatomy.config, "sliding_window", None)]
        self._model.reset(in_place=True)
        try:
            # Decoys take the next slots at two places, so the text lies in three stretches.
            for fork in (len(ids) // 4, len(ids) // 2):
                self.run([Tapped(ids[:fork] + ids[: -fork - 1 : -1], outputs=[2 * fork - 1])])
            ((states, _),) = self.run([Tapped(ids, outputs=range(len(ids)))])
            same = _close(self.anatomy.logits(states), logits[: len(ids)], self.anatomy.dtype)
            reason = None if same else "attention in place did not reproduce its logits"
        except Exception as error:  # The kernel refuses older cards and some shapes of heads.
            reason = f"attention in place raised {type(error).__name__}: {str(error)[:100]}"
        self._model.reset(in_place=not reason)
        return reason

    def _try_skipping(self, model: PackedModel, ids: list[int]) -> None:
        """Let variants skip blocks, unless these hand on more than the residual stream."""
        last, positions = self.anatomy.layers - 1, range(len(ids))
        same = Tap([residual_site(last)], positions, lambda _, x, __: x, writes=True)
        model.skip_cost = 0
        try:
            (skipping, _), (whole, _) = self.run([Tapped(ids, [same], positions)] * 2)
            works = _close(
                self.anatomy.logits(skipping), self.anatomy.logits(whole), self.anatomy.dtype
            )
        except Exception:  # Any architecture may fail here in its own way.
            works = False
        model.skip_cost = self.budget.forward_cost * self.anatomy.layers if works else math.inf

    def _lens_matches(self, ids: list[int], logits: Float[Tensor, "pos d_vocab"]) -> bool:
        positions = [1, len(ids) - 2, len(ids) - 1]
        reader = Copier([residual_site(self.anatomy.layers - 1)], positions)
        ((_, sound),) = self.run([Tapped(ids, [reader.tap])])
        (residuals,) = reader.result(sound).values()
        lens = self.anatomy.logits(self.anatomy.normalize(residuals))
        return _close(lens, logits[positions], self.anatomy.dtype)


def _close(actual: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Equal up to rounding, as a share of the logits' spread."""
    if not expected.isfinite().all():
        raise InterpError(NOT_FINITE)
    return logits_agree(actual, expected, dtype)
