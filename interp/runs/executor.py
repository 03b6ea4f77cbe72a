"""Whatever computes the shards of a run: this process, or Ray workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from interp.runs.shards import Shard
from interp.runs.worker import Worker


@dataclass(frozen=True)
class Executor:
    #: The model's record, for `run.json`.
    model: dict[str, Any]
    #: Computes shards, and yields each one once it is stored.
    do: Callable[[Sequence[Shard]], Iterable[Shard]]
    #: The name of the work in hand and the tokens computed so far, as far as they are known.
    activity: Callable[[], tuple[str, int]]
    #: How many of the forecast tokens of the shards in hand are done, as far as that is known.
    in_hand: Callable[[], float] = lambda: 0.0


def local_executor(worker: Worker) -> Executor:
    return Executor(worker.describe(), partial(map, worker.do), worker.activity, worker.in_hand)
