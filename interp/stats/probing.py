"""A linear probe: labels as ridge targets, the penalty chosen on dev, and the score on test."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from interp.stats.holdout import FOLDS, assign_folds, require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.resamples import Resamples, auroc
from interp.stats.result import share
from interp.stats.ridge import PENALTIES, Vectors, ridge_predictions
from interp.stats.tables import Row

_SHUFFLES = 20
# Each class takes a column. Those past the commonest are never guessed.
_MAX_CLASSES = 200


class Probe:
    """A label, or none, for each of some `rows`, which have `source_id` and `split`.

    Two values are scored by "auroc", other texts by "accuracy", and other numbers by "r2".
    """

    def __init__(self, rows: pd.DataFrame, labels: pd.Series, seed: int):
        self.rows, self.seed, labels = rows, seed, labels.convert_dtypes()
        self.dev = (labels.notna() & (rows["split"] == "dev")).to_numpy(bool)
        self.test = labels.notna().to_numpy() & ~self.dev
        require_problems(rows[self.dev], "training problems have a label", FOLDS)
        for split, among in (("training", self.dev), ("test", self.test)):
            if len(values := labels[among].unique()) < 2:
                only = f"every label is {values[0]}" if len(values) else "none has a label"
                raise NotEstimable(f"in the {split} problems {only!s:.80}")
        #: Turns guesses into the labels' own terms. Of two classes, a high score means the greater.
        self.decoded: Callable[[np.ndarray], Any] = np.asarray
        if labels.nunique() == 2:
            self.metric, self.truth = "auroc", floats(labels == labels.max())
        elif pd.api.types.is_numeric_dtype(labels):
            mean, spread = floats(labels[self.dev]).mean(), floats(labels[self.dev]).std()
            self.metric, self.truth = "r2", (floats(labels) - mean) / spread
            self.decoded = lambda guesses: mean + spread * guesses
        else:
            # Class 0 is the commonest in dev, and one that is never guessed is -1.
            classes = labels[self.dev].value_counts().index[:_MAX_CLASSES]
            self.metric, self.truth = "accuracy", classes.get_indexer(labels)
            self.decoded = classes.take

    def shuffled(self) -> list["Probe"]:
        """Copies with the dev labels permuted: by whole problems, if each has just one label.

        One shuffle can lean by chance on a strong direction that tracks the label, so a label that
        takes a single column gets many.
        """
        units = pd.factorize(self.rows["source_id"][self.dev])[0]
        if pd.Series(self.truth[self.dev]).groupby(units).nunique().max() > 1:
            units = np.arange(len(units))
        labels = self.truth[self.dev][np.unique(units, return_index=True)[1]]
        rng = np.random.default_rng(self.seed)
        controls = [copy(self) for _ in range(1 if self.metric == "accuracy" else _SHUFFLES)]
        for control in controls:
            control.truth = self.truth.copy()
            control.truth[self.dev] = rng.permutation(labels)[units]
        return controls

    def targets(self) -> Float[np.ndarray, "row column"]:
        """What the regression is to predict. The test rows' labels are withheld."""
        columns = self.truth[:, None]
        if self.metric == "accuracy":
            columns = columns == np.arange(self.truth.max() + 1)
        return np.where(self.dev[:, None], columns.astype(np.float32), np.nan)

    def quality(self, guesses: np.ndarray, among: Bool[np.ndarray, " row"]) -> float:
        """The metric on some rows."""
        truth, guesses = self.truth[among], guesses[among]
        if self.metric == "r2":
            return 1 - np.mean((truth - guesses) ** 2) / truth.var()
        return float(
            auroc(truth > 0, guesses) if self.metric == "auroc" else np.mean(truth == guesses)
        )


@dataclass(frozen=True)
class Fit:
    """A probe's guess for every row, each by a regression that never saw the row's problem."""

    probe: Probe
    penalty: float
    guesses: np.ndarray
    #: What to choose by. Scores on few dev rows often tie, and then the smaller squared error wins.
    merit: tuple[float, float]
    #: The `row` of the same probe on shuffled labels, if that was asked for.
    shuffled: Row | None = None

    def row(self, among: Bool[np.ndarray, " row"] | bool = True) -> Row:
        """The score on the test rows, or some of them, with its interval and its gain on chance."""
        scored = self.probe.test & among
        truth, guesses = self.probe.truth[scored], self.guesses[scored]
        sources = self.probe.rows["source_id"][scored]
        draws = Resamples(sources, self.probe.seed)
        if self.probe.metric == "accuracy":
            row = share(pd.Series(truth == guesses, sources), pd.Series(truth == 0, sources))
        elif self.probe.metric == "auroc":
            area = draws.auroc(truth > 0, guesses)
            row = draws.summary(area, np.full_like(area, 0.5))
        else:
            errors = draws.ratio((truth - guesses) ** 2, (truth - truth.mean()) ** 2)
            row = draws.summary(1 - errors, np.zeros_like(errors))
        chosen = {"method": f"penalty {self.penalty:g}", "dev_score": self.merit[0]}
        return row | chosen | {"metric": self.probe.metric}


def fit_probes(
    probes: Sequence[Probe], vectors: Vectors, index: ArrayLike, shuffled: bool = False
) -> Iterator[Fit]:
    """Fit probes of the same rows on `vectors[index]`, as blocks of one regression's columns."""
    if not probes:
        return
    groups = [[probe, *(probe.shuffled() if shuffled else ())] for probe in probes]
    blocks = [probe.targets() for group in groups for probe in group]
    folds = assign_folds(probes[0].rows, probes[0].seed)
    predicted = ridge_predictions(vectors, np.asarray(index), np.hstack(blocks), folds)
    by_probe = iter(np.split(predicted, np.cumsum([block.shape[1] for block in blocks]), axis=2))
    for group in groups:
        fit, *controls = (_best_penalty(probe, next(by_probe)) for probe in group)
        yield replace(fit, shuffled=_null_row(controls)) if controls else fit


def _best_penalty(probe: Probe, predicted: Float[np.ndarray, "penalty row column"]) -> Fit:
    guesses = predicted.argmax(2) if probe.metric == "accuracy" else predicted[:, :, 0]
    errors = np.nanmean((predicted - probe.targets()) ** 2, axis=(1, 2))
    fits = (
        Fit(probe, penalty, guess.copy(), (probe.quality(guess, probe.dev), -float(error)))
        for penalty, guess, error in zip(PENALTIES, guesses, errors, strict=True)
    )
    return max(fits, key=lambda fit: fit.merit)


def _null_row(shuffles: Sequence[Fit]) -> Row:
    """The row of one shuffle, or the mean and 95% range of many."""
    row = shuffles[0].row()
    if len(shuffles) == 1:
        return row
    scores = [fit.probe.quality(fit.guesses, fit.probe.test) for fit in shuffles]
    low, high = np.quantile(scores, [0.025, 0.975])
    size = {key: row[key] for key in ("metric", "n", "problems")}
    return size | {"estimate": np.mean(scores), "low": low, "high": high}


def position_features(steps: pd.Series) -> tuple[np.ndarray, Vectors]:
    """For the control that knows only each row's step: an index, and one-hot vectors."""
    index, numbers = pd.factorize(steps, use_na_sentinel=False)
    return index, np.eye(len(numbers))
