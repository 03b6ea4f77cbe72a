"""Showing what a run is doing, how fast, and how long is left."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

#: Seconds between two lines in a log. A terminal shows one line, which changes every second.
LOG_INTERVAL = 8.0


class Stage:
    """The progress of a stage, counted in tokens. `sizes` has each shard's problems and tokens."""

    def __init__(
        self,
        name: str,
        sizes: Mapping[str, tuple[int, float]],
        activity: Callable[[], tuple[str, int]],
        console: Console,
    ):
        self._name, self._sizes, self._activity = name, sizes, activity
        self._problems, tokens = zip(*sizes.values(), strict=True)
        self._largest, self._problems_done, self._tokens_done = max(tokens), 0, 0.0
        self._tokens_at_start = self._tokens_at_last_shard = activity()[1]
        bar = [BarColumn(20)] if console.is_terminal else []
        columns: list[Any] = [*bar, "{task.description}", TimeRemainingColumn(), "left"]
        self.display = Progress(*columns, console=console, speed_estimate_period=math.inf)
        self.display.advance(self.display.add_task(name, total=sum(tokens)), 0)

    def stored(self, shard: str) -> None:
        self._problems_done += self._sizes[shard][0]
        self._tokens_done += self._sizes[shard][1]
        self._tokens_at_last_shard = self._activity()[1]

    def update(self) -> None:
        (task,), (work, tokens) = self.display.tasks, self._activity()
        text = f"{self._name} ({work})" if work and work != self._name else self._name
        text += f": {self._problems_done} of {sum(self._problems)},"
        if tokens > self._tokens_at_start and task.elapsed:
            text += f" {(tokens - self._tokens_at_start) / task.elapsed:,.0f} tokens/s,"
        # The shard in hand never counts as finished: a thinking model can write many times more.
        in_hand = tokens - self._tokens_at_last_shard
        done = self._tokens_done + min(in_hand, 0.9 * self._largest)
        self.display.advance(task.id, done - task.completed)
        self.display.update(task.id, description=text + " at least" * (in_hand > self._largest))


@contextmanager
def show_wait(name: str, console: Console) -> Iterator[None]:
    """Show the time so far of something whose length is unknown."""
    display = Progress(f"{name}:", TimeElapsedColumn(), "so far", console=console, transient=True)
    display.add_task(name, total=None)
    with shown(display):
        yield


@contextmanager
def shown(display: Progress, update: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Keep the display up to date from a thread, as one pass can take many seconds."""
    finished, console = threading.Event(), display.console

    def keep_updating() -> None:
        while not finished.wait(1.0 if console.is_terminal else LOG_INTERVAL):
            update()
            if not console.is_terminal:
                console.print(display)

    # In a log, rich draws only the last state, and for a transient display an empty line.
    display.disable = display.live.transient and not console.is_terminal
    thread = threading.Thread(target=keep_updating, daemon=True)
    with display:
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
            update()
