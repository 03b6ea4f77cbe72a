"""One probe: what it tries to read, how that is encoded, and how its guesses are scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import linalg

from interp.stats.holdout import require_problems
from interp.stats.intervals import NotEstimable, floats, mean_interval, parse_numbers
from interp.stats.learners import Fit, Scores, best_fit
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import STEP, given_values, require, responses, written_steps
from interp.stats.tables import Row, Tables

Codes = Float[np.ndarray, "row column"]

FLAGS = ("wrong", "inconsistent")
REMAINING = "steps_remaining"
#: Labels under this are a number's last two digits. The others are words.
WORDS_FROM = 100
_MAX_WORDS = 200
_NUMBERS = np.arange(WORDS_FROM)
_ANGLES = 2 * np.pi * np.outer(_NUMBERS, [1, 2, 5, 10, 20, 50]) / 100
_VALUE_CODES = {
    "digits": np.hstack([np.eye(10)[_NUMBERS // 10], np.eye(10)[_NUMBERS % 10]]),
    "fourier": np.hstack([np.cos(_ANGLES), np.sin(_ANGLES)]),
}


def trace_targets(tables: Tables) -> pd.DataFrame:
    """The labels of each written step, and of step 0, indexed by `problem_id, step`.

    Operands have the values that the model itself gave them, since those are what it can fetch.
    """
    columns = ["expected", "written", "correct", "consistent", "operand_values"]
    steps = written_steps(tables, *columns).dropna(subset=["written", "num_steps"])
    operands, words = steps["operand_values"].astype(object), _words(tables)
    labels = steps[STEP].assign(
        true_value=_labels(steps["expected"], words),
        written_value=_labels(steps["written"], words),
        left_operand=_labels(operands.str.get(0), words),
        right_operand=_labels(operands.str.get(1), words),
        wrong=1 - floats(steps["correct"]),
        inconsistent=1 - floats(steps["consistent"]),
    )
    lengths = responses(tables)["num_steps"].dropna()
    labels = pd.concat([labels, pd.DataFrame({"problem_id": lengths.index, "step": 0})])
    labels[REMAINING] = floats(labels["problem_id"].map(lengths)) - floats(labels["step"])
    return labels.set_index(STEP)


def answer_only_targets(tables: Tables) -> pd.DataFrame:
    """The true values of each procedure's first three steps and its result, by `problem_id`.

    A value that the prompt gives, as that of x + y - y, has no label: it can be read off there.
    """
    require(tables, "steps")
    problems, words = responses(tables, "expected").dropna(subset="num_steps"), _words(tables)
    steps = tables.read("steps", [*STEP, "expected"]).set_index("problem_id")
    texts = {f"step_{t}_value": steps.loc[steps["step"] == t, "expected"] for t in (1, 2, 3)}
    texts["final_value"] = problems["expected"]
    labels = {name: _labels(text.reindex(problems.index), words) for name, text in texts.items()}
    frame, given = pd.DataFrame(labels, index=problems.index), given_values(tables)
    stated = frame.reindex(given.index).eq(_labels(given, words), axis=0).groupby(level=0).any()
    return frame.mask(stated.reindex(frame.index, fill_value=False))


def _words(tables: Tables) -> list[str]:
    """The commonest true values that are no numbers."""
    values = tables.read("steps", ["expected"])["expected"].dropna().astype("string").str.casefold()
    words = values[np.isnan(parse_numbers(values)) & (values != "nan")]
    return sorted(words.sort_values().value_counts().index[:_MAX_WORDS])


def _labels(texts: pd.Series, words: Sequence[str] = ()) -> Float[np.ndarray, " row"]:
    """The last two digits of a whole number, or a word's own label. Other values have none."""
    texts = texts.astype("string").str.casefold()
    digits = texts.str.extract(r"^-?\d*?(\d{1,2})(?:\.0+)?$", expand=False)
    listed = texts.map({word: label for label, word in enumerate(words, WORDS_FROM)})
    return np.fmax(floats(pd.to_numeric(digits)), floats(listed))


def codebooks(target: str, labels: np.ndarray) -> dict[str, Float[np.ndarray, "label column"]]:
    """By encoding, the vector that stands for each label. A word has a column of its own."""
    count = int(np.nanmax(labels, initial=1)) + 1
    if target in (*FLAGS, REMAINING):
        return {"linear": np.arange(count, dtype=float)[:, None]}
    words = np.eye(max(0, count - WORDS_FROM))
    return {name: linalg.block_diag(codes, words) for name, codes in _VALUE_CODES.items()}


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
