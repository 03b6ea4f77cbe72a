"""A result that holds its numbers, draws them, and shows itself in a notebook."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.charts.theme import titled


@dataclass(frozen=True, eq=False, repr=False)
class Plotted:
    """Numbers in `data`, a tidy DataFrame, and their picture from `figure()`."""

    data: pd.DataFrame
    title: str
    #: Draws `data` with named axes and a legend. The title is added here.
    draw: Callable[[pd.DataFrame], go.Figure]

    def figure(self) -> go.Figure:
        """A new Plotly figure of `data`. `interp.save` writes it at a paper's width."""
        return titled(self.draw(self.data), self.title)

    def __repr__(self) -> str:
        return f"{self.title}\n{self.data!r}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """The figure, with the numbers for a viewer that cannot draw it."""
        figure = self.figure()
        drawn = {"application/vnd.plotly.v1+json": json.loads(figure.to_json())}
        return drawn | {"text/html": self._repr_html_()} | figure._repr_mimebundle_()

    def _repr_html_(self) -> str:
        return self.data.to_html(max_rows=40, classes=["tex2jax_ignore", "mathjax_ignore"])
