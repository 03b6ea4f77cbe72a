"""Showing how far a stage has come, and how long is left."""

import time
from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from interp.runs.worker import FIRST_PASS, Part


def tracked(parts: Sequence[Part], finished: Iterator[Part], console: Console) -> None:
    """Exhaust `finished`, with a bar on a terminal and a line per part in a log."""
    stage = "responses" if parts[0].stage == FIRST_PASS else parts[0].stage
    total, done, started = sum(len(part.jobs) for part in parts), 0, time.monotonic()
    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(f"{stage}: 0 of {total}", total=total)
        for part in finished:
            done += len(part.jobs)
            left = timedelta(seconds=round((time.monotonic() - started) * (total - done) / done))
            line = f"{stage}: {done} of {total}, {left} left"
            progress.update(bar, completed=done, description=line)
            if not console.is_terminal:
                console.print(line, highlight=False)
