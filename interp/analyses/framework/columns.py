"""What is known of each problem and each step, as the columns that results can be split by."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from interp.analyses.framework import catalog
from interp.stats.associations import Signal
from interp.stats.layers import band_means
from interp.stats.responses import STEP, problem_of
from interp.stats.tables import Tables

#: The tables that hold the other columns of a user's file, and the signals of users' analyses.
FILE_COLUMNS, USER_SIGNALS = "file_columns", "user_signals"
# Whole texts and token ids, which nothing is split by.
_BULKY = ("prompt", "response", "response_ids", "algorithm", "definition")


def problem_columns(tables: Tables) -> pd.DataFrame:
    """A row for each response that has no error, with the columns of the user's file."""
    return tables.remembered("columns", ["problems", FILE_COLUMNS], lambda: _of_problems(tables))


def _of_problems(tables: Tables) -> pd.DataFrame:
    names = [name for name in next(tables.batches("problems")) if name not in _BULKY]
    rows = tables.read("problems", list(dict.fromkeys([*names, "source_id", "error"])))
    rows = rows.assign(source_id=problem_of(rows))[rows["error"].isna()]
    if FILE_COLUMNS in tables:
        rows = _joined(rows, tables.read(FILE_COLUMNS), ["problem_id"], "file_")
    return rows


def step_columns(tables: Tables, signals: bool = False) -> pd.DataFrame:
    """Each step, with its `position` from 0 to 1, its problem's columns, and perhaps `signals`."""
    if "steps" not in tables:
        return pd.DataFrame(columns=STEP)
    steps = tables.read("steps")
    steps["position"] = steps["step"] / steps.groupby("problem_id")["step"].transform("max")
    if "operator" not in steps:
        # Earlier releases stored the operator only in the procedure's text.
        texts = tables.read("problems", ["problem_id", "algorithm"]).astype("string")
        pattern = r"Step (?P<step>\d+): S\d+ = S\d+ (?P<operator>\S) S\d+"
        lines = texts.set_index("problem_id")["algorithm"].str.extractall(pattern).reset_index()
        steps = steps.merge(lines.astype({"step": int})[[*STEP, "operator"]], how="left")
    steps = _joined(steps, problem_columns(tables), ["problem_id"], "problem_")
    if signals:
        built_in = [signal for analysis in catalog.analyses() for signal in analysis.signals]
        steps = _joined(steps, signal_columns(tables, built_in), STEP, "signal_")
    if signals and USER_SIGNALS in tables:
        steps = _joined(steps, tables.read(USER_SIGNALS), STEP, "signal_")
    return steps


def signal_columns(tables: Tables, signals: Iterable[Signal]) -> pd.DataFrame:
    """Each signal by step. One by layer is its mean over all blocks, and over each third."""
    columns = {}
    for signal in signals:
        if (frame := signal.read(tables)).empty:
            continue
        frame = frame.astype(float).rename_axis(STEP)
        if "layer" in frame.columns.names:
            blocks = frame.columns.get_level_values("layer") >= 0
            columns[signal.name] = frame.loc[:, blocks].mean(axis=1)
            columns |= {f"{signal.name}_{band}": mean for band, mean in band_means(frame).items()}
        else:
            # A layer that is never reached counts as the one after the last.
            columns[signal.name] = frame.iloc[:, 0].replace(np.inf, tables.model.get("layers"))
    return pd.DataFrame(columns, dtype=float).reset_index() if columns else pd.DataFrame()


def measured_by(name: object) -> str:
    """A sentence to end a message with, if `name` is the signal of a built-in analysis."""
    for analysis in catalog.analyses():
        if any(name == signal.name for signal in analysis.signals):
            return f" It is a signal of the analysis {analysis.name}."
    return ""


def _joined(rows: pd.DataFrame, more: pd.DataFrame, on: list[str], prefix: str) -> pd.DataFrame:
    """The rows with more columns. One whose name is taken gets the prefix."""
    if more.empty:
        return rows
    names = {}
    for name in more.columns.intersection(rows.columns).drop(on):
        names[name] = name
        while names[name] in rows or names[name] in more:
            names[name] = prefix + names[name]
    return rows.merge(more.rename(columns=names), how="left", on=on)
