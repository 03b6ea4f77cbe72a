"""What the report knows about one figure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import pandas as pd
import plotly.graph_objects as go

from interp.stats.tables import Tables

Source = TypeVar("Source")


@dataclass(frozen=True)
class Chart(Generic[Source]):
    """A figure in two halves: the numbers, from a run's `Tables`, and their drawing.

    `numbers` is called only when every table in `needs` has rows. It returns an empty frame when
    they hold nothing to show, and the figure is then left out. `draw` sees nothing but that frame,
    so the exported CSV is all that is behind the figure. `caption` says how to read it.
    """

    name: str
    section: str
    title: str
    caption: str
    needs: tuple[str, ...]
    numbers: Callable[[Source], pd.DataFrame]
    draw: Callable[[pd.DataFrame], go.Figure]

    def fits(self, tables: Tables) -> bool:
        return all(name in tables for name in self.needs)


Runs = Mapping[str, Tables]
RunChart = Chart[Tables]
