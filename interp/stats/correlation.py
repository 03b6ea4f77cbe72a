"""Rank correlation beyond a baseline, with an interval from resampling whole problems.

The resampling is a jackknife, which refits the baseline with each problem left out. With a few
dozen problems it holds its level better than a bootstrap or a sandwich estimate does. SciPy and
statsmodels have no jackknife over clusters, and one around their regressions would refit each of a
run's hundreds of tests a hundred times; here each refit is a subtraction of small matrices.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from jaxtyping import Float, Int, Shaped

from interp.stats.intervals import MIN_PROBLEMS, NotEstimable

# What is left with one problem out must still be enough for an interval.
_FEWEST = MIN_PROBLEMS + 1
# Beyond this many, problems are left out in seeded groups: the interval is as good, and cheaper.
_MAX_GROUPS = 100
_MIN_FREEDOM = 3
_TINY = 1e-7


@dataclass(frozen=True)
class Correlation:
    estimate: float
    low: float
    high: float
    p: float
    #: The standard error of Fisher's z, and its degrees of freedom.
    error: float
    freedom: float

    def detectable(self, tests: int) -> float:
        """The smallest true correlation that would stand out from `tests` four times in five."""
        errors = scipy.stats.t.ppf([1 - 0.025 / tests, 0.8], self.freedom).sum()
        return float(np.tanh(errors * self.error))


def rank_correlation(
    signal: Float[np.ndarray, " row"],
    outcome: Shaped[np.ndarray, " row"],
    baseline: Float[np.ndarray, "row feature"],
    problems: Int[np.ndarray, " row"],
    seed: int,
) -> Correlation:
    """The correlation of the two ranks, less what `baseline` explains of each.

    With no baseline features this is Spearman's correlation.
    """
    names, problems = np.unique(problems, return_inverse=True)
    if len(names) < _FEWEST:
        raise NotEstimable(f"it needs {_FEWEST} problems and has {len(names)}")
    basis = _basis(baseline)
    y = _residual_ranks(outcome[:, None], basis, "outcome")
    x = _residual_ranks(signal[:, None], basis, "signal")

    # When a few problems hold all the variation, as with a rare outcome, only they count.
    shares = {"outcome": np.bincount(problems, y[:, 0] ** 2)}
    shares["signal"] = np.bincount(problems, x[:, 0] ** 2)
    effective = {name: 1 / (share**2).sum() for name, share in shares.items()}
    scarce = min(effective, key=effective.__getitem__)
    groups = min(len(names), _MAX_GROUPS)
    freedom = min(effective[scarce], groups) - 1
    group_of = np.random.default_rng(seed).permutation(len(names))[problems] % groups
    left_out = _fisher(_leave_one_out(np.hstack([basis, x, y]), group_of))
    if freedom < _MIN_FREEDOM or np.isnan(left_out).any():
        raise NotEstimable(f"the {scarce} varies in too few problems")

    estimate = np.clip(x[:, 0] @ y[:, 0], -1, 1)
    centre, error = _fisher(estimate), max(np.sqrt((groups - 1) * left_out.var()), _TINY)
    margin = scipy.stats.t.ppf(0.975, freedom) * error
    low, high = np.tanh([centre - margin, centre + margin])
    p = 2 * scipy.stats.t.sf(abs(centre) / error, freedom)
    ends = float(min(low, estimate)), float(max(high, estimate))
    return Correlation(float(estimate), *ends, p, error, freedom)


def strongest(
    candidates: Float[np.ndarray, "row candidate"],
    outcome: Shaped[np.ndarray, " row"],
    baseline: Float[np.ndarray, "row feature"],
) -> int:
    """The candidate whose rank correlation beyond the baseline is furthest from 0."""
    if len(outcome) == 0:
        raise NotEstimable("there are no rows")
    basis = _basis(baseline)
    y = _residual_ranks(outcome[:, None], basis, "outcome")
    return int(np.abs(y.T @ _residual_ranks(candidates, basis, "signal")).argmax())


def _basis(baseline: Float[np.ndarray, "row feature"]) -> Float[np.ndarray, "row direction"]:
    """Orthonormal columns that span a constant and the features, which may repeat one another."""
    features = np.hstack([np.ones((len(baseline), 1)), baseline - baseline.mean(axis=0)])
    sizes, directions = np.linalg.eigh(features.T @ features)
    keep = sizes > 1e-10 * sizes[-1]
    return features @ (directions[:, keep] / np.sqrt(sizes[keep]))


def _residual_ranks(
    values: Shaped[np.ndarray, "row column"], basis: Float[np.ndarray, "row direction"], name: str
) -> Float[np.ndarray, "row column"]:
    """What the basis leaves of each column's ranks, at length 1, or 0 if it leaves nothing."""
    if (values == values[0]).all():
        raise NotEstimable(f"the {name} does not vary")
    if len(values) - basis.shape[1] <= _MIN_FREEDOM:
        raise NotEstimable("there are too few rows to fit the baseline")
    ranks = scipy.stats.rankdata(values.astype(float), axis=0)
    ranks -= ranks.mean(axis=0)
    rest = ranks - basis @ (basis.T @ ranks)
    lengths = np.linalg.norm(rest, axis=0)
    left = lengths > 1e-4 * np.linalg.norm(ranks, axis=0)
    if not left.any():
        raise NotEstimable(f"the baseline alone determines the {name}")
    return rest / np.where(left, lengths, np.inf)


def _leave_one_out(
    columns: Float[np.ndarray, "row column"], groups: Int[np.ndarray, " row"]
) -> Float[np.ndarray, " group"]:
    """Without each group in turn, the last two columns' correlation given the others."""
    blocks = np.split(columns[np.argsort(groups)], np.bincount(groups).cumsum()[:-1])
    products = np.stack([block.T @ block for block in blocks])
    rest = products.sum(axis=0) - products
    # The ridge matters only when a feature occurs in no other group.
    given = rest[:, :-2, :-2] + 1e-9 * np.eye(columns.shape[1] - 2)
    pair = rest[:, -2:, -2:] - rest[:, -2:, :-2] @ np.linalg.solve(given, rest[:, :-2, -2:])
    variances = np.diagonal(pair, axis1=1, axis2=2)
    return pair[:, 0, 1] / np.sqrt(np.where(variances > _TINY, variances, np.nan).prod(axis=1))


def _fisher(correlation: np.ndarray | float) -> np.ndarray:
    return np.arctanh(np.clip(correlation, _TINY - 1, 1 - _TINY))
