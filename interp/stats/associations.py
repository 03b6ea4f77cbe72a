"""Each internal signal against each behavioral outcome, raw and beyond a baseline."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy
from jaxtyping import Bool, Float

from interp.stats.correlation import rank_correlation, strongest
from interp.stats.intervals import NotEstimable, floats
from interp.stats.layers import band_means
from interp.stats.result import interval_columns
from interp.stats.tables import FLOAT, INT, TEXT, Row, Tables, typed

_SCHEMA = pa.schema(
    [
        *((name, TEXT) for name in ("signal", "outcome", "level")),
        *((name, INT) for name in ("layer", "head")),
        *((name, FLOAT) for name in ("estimate", "low", "high")),
        *interval_columns("adjusted"),
        *((name, INT) for name in ("n", "problems", "excluded")),
        ("split", TEXT),
        *((name, FLOAT) for name in ("p", "q", "detectable")),
        ("reason", TEXT),
    ]
)


@dataclass(frozen=True)
class Signal:
    """`read` gives a frame indexed by problem and step, and an empty one if nothing was measured.

    It has one column, or one per layer, or one per layer and head. `against` names the behaviors
    that the signal is tested on. It must not give one of them away: a signal of stopping may use
    nothing from after the step's end.
    """

    name: str
    read: Callable[[Tables], pd.DataFrame]
    against: tuple[str, ...]
    words: str


@dataclass(frozen=True)
class Outcome:
    """`rows` has `problem_id`, `source_id`, `split`, `value` and, below problem level, `step`."""

    name: str
    level: str
    rows: pd.DataFrame
    baseline: Float[np.ndarray, "row feature"]


def association_table(
    tables: Tables, signals: Iterable[Signal], outcomes: Mapping[str, Sequence[Outcome]]
) -> pd.DataFrame:
    """One row per outcome and signal: in each band of layers, and at its best layer or head.

    `outcomes` has those of each behavior.
    """
    rows = []
    for signal in signals:
        wanted = [outcome for name in signal.against for outcome in outcomes[name]]
        wanted = [outcome for outcome in wanted if outcome.rows["value"].notna().any()]
        if not wanted or (frame := signal.read(tables)).empty:
            continue
        for outcome in wanted:
            for suffix, row in _associate(_align(frame, outcome), outcome, tables.seed):
                names = {"outcome": outcome.name, "level": outcome.level}
                rows.append({"signal": signal.name + suffix, **names, **row})
    tested = [row for row in rows if "beyond" in row]
    chances = [row["beyond"].p for row in tested]
    corrected = scipy.stats.false_discovery_control(chances) if tested else []
    for row, q in zip(tested, np.atleast_1d(corrected), strict=True):
        row |= {"p": row["beyond"].p, "q": q, "detectable": row["beyond"].detectable(len(tested))}
    return typed(rows, _SCHEMA)


def association_cases(
    tables: Tables, signals: Iterable[Signal], outcomes: Sequence[Outcome]
) -> pd.DataFrame:
    """The `problem_id`s that each `signal` and `outcome` of the table is estimated on."""
    parts = []
    for signal in signals:
        if (frame := signal.read(tables)).empty:
            continue
        layered = "layer" in frame.columns.names
        for outcome in outcomes:
            measured = _align(frame, outcome).notna().any(axis=1).to_numpy()
            rows = outcome.rows[measured & outcome.rows["value"].notna()]
            rows = rows[["problem_id", "split"]].drop_duplicates().assign(outcome=outcome.name)
            suffixes = [f"_{band}" for band in band_means(frame[:0])] if layered else [""]
            parts += [rows.assign(signal=signal.name + suffix) for suffix in suffixes]
            parts.append(rows[rows["split"].isin(["test"])].assign(signal=f"{signal.name}_best"))
    return pd.concat(parts)


def baseline_features(rows: pd.DataFrame, *columns: np.ndarray) -> Float[np.ndarray, "row feature"]:
    """The `columns`, beside the rows' length and look-back."""
    look_back = floats(rows["look_back"])
    difficulty = [np.log1p(floats(rows["num_steps"])), np.log1p(look_back), look_back == 1]
    # A task without a length or a look-back has a constant there, which explains nothing.
    return np.nan_to_num(np.column_stack([*columns, *difficulty]).astype(float), posinf=0, neginf=0)


def _align(frame: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """The signal for each row of the outcome."""
    rows = outcome.rows
    if outcome.level == "problem":
        # A mean over the written steps would carry how many there are, which is the outcome.
        # The signal's earliest step is the same place in every problem.
        rows = rows.assign(step=frame.index.get_level_values(1).min())
    return frame.reindex(pd.MultiIndex.from_frame(rows[["problem_id", "step"]]))


def _associate(frame: pd.DataFrame, outcome: Outcome, seed: int) -> Iterator[tuple[str, Row]]:
    everyone = np.ones(len(frame), bool)
    if "layer" not in frame.columns.names:
        yield "", _estimate(frame.iloc[:, 0].to_numpy(), outcome, everyone, seed) | {"split": "all"}
        return
    for band, means in band_means(frame).items():
        yield f"_{band}", _estimate(means.to_numpy(), outcome, everyone, seed) | {"split": "all"}
    yield "_best", _best(frame, outcome, seed) | {"split": "test"}


def _best(frame: pd.DataFrame, outcome: Outcome, seed: int) -> Row:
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
) -> Row:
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
    return row | {"adjusted": beyond.estimate, **interval, "beyond": beyond}
