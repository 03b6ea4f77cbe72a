"""Ridge regression on activations that need not fit in memory.

scikit-learn's `Ridge` gives the same predictions, but holds all rows at once and starts again for
each fold and penalty. Here they share one pass over the rows.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy import linalg

from interp.stats.holdout import FOLDS

# Per training row, on standardized activations. The largest is close to a difference of means.
PENALTIES = (0.01, 0.1, 1.0, 10.0)
_CHUNK = 1024


class VectorFile:
    """Vectors on disk, of which only the rows that are asked for are ever in memory."""

    def __init__(self, path: Path):
        self._path = path

    def append(self, vectors: Float[np.ndarray, "row d_model"]) -> None:
        self._row_type = np.dtype((vectors.dtype, vectors.shape[1:]))
        with self._path.open("ab") as file:
            vectors.tofile(file)

    def __getitem__(self, index: ArrayLike) -> Float[np.ndarray, "row d_model"]:
        # A map that stayed open would keep every page that it had read.
        return np.asarray(np.memmap(self._path, self._row_type, "r")[np.asarray(index)])


Vectors = VectorFile | np.ndarray


def ridge_predictions(
    vectors: Vectors,
    index: Int[np.ndarray, " row"],
    targets: Float[np.ndarray, "row column"],
    folds: Int[np.ndarray, " row"],
) -> Float[np.ndarray, "penalty row column"]:
    """Predict each row's targets from `vectors[index]`, by a fit that never saw its problem.

    A dev row is predicted from the other folds and a test row from all of dev. A missing target
    counts as the mean, so that all columns share one covariance matrix.
    """
    dev = np.flatnonzero(folds >= 0)
    width, read = _reader(vectors, index[dev])
    level = pd.DataFrame(targets[dev]).mean().fillna(0).to_numpy(np.float32)
    centred = np.nan_to_num(targets.astype(np.float32) - level)

    def chunks(fold: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in _chunks(np.flatnonzero(folds == fold)):
            yield rows, read(index[rows])

    grams = np.zeros((FOLDS, width, width), np.float32)
    crosses = np.zeros((FOLDS, width, targets.shape[1]), np.float32)
    sums = np.zeros((FOLDS, width), np.float32)
    for fold in range(FOLDS):
        for rows, x in chunks(fold):
            grams[fold] += x.T @ x
            crosses[fold] += x.T @ centred[rows]
            sums[fold] += x.sum(0)

    predictions = np.empty((len(PENALTIES), *targets.shape), np.float32)
    for fold in range(-1, FOLDS):
        others = [other for other in range(FOLDS) if other != fold]
        training = np.isin(folds, others)
        count, total = int(training.sum()), sums[others].sum(0)
        centre = total / count
        covariance = (sum(grams[other] for other in others) - np.outer(total, centre)) / count
        cross = (crosses[others].sum(0) - np.outer(centre, centred[training].sum(0))) / count
        penalized = (covariance + p * np.eye(width, dtype=np.float32) for p in PENALTIES)
        weights = np.stack([linalg.cho_solve(linalg.cho_factor(m), cross) for m in penalized])
        for rows, x in chunks(fold):
            predictions[:, rows] = (x - centre) @ weights + level
    return predictions


def _reader(vectors: Vectors, dev: np.ndarray) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
    """The number of features, and a function from indices to features standardized on dev."""
    mean = sum(vectors[part].sum(0, dtype=float) for part in _chunks(dev)) / len(dev)
    variance = sum(((vectors[part] - mean) ** 2).sum(0) for part in _chunks(dev)) / len(dev)
    # What varies only by rounding, as with the shape of a batch, must not be scaled up to a signal.
    varies = variance > 1e-10 * np.mean(variance + mean**2)
    scale = np.where(varies, np.sqrt(variance), np.inf).astype(np.float32)

    def standardized(index: np.ndarray) -> np.ndarray:
        return np.subtract(vectors[index], mean, dtype=np.float32) / scale

    if 2 * len(dev) > len(scale):
        return len(scale), standardized
    # Ridge weights lie in the span of the training rows, where the same fit costs far less.
    basis, _ = linalg.qr(standardized(dev).T, mode="economic")
    return len(dev), lambda index: standardized(index) @ basis


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
