"""Showing what a run is doing, how fast, and how long is left."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from rich.console import Console

#: Seconds between two lines in a log. A terminal shows one line, which changes every second.
LOG_INTERVAL = 8.0


@dataclass
class Stage:
    """How far a stage has come. `parts` gives each one's problems and expected tokens."""

    name: str
    parts: Mapping[str, tuple[int, float]] = field(default_factory=dict)
    activity: Callable[[], tuple[str, int]] = lambda: ("", 0)

    def __post_init__(self) -> None:
        self._started = time.monotonic()
        self._first_token = self._last_stored = self.activity()[1]
        self._problems, self._tokens = (sum(p[i] for p in self.parts.values()) for i in (0, 1))
        self._largest = max((tokens for _, tokens in self.parts.values()), default=0)
        self._problems_done, self._tokens_done = 0, 0.0

    def stored(self, part: str) -> None:
        self._problems_done += self.parts[part][0]
        self._tokens_done += self.parts[part][1]
        self._last_stored = self.activity()[1]

    def __str__(self) -> str:
        seconds = max(time.monotonic() - self._started, 1e-3)
        if not self.parts:
            return f"{self.name}: {_clock(seconds)} so far"
        work, tokens = self.activity()
        name = f"{self.name} ({work})" if work and work != self.name else self.name
        facts = [f"{name}: {self._problems_done} of {self._problems:.0f}"]
        if tokens > self._first_token:
            facts.append(f"{(tokens - self._first_token) / seconds:,.0f} tokens/s")
        # The part in hand counts by its tokens, but never as finished.
        in_hand = tokens - self._last_stored
        if done := self._tokens_done + min(in_hand, 0.9 * self._largest):
            # A thinking model can write many times what was expected.
            bound = "at least " if in_hand > 1.5 * self._largest else ""
            facts.append(f"{bound}{_clock(seconds * max(self._tokens - done, 0) / done)} left")
        return ", ".join(facts)


@contextmanager
def shown(stage: Stage, console: Console) -> Iterator[Stage]:
    """Keep the stage's line up to date from a thread, as one pass can take many seconds."""
    finished = threading.Event()
    with console.status(stage.name) as status:

        def show() -> None:
            while not finished.wait(1.0 if console.is_terminal else LOG_INTERVAL):
                if console.is_terminal:
                    status.update(str(stage))
                else:
                    console.print(str(stage), highlight=False, markup=False, soft_wrap=True)

        thread = threading.Thread(target=show, daemon=True)
        thread.start()
        try:
            yield stage
        finally:
            finished.set()
            thread.join()
    if stage.parts:
        console.print(str(stage), highlight=False, markup=False, soft_wrap=True)


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
