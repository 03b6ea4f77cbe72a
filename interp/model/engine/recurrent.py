"""A hybrid's recurrent layers in a packed pass: gated delta nets, Mamba-2 and short convolutions.

A state is too large to keep for every token. So each token keeps its input to these mixers, as it
keeps its keys, and states are kept where sequences branch and end. Any other state is restored by
running the mixers alone, from the nearest one before it.
"""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers.cache_utils import Cache, LinearAttentionLayer

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.footprint import RECURRENT, token_bytes
from interp.model.engine.hardware import Budget, upload
from interp.model.engine.pool import Segment, Slots

# States are also kept this many positions apart, which bounds the work of restoring one.
_STRIDE = 256
# transformers pads several tokens to a chunk of this many, at least.
_CHUNK = 64
_MOST_STATES = 2048

#: For each mixer, the tensors of one sequence: its convolutions' windows, then any recurrent state.
State = dict[nn.Module, Sequence[Tensor]]
#: From a mixer and its inputs in this pass to its cached inputs.
Store = Callable[[nn.Module, Float[Tensor, "pos d_model"]], Float[Tensor, "slot d_model"]]


class _Scan(NamedTuple):
    """Tokens that lead from one state to the next. Each has its row in the pass, or else -1."""

    before: State
    after: State
    slots: Slots
    rows: Slots


class _Layer(LinearAttentionLayer):
    def update_recurrent_state(self, state: Tensor, state_idx: int = 0, **_: Any) -> Tensor:
        """transformers would overwrite the earlier state, which a backward pass needs."""
        self.recurrent_states[state_idx] = state
        return state


