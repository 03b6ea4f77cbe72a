"""Each internal signal against each behavioral outcome, raw and beyond a baseline."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float

from interp.errors import InterpError
from interp.stats.correlation import rank_correlation, strongest
from interp.stats.intervals import NotEstimable, floats
from interp.stats.layers import band_means, by_layer
from interp.stats.responses import STEP
from interp.stats.result import interval_columns
from interp.stats.tables import Row, Tables, typed

_COLUMNS = {
    **dict.fromkeys(["signal", "outcome", "level"], str),
    **dict.fromkeys(["layer", "head"], int),
    **dict.fromkeys(["estimate", "low", "high", *interval_columns("adjusted")], float),
    **dict.fromkeys(["n", "problems", "excluded"], int),
    "split": str,
    **dict.fromkeys(["p", "q", "detectable"], float),
    **dict.fromkeys(["reason", "words"], str),
}


@dataclass(frozen=True)
class Signal:
    """A number for each step, or for each of its layers or heads, to hold against behavior.

    `source` is "table.column", of a table with `problem_id`, `step` and perhaps `layer` and `head`.
    Or it is a function from the run to a frame that is indexed by problem and step, with one column
    or one for each layer or head.

    `against` holds "necessity", "stopping" or both. A signal must not give a behavior away: one of
    stopping may use nothing from after the step's end. `words` name it in a sentence.
    """

    name: str
    source: str | Callable[[Tables], pd.DataFrame]
    against: Sequence[str] = ("necessity",)
    words: str = ""

    def __post_init__(self) -> None:
        against = (self.against,) if isinstance(self.against, str) else tuple(self.against)
        object.__setattr__(self, "against", against)
        if not {*against} <= {"necessity", "stopping"}:
            raise InterpError(f"The signal {self.name} can be held against necessity or stopping.")
        if not (callable(self.source) or re.fullmatch(r"\w+\..+", str(self.source))):
            raise InterpError(f'The signal {self.name} needs a function or "table.column".')

    def read(self, tables: Tables) -> pd.DataFrame:
        """The frame, which is empty if nothing was measured."""
        if callable(self.source):
            return self.source(tables)
        table, _, column = self.source.partition(".")
        if table not in tables:
            return pd.DataFrame()
        present = next(tables.batches(table)).columns
        if missing := [name for name in ("problem_id", "step", column) if name not in present]:
            raise InterpError(f"The signal {self.name} needs a column {missing[0]!r} in {table}.")
        if axes := [name for name in ("layer", "head") if name in present]:
            return by_layer(tables, table, column, columns=axes)
        rows = tables.read(table, [*STEP, column]).dropna()
        return rows.astype({"step": int, column: float}).groupby(STEP).mean()


@dataclass(frozen=True)
class Outcome:
    """`rows` has `problem_id`, `source_id`, `split`, `value` and, below problem level, `step`."""

    name: str
    level: str
    rows: pd.DataFrame
    baseline: Float[np.ndarray, "row feature"]


@dataclass(frozen=True)
class Behavior:
    """Outcomes that signals are held against together, as all the tests of necessity are.

    `labels` has each outcome's label in the figure and its words in a sentence. `title` and
    `caption` are the figure's.
    """

    name: str
    words: str
    outcomes: Callable[[Tables], list[Outcome]]
    labels: Mapping[str, tuple[str, str]]
    title: str
    caption: str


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
                names["words"] = _in_words(signal, suffix, row)
                rows.append({"signal": signal.name + suffix, **names, **row})
    tested = [row for row in rows if "beyond" in row]
    chances = [row["beyond"].p for row in tested]
    corrected = scipy.stats.false_discovery_control(chances) if tested else []
    for row, q in zip(tested, np.atleast_1d(corrected), strict=True):
        row |= {"p": row["beyond"].p, "q": q, "detectable": row["beyond"].detectable(len(tested))}
    return typed(rows, _COLUMNS)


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
    return pd.concat(parts) if parts else pd.DataFrame(columns=["problem_id", "outcome", "signal"])


def baseline_features(rows: pd.DataFrame, *columns: np.ndarray) -> Float[np.ndarray, "row feature"]:
    """The `columns`, beside the rows' length and look-back."""
    look_back = floats(rows["look_back"])
    difficulty = [np.log1p(floats(rows["num_steps"])), np.log1p(look_back), look_back == 1]
    # A task without a length or a look-back has a constant there, which explains nothing.
    return np.nan_to_num(np.column_stack([*columns, *difficulty]).astype(float), posinf=0, neginf=0)


def _in_words(signal: Signal, suffix: str, row: Row) -> str:
    place = f" in the {suffix[1:]} layers" if suffix not in ("", "_best") else ""
    if "layer" in row:
        head = f"head {row['head']} of " if "head" in row else ""
        place = f" in {head}layer {row['layer']}"
    return (signal.words or signal.name.replace("_", " ")) + place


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
