"""What the report knows about one figure."""

import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import plotly.io as pio

from interp.charts.cases import CASES, with_cases
from interp.stats.tables import Tables

Source = TypeVar("Source")
#: The section of the figure that a report opens with. Its numbers name one problem.
FEATURED = "featured-graph"


@dataclass(frozen=True)
class Chart(Generic[Source]):
    """A figure in two halves: the numbers, from a run's `Tables`, and their drawing.

    `numbers` is called only when every table in `needs` has rows. It returns an empty frame when
    they hold nothing to show, and the figure is then left out. `draw` sees nothing but that frame,
    so the exported CSV is all that is behind the figure. `caption` says how to read it. A
    sentence of it with [words in brackets] is shown only where the numbers have such a label.

    A mark leads to problems if its row has `Cases`, which `means` and `with_cases` give it.
    """

    name: str
    title: str
    caption: str
    needs: tuple[str, ...]
    numbers: Callable[[Source], pd.DataFrame]
    draw: Callable[[pd.DataFrame], go.Figure]
    #: Whether a share leads first to every problem that it counts, and not to those it holds for.
    lists_all: bool = False
    #: Whether `numbers` takes several runs by name, and not one.
    compares: bool = False
    #: Where it stands in the report: by default, with the analysis that has it.
    section: str = ""

    def fits(self, tables: Tables) -> bool:
        return all(name in tables for name in self.needs)

    def caption_for(self, numbers: pd.DataFrame) -> str:
        cells = numbers.select_dtypes(exclude="number").drop(columns=CASES, errors="ignore")
        labels = " ".join({*map(str, [*numbers, *cells.to_numpy().flat])})
        labels = re.sub("[_-]", " ", labels.lower())
        sentences = re.split(r"(?<=[.?]) ", self.caption)
        needed = {
            text: re.findall(r"\[(.*?)]", text.replace("-", " ").lower()) for text in sentences
        }
        shown = (text for text in sentences if all(words in labels for words in needed[text]))
        return re.sub(r"[][]", "", " ".join(shown))


Runs = Mapping[str, Tables]
RunChart = Chart[Tables]


def result_chart(
    name: str,
    table: str,
    title: str,
    caption: str,
    shape: Callable[[pd.DataFrame], pd.DataFrame],
    draw: Callable[[pd.DataFrame], go.Figure],
    behind: Callable[[Tables], pd.DataFrame] | None = None,
) -> RunChart:
    """A figure of one `Result`, whose estimated rows `shape` turns into the numbers.

    `behind` gives what the estimates are computed from: `problem_id`, perhaps `step`, a yes-or-no
    `hit` if they are shares, and those of the result's columns that tell its rows' problems apart.
    """

    def numbers(tables: Tables) -> pd.DataFrame:
        rows = tables.read(table).dropna(subset="estimate")
        if behind and len(rows) and "problems" in tables:
            cases = behind(tables)
            keys = [column for column in cases if column in rows]
            rows = with_cases(rows, cases, keys, "hit" if "hit" in cases else None)
        return shape(rows).reset_index(drop=True) if len(rows) else pd.DataFrame()

    return Chart(name, title, caption, (table,), numbers, draw)


def figure_chart(name: str, section: str, make: Callable[[Tables], go.Figure]) -> RunChart:
    """A figure that is made in one piece. Its numbers are those that its traces hold."""

    def numbers(tables: Tables) -> pd.DataFrame:
        figure = make(tables)
        parts = [_points(trace) for trace in figure.data]
        frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        frame.attrs["figure"] = figure.to_json()
        return frame

    title = name.replace("_", " ").capitalize()
    return Chart(
        name, title, "", (), numbers, lambda f: pio.from_json(f.attrs["figure"]), section=section
    )


def _points(trace: Any) -> pd.DataFrame:
    """A row for each point of a trace or cell of a heatmap, and one for a trace of another kind."""
    arrays = {key: trace[key] for key in "xyz" if key in trace and trace[key] is not None}
    arrays = {key: _array(values) for key, values in arrays.items()}
    if "z" in arrays and arrays["z"].ndim == 2:
        height, width = arrays["z"].shape
        across, down = (
            arrays.get("x", range(width))[:width],
            arrays.get("y", range(height))[:height],
        )
        arrays = {"x": np.tile(across, height), "y": np.repeat(down, width), "z": arrays["z"]}
    columns = {key: pd.Series(values.ravel()) for key, values in arrays.items()}
    return pd.DataFrame(columns or {"x": [None]}).assign(series=trace.name)


def _array(values: Any) -> np.ndarray:
    if not isinstance(values, Mapping):
        return np.asarray(values, object)
    # A figure that was read from JSON holds its arrays as Plotly packs them.
    shape = [int(size) for size in str(values.get("shape", -1)).split(",")]
    return np.frombuffer(b64decode(values["bdata"]), values["dtype"]).reshape(shape)
