"""Linear probes of the residual stream, by layer and token role, each beside its controls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.metrics import roc_curve

from interp.stats.intervals import NotEstimable, floats, mean_interval
from interp.stats.mechanism.holdout import (
    assign_folds,
    in_split,
    read_problems,
    require,
    require_problems,
)
from interp.stats.mechanism.learners import Fit, Scores, best_fit
from interp.stats.mechanism.probe_targets import (
    FLAGS,
    REMAINING,
    answer_only_targets,
    codebooks,
    trace_targets,
)
from interp.stats.mechanism.result import GAIN, Result, Row, attempt
from interp.stats.mechanism.ridge import PENALTIES, Vectors, read_sites, ridge_predictions
from interp.stats.mechanism.scoring import Resamples, auroc
from interp.stats.tables import Tables

Codes = Float[np.ndarray, "row column"]
_FLAG_SHUFFLES = 20


@dataclass(frozen=True)
class _Probe:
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
        return np.argmax(codes @ book.T - (book**2).sum(1) / 2, axis=1)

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
        if self.target not in (*FLAGS, REMAINING):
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
    false, true, cuts = roc_curve(labels, scores)
    return cuts[np.argmax(true * labels.sum() - false * (~labels).sum())]


def _fit_site(probes: list[_Probe], vectors: Vectors, model: str) -> Iterator[Row]:
    """All of a site's probes come from one ridge fit, as blocks of its columns."""
    rows = probes[0].rows
    require_problems(in_split(rows, "dev"), "dev problems have these activations")
    blocks = [probe.encode(encoding) for probe in probes for encoding in probe.books]
    folds = assign_folds(rows, probes[0].seed)
    fitted = ridge_predictions(vectors, rows["vector"].to_numpy(), np.hstack(blocks), folds)
    predictions = iter(np.split(fitted, np.cumsum([b.shape[1] for b in blocks])[:-1], axis=2))
    shuffles = defaultdict(list)
    for probe in probes:
        candidates = {
            f"{encoding}, penalty {penalty:g}": probe.decode(encoding, codes)
            for encoding in probe.books
            for penalty, codes in zip(PENALTIES, next(predictions), strict=True)
        }
        if probe.shuffle and probe.target in FLAGS:
            shuffles[probe.target].append((probe, candidates))
        else:
            probed = "shuffled" if probe.shuffle else model
            yield from attempt({"target": probe.target, "probe": probed}, probe.score(candidates))
    for target, fitted_shuffles in shuffles.items():
        yield from attempt({"target": target, "probe": "shuffled"}, _null_auroc(fitted_shuffles))


def _null_auroc(shuffles: list[tuple[_Probe, dict[str, Scores]]]) -> Iterator[Row]:
    """One shuffle can lean by chance on a direction that tracks the flag, as position does."""
    fits = [probe.choose(candidates) for probe, candidates in shuffles]
    probe = shuffles[0][0]
    areas = [auroc(probe.labels[probe.test] > 0, fit.scores[probe.test]) for fit in fits]
    low, high = np.quantile(areas, [0.025, 0.975])
    yield Resamples(probe.rows.loc[probe.test, "source_id"], probe.seed).size | {
        "metric": "auroc",
        "estimate": np.mean(areas),
        "low": low,
        "high": high,
        "method": f"mean of {len(fits)} shuffles",
        "dev_score": np.mean([fit.dev_score for fit in fits]),
    }


def _baselines(rows: pd.DataFrame, targets: list[str], seed: int) -> Iterator[Row]:
    """What can be told without activations: from the step's position, and from entropy."""
    for target in targets:
        known = in_split(rows, "dev", [target]).groupby("step")[target]
        usual = known.mean() if target in FLAGS else known.agg(lambda labels: labels.mode()[0])
        guesses = {"position": np.nan_to_num(floats(rows["step"].map(usual)))}
        yield from attempt(
            {"target": target, "probe": "position"}, _Probe(target, rows, seed).score(guesses)
        )
        if target in FLAGS and "value_entropy" in rows:
            measured = rows.dropna(subset="value_entropy")
            guesses = {"entropy": floats(measured["value_entropy"])}
            yield from attempt(
                {"target": target, "probe": "entropy"},
                _Probe(target, measured, seed).score(guesses),
            )


def _scores(tables: Tables) -> Iterator[Row]:
    labels = {"trace": trace_targets(tables), "answer_only": answer_only_targets(tables)}
    problems = read_problems(tables)[["problem_id", "source_id", "split"]]
    roles_seen = set()
    for site, rows, vectors in read_sites(tables):
        model, targets = site.pop("model"), labels[site["prompt"]]
        rows = rows.merge(targets.reset_index(), on=targets.index.names).merge(problems)
        probes = [_Probe(target, rows, tables.seed) for target in targets]
        if model == "trained":
            probes += [
                _Probe(target, rows, tables.seed, shuffle + 1)
                for target in targets
                for shuffle in range(_FLAG_SHUFFLES if target in FLAGS else 1)
            ]
        yield from attempt(site | {"probe": model}, _fit_site(probes, vectors, model))
        if (model, site["prompt"]) == ("trained", "trace") and site["role"] not in roles_seen:
            roles_seen.add(site["role"])
            if "confidence" in tables:
                rows = rows.merge(tables.read("confidence"), how="left")
            yield from attempt(site | {"layer": None}, _baselines(rows, list(targets), tables.seed))


def probe_scores(tables: Tables) -> Iterator[Row]:
    require(tables, "activations")
    rows = list(_scores(tables))
    scored = [row for row in rows if "dev_score" in row]
    best: dict[tuple[str, ...], Row] = {}
    for row in sorted(scored, key=lambda row: -row["dev_score"]):
        first = best.setdefault((row["role"], row["target"], row["probe"]), row)
        row["chosen"] = row["layer"] == first["layer"]
    yield from rows


RESULTS = (
    Result(
        "probe_scores",
        "prompt role target probe layer:int metric",
        probe_scores,
        f"{GAIN} method dev_score:float chosen:bool",
    ),
)
