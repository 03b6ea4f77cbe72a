"""One probe: its labels, their codes, and how its guesses are chosen among and scored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analyses.signals.probes.targets import FLAGS, REMAINING, WORDS_FROM, codebooks
from interp.stats.holdout import require_problems
from interp.stats.intervals import NotEstimable, mean_interval
from interp.stats.learners import Fit, Scores, best_fit
from interp.stats.resamples import Resamples, auroc
from interp.stats.tables import Row

#: The accuracy from which a positive control counts as passed.
CONTROL_PASSES = 0.5
Codes = Float[np.ndarray, "row column"]


@dataclass(frozen=True)
class Probe:
    """One target on some rows. From `shuffle` 1 on, the labels of the dev rows are shuffled."""

    target: str
    rows: pd.DataFrame
    seed: int
    shuffle: int = 0

    @cached_property
    def dev(self) -> np.ndarray:
        return (self.rows[self.target].notna() & (self.rows["split"] == "dev")).to_numpy(bool)

    @cached_property
    def test(self) -> np.ndarray:
        return self.rows[self.target].notna().to_numpy() & ~self.dev

    @cached_property
    def labels(self) -> Scores:
        labels = self.rows[self.target].to_numpy(float, copy=True)
        if self.shuffle:
            rng = np.random.default_rng([self.seed, self.shuffle])
            labels[self.dev] = rng.permutation(labels[self.dev])
        return labels

    @cached_property
    def books(self) -> dict[str, np.ndarray]:
        return codebooks(self.target, self.labels)

    def encode(self, encoding: str) -> Codes:
        codes = self.books[encoding][np.nan_to_num(self.labels).astype(int)]
        return np.where(self.dev[:, None], codes, np.nan)

    def decode(self, encoding: str, codes: Codes) -> Scores:
        """The nearest label. A flag stays graded, so that it has an AUROC."""
        if self.target in FLAGS:
            return codes[:, 0]
        book = self.books[encoding].astype(np.float32)
        return np.argmax(codes @ book.T - (book**2).sum(1) / 2, axis=1).astype(float)

    def judge(self, guesses: Scores) -> float:
        labels, guesses = self.labels[self.dev], guesses[self.dev]
        return float(
            auroc(labels > 0, guesses) if self.target in FLAGS else np.mean(labels == guesses)
        )

    def choose(self, candidates: Mapping[str, Scores]) -> Fit:
        for split, rows in (("dev", self.dev), ("test", self.test)):
            require_problems(self.rows[["source_id"]][rows], f"{split} problems have this target")
            if np.ptp(self.labels[rows]) == 0:
                raise NotEstimable(f"the target does not vary in the {split} problems")
        return best_fit(candidates, self.judge)

    def score(self, candidates: Mapping[str, Scores]) -> Iterator[Row]:
        """Choose among the candidates' guesses on dev, and measure the choice on test."""
        fit = self.choose(candidates)
        chosen = {"method": fit.method, "dev_score": fit.dev_score}
        guesses = fit.scores
        if self.target in FLAGS:
            draws = Resamples(self.rows.loc[self.test, "source_id"], self.seed)
            area = draws.auroc(self.labels[self.test] > 0, guesses[self.test])
            yield chosen | {"metric": "auroc"} | draws.summary(area, np.full_like(area, 0.5))
            guesses = guesses >= _threshold(self.labels[self.dev] > 0, guesses[self.dev])
        yield chosen | {"metric": "accuracy"} | self._accuracy(guesses, self.test)
        if self.target not in (*FLAGS, REMAINING) and np.nanmax(self.labels) < WORDS_FROM:
            yield chosen | {"metric": "tens_accuracy"} | self._accuracy(guesses, self.test, 10)
        if self.target == "true_value" and (wrong := self.test & (self.rows["wrong"] == 1)).any():
            yield chosen | {"metric": "accuracy_when_wrong"} | self._accuracy(guesses, wrong)

    def _accuracy(self, guesses: np.ndarray, rows: np.ndarray, unit: int = 1) -> Row:
        labels = self.labels[rows] // unit
        majority = np.bincount((self.labels[self.dev] // unit).astype(int)).argmax()
        sources = self.rows["source_id"][rows]
        draws = Resamples(sources, self.seed)
        hits = guesses[rows].astype(float) // unit == labels
        row = draws.summary(draws.ratio(hits), draws.ratio(labels == majority))
        if hits.all() or not hits.any():
            # Resampling would give such a rate an interval of no width.
            wilson = mean_interval(sources.to_frame().assign(hit=hits), "hit", cluster="source_id")
            row |= wilson[["low", "high"]].iloc[0].to_dict()
        return row


def _threshold(labels: np.ndarray, scores: Scores) -> float:
    """The cut that classifies the most rows rightly."""
    from sklearn.metrics import roc_curve

    false, true, cuts = roc_curve(labels, scores)
    return cuts[np.argmax(true * labels.sum() - false * (~labels).sum())]