class Recurrence:
    """The states of one model, by the slot of the last token that they have taken in."""

    def __init__(self, anatomy: Anatomy, budget: Budget):
        self._budget, self._windows = budget, getattr(anatomy.config, "number_of_conv_states", 1)
        #: Each mixer's own `forward`, and its name for the cache.
        self.mixers = {
            module: (module.forward, name)
            for block in anatomy.outline.blocks
            for module in block.modules()
            if any(isinstance(child, nn.Conv1d) for child in module.children())
            for name in {"cache_params", "past_key_values"}
            if name in inspect.signature(module.forward).parameters
        }
        kinds = getattr(anatomy.config, "layer_types", None) or ()
        if len(self.mixers) < sum(kind in RECURRENT for kind in kinds):
            raise NotImplementedError("its recurrent layers keep their state in their own way")
        self.states: dict[int, State] = {}
        self._state_bytes = sum(self._probe(mixer, anatomy) for mixer in self.mixers)
        self._token_bytes = token_bytes(anatomy.config, anatomy.dtype)

    @property
    def rows(self) -> int:
        """How many sequences a pass may have. Each takes two states, and all half of the cache."""
        room = self._budget.pool_tokens * self._token_bytes // 2
        states = min(room // self._state_bytes, _MOST_STATES) if self.mixers else sys.maxsize
        return max(1, states // 2)

    @contextmanager
    def attached(
        self, segments: Sequence[Segment], store: Store, graph: bool = False
    ) -> Iterator[None]:
        """During a pass over these segments, the mixers take each of them from its own state."""
        with ExitStack() as stack:
            plan = self._plan(segments, graph) if self.mixers else ()
            for mixer in self.mixers:
                mix = partial(self._mix, mixer, store, graph, *plan)
                stack.enter_context(patch.object(mixer, "forward", mix))
            yield

    def _plan(
        self, segments: Sequence[Segment], graph: bool
    ) -> tuple[list[list[_Scan]], list[State]]:
        """Batches of scans in an order that works, and the states that are not kept after them."""
        # A pass that failed, or that skipped blocks, left some states unfinished.
        states = {slot: s for slot, s in self.states.items() if len(s) == len(self.mixers)}
        for segment in segments:
            for slot in segment.slots[segment.start :].tolist():
                states.pop(slot, None)
        alike, ends, outgrown = defaultdict(list), {}, set()
        depths: dict[int, int] = {}
        first_rows = np.cumsum([0, *map(len, segments)])
        for index in np.argsort([segment.positions[0] for segment in segments], kind="stable"):
            slots, positions = segments[index].slots, segments[index].positions
            # For a lone token, a mixer overwrites the state that a backward pass would need.
            first, end = max(0, int(positions[0]) - graph), int(positions[-1]) + 1
            known = next((n for n in range(first, 0, -1) if slots[n - 1] in states), 0)
            rows = np.full(end - known, -1)
            rows[positions - known] = np.arange(*first_rows[index : index + 2])
            state, depth = {}, 0
            if known:
                # It goes to the end of the dictionary, as the last to be dropped.
                state = states[slots[known - 1]] = states.pop(slots[known - 1])
                depth = depths.get(slots[known - 1], 0)
            if known == segments[index].start == end - 1 and known % _STRIDE:
                outgrown.add(slots[known - 1])
            strides = range(known - known % _STRIDE, first if graph else end, _STRIDE)
            for start, stop in pairwise(sorted({known, first, end, *strides[1:]})):
                scan = _Scan(state, {}, slots[start:stop], rows[start - known : stop - known])
                # Nothing waits for a segment's last scan, so those of all segments go together.
                alike[np.inf if stop == end else depth, stop - start, start > 0].append(scan)
                state, depth = scan.after, depth + 1
                if stop < end:
                    states[slots[stop - 1]], depths[slots[stop - 1]] = state, depth
            if not graph:
                ends[slots[end - 1]] = state
        kept = [pair for pair in (states | ends).items() if pair[0] not in outgrown]
        self.states = dict(kept[-2 * self.rows :])
        batches = []
        for (_, length, _), scans in sorted(alike.items()):
            size = self._budget.tokens // (1 if length == 1 else max(length, _CHUNK)) or 1
            batches += [scans[n : n + size] for n in range(0, len(scans), size)]
        held = set(map(id, self.states.values()))
        used = (state for scans in batches for scan in scans for state in scan[:2])
        return batches, [state for state in used if id(state) not in held]

    def _mix(
        self,
        mixer: nn.Module,
        store: Store,
        graph: bool,
        batches: Sequence[Sequence[_Scan]],
        dropped: Sequence[State],
        hidden_states: Float[Tensor, "1 pos d_model"],
        *_: Any,
        **__: Any,
    ) -> Float[Tensor, "1 pos d_model"]:
        cached = store(mixer, hidden_states[0])
        # The last row takes the outputs of the tokens that only restore a state.
        mixed = hidden_states.new_zeros(hidden_states.shape[1] + 1, hidden_states.shape[2])
        for scans in batches:
            slots, rows = upload(np.array([scan[2:] for scan in scans]), mixed.device).unbind(1)
            inputs = cached[slots.clamp(max=len(cached) - 1)]
            if graph and scans[0].rows[-1] >= 0:
                inputs[rows >= 0] = hidden_states[0, rows[rows >= 0]].nan_to_num(0, 0, 0)
            by_kind = zip(*(scan.before.get(mixer, ()) for scan in scans), strict=True)
            output, state = self._scan(mixer, inputs, list(map(torch.stack, by_kind)))
            mixed[rows] = output.to(mixed)
            # A view would keep the states of the whole batch alive.
            copies = zip(
                *(torch.ops.aten.unbind_copy(part.detach()) for part in state), strict=True
            )
            for scan, tensors in zip(scans, copies, strict=True):
                scan.after[mixer] = tensors
        for unkept in dropped:
            unkept.pop(mixer, None)
        return mixed[None, :-1]

    def _scan(
        self, mixer: Any, inputs: Float[Tensor, "batch pos d_model"], state: Sequence[Tensor]
    ) -> tuple[Float[Tensor, "batch pos d_model"], list[Tensor]]:
        """The mixer's output and its next state. With no state it starts a text."""
        layer = _Layer(number_of_states=self._windows)
        for index, window in enumerate(state[: self._windows]):
            layer.update_conv_state(window, index)
        for recurrent in state[self._windows :]:
            layer.update_recurrent_state(recurrent)
        forward, name = self.mixers[mixer]
        output = forward(inputs, **{name: Cache(layers=[layer] * (mixer.layer_idx + 1))})
        parts = *layer.conv_states.values(), *layer.recurrent_states.values()
        return output, [part for part in parts if part is not None]

    def _probe(self, mixer: nn.Module, anatomy: Anatomy) -> int:
        """The bytes of a state. A mixer that goes on from a state of NaN has to give NaN."""
        device = next(mixer.parameters()).device
        inputs = torch.ones(1, 2, anatomy.d_model, dtype=anatomy.dtype, device=device)
        _, state = self._scan(mixer, inputs, [])
        output, _ = self._scan(mixer, inputs, [*state[:-1], state[-1] * torch.nan])
        if not output.isnan().any():
            raise NotImplementedError(f"{type(mixer).__name__} drops its state at several tokens")
        return sum(part.nbytes for part in state)
