"""Showing what a run is doing, how fast, and how long is left."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from interp.runs.executor import Executor
from interp.runs.shards import Shard

#: Seconds between two lines in a log. A terminal shows one line, which changes every second.
LOG_INTERVAL = 8.0


class StudyProgress:
    """The progress of all stages, counted in the tokens that each is forecast to take.

    `due` has those tokens by stage. A stage corrects its own once it is laid out.
    """

    def __init__(self, due: dict[str, float], console: Console):
        self.due, self._console = due, console
        self._done, self._started = 0.0, 0.0

    def do(
        self, name: str, shards: Sequence[Shard], sizes: Mapping[str, float], executor: Executor
    ) -> None:
        """Have these shards done, whose tokens are in `sizes`, and show the study's time left."""
        self._started = self._started or time.perf_counter()
        bar = [BarColumn(20)] if self._console.is_terminal else []
        display = Progress(*bar, "{task.description}", console=self._console)
        task = display.add_task(name, total=1)

        def update() -> None:
            total, (work, tokens) = sum(self.due.values()), executor.activity()
            share = min(1.0, (self._done + executor.in_hand()) / total) if total else 0.0
            seconds = time.perf_counter() - self._started
            text = f"{name} ({work})" if work and work != name else name
            text += f": {share:.0%} of the study,"
            text += f" {tokens / seconds:,.0f} tokens/s," if tokens else ""
            # A model that thinks can write many times what was forecast.
            text += " at least" * (tokens > 2 * share * total > 0 and share < 1)
            left = timedelta(seconds=round(seconds * (1 - share) / share)) if share else "-:--:--"
            display.update(task, completed=share, description=f"{text} {left} left")

        with shown(display, update):
            for shard in executor.do(shards):
                self._done += sizes[shard.name]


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
