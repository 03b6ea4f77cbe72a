"""Shaping tables into the tidy frames that the theme draws."""

from collections.abc import Mapping, Sequence

import pandas as pd

from interp.stats.intervals import mean_interval
from interp.stats.tables import Tables

# Figures with a mark for each step stop here, so a looping response cannot swamp them.
STEPS_SHOWN = 100
POSITION = "Position (0 is the last written step)"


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
) -> pd.DataFrame:
    """Means with intervals of several columns. `values` maps a shown name to each column."""
    known = frame.dropna(subset=list(by))
    parts = {
        name: mean_interval(known, value, by)
        for name, value in values.items()
        if known[value].notna().any()
    }
    return stack(parts, column)


def shares(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """The share of each value of `column` among the rows that have one, the commonest first."""
    known = frame.dropna(subset=[column])
    kinds = words(known[column])
    flags = {kind: kinds == kind for kind in kinds.value_counts().index}
    return means(known[["problem_id"]].assign(**flags), {k: k for k in flags}, (), column)


def with_position(frame: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Adds `position`, counted back from the last written step so that all lengths line up."""
    written = tables.read("steps", ["problem_id", "step", "start"]).dropna()
    last = written.groupby("problem_id")["step"].max()
    position = frame["step"] - frame["problem_id"].map(last).astype("Int64")
    return frame.assign(position=position)[position.between(-STEPS_SHOWN, 0).fillna(False)]
