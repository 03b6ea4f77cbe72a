"""AUROC, rank correlation and ratios, on a sample and on resamples of its problems."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from scipy import sparse, special

from interp.stats.intervals import MIN_PROBLEMS, detectable

DRAWS = 1000
# Resamples x rows at a time. More would not stay in the processor's cache.
_BLOCK = 60_000

# A statistic of the sample itself, followed by that of each resample.
Draws = Float[np.ndarray, " draw"]
Counts = Float[np.ndarray, "draw problem"]


def auroc(
    labels: Bool[np.ndarray, " row"],
    scores: Float[np.ndarray, "row *method"],
    strata: ArrayLike | None = None,
) -> np.ndarray:
    """How often a positive outscores a negative of its own stratum. NaN with no such pair."""
    wins, pairs, codes = np.zeros(scores.shape[1:]), 0, _codes(strata, len(labels))
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], range(codes.max(initial=-1) + 1))
    for rows in np.split(order, starts)[1:]:
        positive = labels[rows]
        count = int(positive.sum())
        ranks = scipy.stats.rankdata(scores[rows], axis=0)
        wins += ranks[positive].sum(0) - count * (count + 1) / 2
        pairs += count * (len(rows) - count)
    return _divide(wins, pairs)


class Resamples:
    """Seeded resamples of the problems behind some rows.

    A resample is a count per problem, so a statistic is computed for all of them at once, where
    SciPy's `bootstrap` would rank the rows again for each. All statistics of one object share the
    resamples, which makes their differences paired.
    """

    def __init__(self, sources: pd.Series, seed: int):
        self._problem, names = pd.factorize(sources, sort=True)
        self._counts = _counts(len(names), seed)
        self.size = {"n": len(sources), "problems": len(names)}

    def ratio(self, above: ArrayLike, below: ArrayLike = 1.0) -> Draws:
        """The ratio of two sums over rows: by default, the mean."""
        return _divide(*(self._counts @ self._sums(values) for values in (above, below)))

    def auroc(
        self,
        labels: Bool[np.ndarray, " row"],
        scores: Float[np.ndarray, " row"],
        strata: ArrayLike | None = None,
    ) -> Draws:
        """The resamples are NaN, which gives no interval, if few problems have one of the labels.

        Resampling one negative only repeats it, and would make a lucky ranking look certain.
        """
        codes = _codes(strata, len(labels))
        rows = np.flatnonzero(codes >= 0)
        # One row of levels holds each stratum's scores in turn, lowest first.
        keys = codes * len(labels) + np.unique(scores, return_inverse=True)[1]
        tallies = [self._tally(keys, rows, side[rows])[0] for side in (labels, ~labels)]
        starts = np.unique(np.unique(keys[rows]) // max(1, len(labels)), return_index=True)[1]

        def statistic(counts: Counts) -> Draws:
            positive, negative = (counts @ tally for tally in tallies)
            positives, negatives = (np.add.reduceat(n, starts, 1) for n in (positive, negative))
            across_strata = (positives * (negatives.cumsum(1) - negatives)).sum(1)
            wins = (positive * _midranks(negative)).sum(1) - across_strata
            return _divide(wins, (positives * negatives).sum(1))

        draws = self._in_blocks(statistic)
        if min(np.count_nonzero(self._sums(side)) for side in (labels, ~labels)) < MIN_PROBLEMS:
            draws[1:] = np.nan
        return draws

    def spearman(
        self, first: Float[np.ndarray, " row"], second: Float[np.ndarray, " row"]
    ) -> Draws:
        rows = np.arange(len(first))
        tallies = [self._tally(values, rows, np.ones(len(rows))) for values in (first, second)]

        def statistic(counts: Counts) -> Draws:
            weight = counts[:, self._problem]
            middle = weight.sum(1, keepdims=True) / 2
            a, b = (_midranks(counts @ tally)[:, level] - middle for tally, level in tallies)
            spread = np.sqrt((weight * a * a).sum(1) * (weight * b * b).sum(1))
            return _divide((weight * a * b).sum(1), spread)

        return self._in_blocks(statistic)

    def _sums(self, values: ArrayLike) -> Float[np.ndarray, " problem"]:
        weights = np.broadcast_to(np.asarray(values, float), self._problem.shape)
        return np.bincount(self._problem, weights, self._counts.shape[1])

    def _tally(
        self, values: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Each problem's weight at each distinct value, lowest first, and each row's column."""
        distinct, level = np.unique(values[rows], return_inverse=True)
        shape = (self._counts.shape[1], len(distinct))
        return sparse.csr_array((weights.astype(float), (self._problem[rows], level)), shape), level

    def _in_blocks(self, statistic: Callable[[Counts], Draws]) -> Draws:
        blocks = min(DRAWS, 1 + DRAWS * len(self._problem) // _BLOCK)
        return np.concatenate([statistic(part) for part in np.array_split(self._counts, blocks)])

    def interval(self, draws: Draws, name: str | None = None) -> dict[str, float]:
        """`estimate, low, high`, or `NAME, NAME_low, NAME_high`. Too few problems give no ends."""
        defined, count = draws[1:][np.isfinite(draws[1:])], self.size["problems"]
        low = high = np.nan
        if count >= MIN_PROBLEMS and len(defined):
            # Resamples of a small sample spread too little, so the tails are those at which a
            # mean's interval would be Student's. The ends are still values that can occur.
            tail = special.ndtr(special.stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
            low, high = np.quantile(defined, [tail, 1 - tail])
        keys = (name, f"{name}_low", f"{name}_high") if name else ("estimate", "low", "high")
        return dict(zip(keys, map(float, (draws[0], low, high)), strict=True))

    def summary(self, draws: Draws, baseline: Draws | None = None) -> dict[str, float]:
        """The interval and the sample's size.

        A `baseline` adds the paired `gain` over it, and the smallest gain that is `detectable`.
        """
        row = self.interval(draws) | self.size
        if baseline is not None:
            row |= {"baseline": float(baseline[0]), **self.interval(draws - baseline, "gain")}
            row["detectable"] = detectable(row["gain_low"], row["gain_high"])
        return row


@lru_cache(maxsize=4)
def _counts(problems: int, seed: int) -> Counts:
    if not problems:
        return np.zeros((1 + DRAWS, 0))
    drawn = np.random.default_rng(seed).multinomial(problems, [1 / problems] * problems, DRAWS)
    return np.vstack([np.ones(problems), drawn])


def _codes(strata: ArrayLike | None, size: int) -> np.ndarray:
    """Each row's stratum as a number from 0, or -1 where it is missing."""
    return np.zeros(size, int) if strata is None else pd.factorize(np.asarray(strata))[0]


def _midranks(weights: Float[np.ndarray, "draw level"]) -> Float[np.ndarray, "draw level"]:
    return weights.cumsum(1) - weights / 2


def _divide(above: np.ndarray, below: np.ndarray | int) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below != 0)
