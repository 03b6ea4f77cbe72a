"""Whoever does the parts of a run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from interp.runs.parts import Part
from interp.runs.worker import Worker


@dataclass(frozen=True)
class Crew:
    """This process, or Ray workers. `do` yields each part once it is stored.

    `activity` gives the work in hand and the tokens computed so far, as far as the crew knows.
    """

    model: dict[str, Any]
    do: Callable[[Sequence[Part]], Iterator[Part]]
    activity: Callable[[], tuple[str, int]]


@contextmanager
def local_crew(worker: Worker) -> Iterator[Crew]:
    def do(parts: Sequence[Part]) -> Iterator[Part]:
        for part in parts:
            worker.do(part)
            yield part

    yield Crew(worker.describe(), do, worker.activity)
