"""Replaying small passes as CUDA graphs, so that the host launches one graph and not every kernel.

A graph has fixed shapes and addresses. So a pass is padded to one of a few sizes, and its indices
are copied into the buffer that the graph of that size reads.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.errors import InterpWarning
from interp.model.engine.hardware import upload
from interp.model.engine.in_place import MOST_STRETCHES, Indices, Shape, Stretches

#: The final states of a pass, and which of its tokens overflowed.
Outcome = tuple[Float[Tensor, "pos d_model"], Bool[Tensor, " pos"]]
#: Runs a pass, given each token's slot, id and position.
Forward = Callable[[Int[Tensor, "3 pos"], Stretches], Outcome]

# A larger pass keeps the card busy for longer than the host takes to launch it.
_SIZES = (8, 16, 32, 64, 128, 256, 384, 512, 768, 1024)


def offers_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class _Card:
    """Where the graphs over one cache are recorded: their stream, and the memory that they share.

    torch's own stream lies on whichever card was current first. And a graph that is freed takes
    its stream's cuBLAS workspace with it, which another model's graphs would still be using.
    """

    def __init__(self, device: torch.device):
        self.device, self.stream = device, torch.cuda.Stream(device)
        self.memory = torch.cuda.graph_pool_handle()


def capture(work: Callable[[], Outcome], card: _Card | None) -> tuple[Callable[[], None], Outcome]:
    """Run `work` once, and then record it. Each replay fills the tensors that it returned."""
    assert card is not None
    # After a capture that fails, torch does not switch back from its stream.
    with torch.cuda.device(card.device), torch.cuda.stream(torch.cuda.current_stream(card.device)):
        # Libraries choose and load their kernels for a shape at its first use, outside a graph.
        with _never_waiting():
            work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=card.memory, stream=card.stream):
            outcome = work()
    return graph.replay, outcome


@contextmanager
def _never_waiting() -> Iterator[None]:
    """Raise at a wait for the card. In a capture, one would leave torch's allocator in disorder."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)


def _shape(indices: Indices) -> Shape:
    """Coarse, so that there are few graphs. The kernel's grid grows with sequences and queries."""

    def rounded(count: int, least: int) -> int:
        return max(least, 1 << (count - 1).bit_length())

    count, results = indices.results.shape
    return Shape(
        tokens=next(size for size in _SIZES if size >= count),
        sequences=rounded(len(indices.query_bounds) - 1, 8),
        queries=rounded(indices.most_queries, 32),
        stretches=rounded(results - 1, 8),
        keys=rounded(indices.most_keys, 4096),
    )


@dataclass(frozen=True)
class _Graph:
    buffer: Int[Tensor, " index"]
    replay: Callable[[], None]
    outcome: Outcome


class Replays:
    """The graphs over one cache. Each is used only once it has reproduced an ordinary pass."""

    def __init__(self, device: torch.device, spare_slot: int):
        self._device, self._spare = device, spare_slot
        self._graphs: dict[Shape, _Graph] = {}
        self._card = _Card(device) if device.type == "cuda" else None
        self._given_up = False

    def run(
        self, forward: Forward, columns: Int[np.ndarray, "3 pos"], indices: Indices
    ) -> Outcome | None:
        """None if no graph serves this pass, which then has to be run in the ordinary way."""
        count = columns.shape[1]
        if self._given_up or count > _SIZES[-1]:
            return None
        shape = _shape(indices)
        if shape.sequences * shape.stretches > MOST_STRETCHES:
            return None
        padded = indices.padded(shape)
        # What pads the pass goes to the spare slot, which nothing reads.
        tokens = np.repeat([[self._spare], [0], [0]], shape.tokens, axis=1)
        tokens[:, :count] = columns
        flat = np.concatenate([tokens.ravel(), padded.flat()], dtype=np.int32)
        if graph := self._graphs.get(shape):
            graph.buffer.copy_(torch.from_numpy(flat), non_blocking=True)
            graph.replay()
        else:
            expected, _ = forward(upload(columns, self._device), indices.on(self._device))
            try:
                graph = self._graphs[shape] = self._record(forward, flat, padded, expected)
            except Exception as error:  # Any architecture may do what a graph cannot hold.
                self._given_up = True
                warnings.warn(
                    f"Passes go on without CUDA graphs, and more slowly: {str(error)[:200]}",
                    InterpWarning,
                    stacklevel=2,
                )
                return None
        states, broken = graph.outcome
        return states[:count], broken[:count].clone()

    def _record(
        self,
        forward: Forward,
        flat: Int[np.ndarray, " index"],
        padded: Indices,
        expected: Float[Tensor, "pos d_model"],
    ) -> _Graph:
        buffer, end = upload(flat, self._device), 3 * len(padded.results)

        def work() -> Outcome:
            return forward(buffer[:end].view(3, -1).long(), padded.within(buffer[end:]))

        graph = _Graph(buffer, *capture(work, self._card))
        # If the work ran and was not recorded, its result would be there whatever the graph does.
        graph.outcome[0].fill_(torch.nan)
        graph.replay()
        replayed, sound = graph.outcome[0][: len(expected)].float(), expected.isfinite().all(-1)
        error = (replayed - expected)[sound].norm(dim=-1)
        if not (error <= 0.25 * expected[sound].float().norm(dim=-1)).all():
            raise ValueError("a graph did not reproduce the pass that it recorded")
        return graph
