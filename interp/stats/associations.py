"""Each internal signal against each behavioral outcome, raw and beyond a baseline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy import stats

from interp.stats.correlation import rank_correlation, strongest
from interp.stats.intervals import NotEstimable
from interp.stats.layers import band_means
from interp.stats.outcomes import Outcome, outcomes
from interp.stats.signals import SIGNALS
from interp.stats.tables import Tables

_COLUMNS = {
    **dict.fromkeys(["signal", "outcome", "level"], "string"),
    **dict.fromkeys(["layer", "head"], "Int64"),
    **dict.fromkeys(["estimate", "low", "high"], "float"),
    **dict.fromkeys(["adjusted", "adjusted_low", "adjusted_high"], "float"),
    **dict.fromkeys(["n", "problems", "excluded"], "Int64"),
    "split": "string",
    **dict.fromkeys(["p", "q"], "float"),
    "reason": "string",
}


def association_table(tables: Tables) -> pd.DataFrame:
    """One row per outcome and signal: in each band of layers, and at its best layer or head."""
    measured = outcomes(tables)
    rows = []
    for signal in SIGNALS:
        wanted = [outcome for outcome in measured if outcome.name in signal.outcomes]
        if not wanted or (frame := signal.read(tables)).empty:
            continue
        for outcome in wanted:
            for suffix, row in _associate(_align(frame, outcome), outcome, tables.seed):
                names = {"outcome": outcome.name, "level": outcome.level}
                rows.append({"signal": signal.name + suffix, **names, **row})
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    tested = table["p"].notna()
    table.loc[tested, "q"] = stats.false_discovery_control(table.loc[tested, "p"])
    return table


def _align(frame: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """The signal for each row of the outcome."""
    rows = outcome.rows
    if outcome.level == "problem":
        # A mean over the written steps would carry how many there are, which is the outcome.
        # The signal's earliest step is the same place in every problem.
        rows = rows.assign(step=frame.index.get_level_values(1).min())
    return frame.reindex(pd.MultiIndex.from_frame(rows[["problem_id", "step"]]))


def _associate(
    frame: pd.DataFrame, outcome: Outcome, seed: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    everyone = np.ones(len(frame), bool)
    if "layer" not in frame.columns.names:
        yield "", _estimate(frame.iloc[:, 0].to_numpy(), outcome, everyone, seed) | {"split": "all"}
        return
    for band, means in band_means(frame).items():
        yield f"_{band}", _estimate(means.to_numpy(), outcome, everyone, seed) | {"split": "all"}
    yield "_best", _best(frame, outcome, seed) | {"split": "test"}


def _best(frame: pd.DataFrame, outcome: Outcome, seed: int) -> dict[str, Any]:
    """Choose a layer or head on `dev`, and estimate on `test`."""
    candidates, values = frame.to_numpy(), outcome.rows["value"].to_numpy()
    dev, test = (outcome.rows["split"].isin([name]).to_numpy() for name in ("dev", "test"))
    dev = dev & ~np.isnan(values) & ~np.isnan(candidates).any(axis=1)
    try:
        best = strongest(candidates[dev], values[dev], outcome.baseline[dev])
    except NotEstimable as reason:
        counts = {"n": 0, "problems": 0, "excluded": test.sum()}
        return counts | {"reason": f"on the dev split, {reason}"}
    chosen = frame.columns.to_frame().iloc[best].to_dict()
    return chosen | _estimate(candidates[:, best], outcome, test, seed)


def _estimate(
    signal: Float[np.ndarray, " row"],
    outcome: Outcome,
    eligible: Bool[np.ndarray, " row"],
    seed: int,
) -> dict[str, Any]:
    values = outcome.rows["value"].to_numpy()
    keep = eligible & ~np.isnan(signal) & ~np.isnan(values)
    problems, names = pd.factorize(outcome.rows["source_id"][keep], sort=True)
    row = {"n": keep.sum(), "problems": len(names), "excluded": (eligible & ~keep).sum()}
    x, y, baseline = signal[keep], values[keep], outcome.baseline[keep]
    try:
        raw = rank_correlation(x, y, baseline[:, :0], problems, seed)
        row |= {"estimate": raw.estimate, "low": raw.low, "high": raw.high}
        beyond = rank_correlation(x, y, baseline, problems, seed)
    except NotEstimable as reason:
        return row | {"reason": str(reason)}
    interval = {"adjusted_low": beyond.low, "adjusted_high": beyond.high}
    return row | {"adjusted": beyond.estimate, **interval, "p": beyond.p}
