"""Shaping tables into the tidy frames that the theme draws."""

from collections.abc import Mapping, Sequence

import pandas as pd

from interp.charts.cases import CASES, with_cases
from interp.stats.intervals import INTERVAL, NUMBER, Unit, mean_interval
from interp.stats.responses import STEP
from interp.stats.tables import Tables

# Figures with a mark for each step stop here, so a looping response cannot swamp them.
STEPS_SHOWN = 100
SOURCES_SHOWN = 12
POSITION = "Position (0 is the last written step)"
LAYERS = "Layer (-1 is the embedding)"
DEPTH = "Relative depth (0 is the embedding, 1 the last layer)"


def words(names: pd.Series) -> pd.Series:
    """`stopped_early` as `stopped early`."""
    return names.astype("string").str.replace("_", " ")


def stack(parts: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """The parts that have rows, one after another, with their names in a first `column`."""
    named = [part.assign(**{column: name}) for name, part in parts.items() if len(part)]
    if not named:
        return pd.DataFrame()
    frame = pd.concat(named, ignore_index=True)
    return frame[[column, *frame.columns.drop(column)]]


def means(
    frame: pd.DataFrame,
    values: Mapping[str, str],
    by: Sequence[str] = (),
    column: str = "measure",
    unit: Unit = NUMBER,
) -> pd.DataFrame:
    """Means with intervals of several columns. `values` maps a shown name to each column.

    `unit` is that of the columns that are not yes or no. Each mean comes with its `Cases`.
    """
    known = frame.dropna(subset=list(by))
    parts = {
        name: with_cases(mean_interval(known, value, by, unit=unit), known, by, value)
        for name, value in values.items()
        if known[value].notna().any()
    }
    return stack(parts, column)


def shares(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """The share of each value of `column` among the rows that have one, the commonest first."""
    known = frame.dropna(subset=[column])
    kinds = words(known[column])
    flags = {kind: kinds == kind for kind in kinds.value_counts().index}
    return means(known.filter(STEP).assign(**flags), {k: k for k in flags}, (), column)


def with_position(frame: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Adds `position`, counted back from the last written step so that all lengths line up."""
    written = tables.read("steps", ["problem_id", "step", "start"]).dropna()
    last = written.groupby("problem_id")["step"].max()
    position = frame["step"] - frame["problem_id"].map(last).astype("Int64")
    return frame.assign(position=position)[position.between(-STEPS_SHOWN, 0).fillna(False)]


def strongest_sources(tables: Tables, edges: pd.DataFrame, size: str) -> pd.DataFrame:
    """For a panel's bars: each step's largest edges by `size`, and its true operands, in order."""
    steps = pd.DataFrame(columns=[*STEP, "operands", "live"])
    if "steps" in tables:
        steps = tables.read("steps", list(steps), problem_id=edges["problem_id"].unique())
    # The answer's operand is the last step that the result depends on.
    returned = steps[steps["live"].isin([True])].groupby("problem_id")["step"].max()
    read = steps.explode("operands").rename(columns={"operands": "source"})[[*STEP, "source"]]
    operands = pd.concat([read.dropna(), returned.reset_index(name="source")])
    operands["tag"] = "true operand"
    whole = {"step": "Int64", "source": "Int64"}
    edges = edges.astype(whole).merge(operands.astype(whole).drop_duplicates(), how="left")
    edges = edges.sort_values(size, key=abs, ascending=False)
    shown = (edges.groupby(STEP, dropna=False).cumcount() < SOURCES_SHOWN) | edges["tag"].notna()
    rows = edges[shown].sort_values("source")[[*STEP, "source", size, "tag"]]
    return rows.rename(columns={"source": "earlier_step"})


def labelled(rows: pd.DataFrame, **keys: pd.Series) -> pd.DataFrame:
    """The rows' estimates, intervals and cases, under `keys`."""
    return pd.DataFrame({name: key.loc[rows.index] for name, key in keys.items()}).join(
        rows.filter([*INTERVAL, CASES])
    )


def as_estimate(rows: pd.DataFrame, column: str = "baseline") -> pd.DataFrame:
    """A comparison value as an estimate of its own. The table's interval is of the difference."""
    return rows.assign(estimate=rows[column], low=float("nan"), high=float("nan"))
