"""Early warning: will this run under-execute, judging only by what has been computed so far?

At horizon h, a positive is the boundary h steps before an early stop, and a negative is a boundary
of a complete run that also has more than h steps left. Only boundaries after the same step of
equally long procedures are compared. Otherwise a habit of leaving out the last step would let the
number of steps left pass for a warning.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.signals.activations import BOUNDARIES, read_sites
from interp.analyses.signals.warning.boundaries import (
    HORIZONS,
    horizon_labels,
    is_comparable,
    read_decisions,
    scored_boundaries,
)
from interp.analyses.signals.warning.figures import hazard_sentences, warning_sentences
from interp.stats.holdout import assign_folds, in_split, require_problems
from interp.stats.intervals import NotEstimable, floats, mean_interval
from interp.stats.learners import Fit, Scores, best_fit, held_out_scores
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import STEP
from interp.stats.result import CHOICE, ESTIMATE, GAIN, Result, attempt
from interp.stats.ridge import PENALTIES, ridge_predictions
from interp.stats.tables import BOOL, INT, TEXT, Row, Tables

HEADLINE = "2 ahead"
#: None of these looks inside the model.
BASELINES = ("position", "stop_logprob", "confidence", "no_internals")

# Each boundary's score under each setting of a probe, by the label that the probe was trained on.
Probes = Mapping[str, Mapping[str, Scores]]


def warning_scores(tables: Tables) -> Iterator[Row]:
    rows = scored_boundaries(tables)
    rows["fold"] = assign_folds(rows, tables.seed)
    labels = horizon_labels(rows)
    features = {"position": _position(rows), "confidence": _confidence(rows)}
    if "boundary_attention" in tables:
        features["attention"] = _attention(tables, rows)
    probes = _probe_activations(tables, rows, labels) if "activations" in tables else {}
    for horizon in HORIZONS:
        cases = rows.assign(label=labels[horizon]).dropna(subset="label")
        for row in attempt(
            {"horizon": horizon}, _score(cases, horizon, features, probes, tables.seed)
        ):
            yield row | {"headline": horizon == HEADLINE and row.get("chosen", True)}


def _position(rows: pd.DataFrame) -> pd.DataFrame:
    # Where worked examples differ by problem, their lengths tell of a stop with no model at all.
    ahead = rows["example_steps"].explode().astype(float) - rows["step"]
    return rows[["step", "num_steps", "look_back"]].assign(
        left=rows["num_steps"] - rows["step"],
        to_example=ahead.where(ahead >= 0).groupby(level=0).min().fillna(-1),
    )


def _confidence(rows: pd.DataFrame) -> pd.DataFrame:
    now = rows[["stop_logprob", "value_entropy"]].astype(float)
    earlier = now.groupby(rows["problem_id"])
    return pd.concat([now, earlier.shift(), earlier.cummax(), rows["step"]], axis=1)


def _attention(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    masses = tables.read("boundary_attention").set_index([*STEP, "layer"]).unstack()
    masses = np.log(masses.astype(float) + 1e-6).reindex(pd.MultiIndex.from_frame(rows[STEP]))
    return pd.DataFrame(masses.to_numpy()).assign(step=rows["step"])


def _probe_activations(tables: Tables, rows: pd.DataFrame, labels: pd.DataFrame) -> Probes:
    # Without each cell's own rate, a probe is not rewarded for counting steps.
    targets = labels - labels.where(rows["fold"] >= 0, axis=0).groupby(rows["cell"]).transform(
        "mean"
    )
    layers = {}
    for site, stored, vectors in read_sites(tables, **BOUNDARIES):
        found = rows.reset_index(names="row").merge(stored, on=STEP)
        if found.loc[found["fold"] >= 0, "fold"].nunique() < 2:
            continue
        index, folds, row = (found[name].to_numpy() for name in ("vector", "fold", "row"))
        scores = np.zeros((len(PENALTIES), *labels.shape))
        scores[:, row] = ridge_predictions(vectors, index, targets.to_numpy()[row], folds)
        layers[f"layer {site['layer']}"] = scores
    if layers:
        layers["all layers"] = np.mean(list(layers.values()), axis=0)
    probes: dict[str, dict[str, Scores]] = defaultdict(dict)
    for name, scores in layers.items():
        for penalty, columns in zip(PENALTIES, scores, strict=True):
            for label, column in zip(labels, columns.T, strict=True):
                probes[label][f"{name}, penalty {penalty:g}, trained on {label}"] = column
    return probes


def _score(
    cases: pd.DataFrame,
    horizon: str,
    features: Mapping[str, pd.DataFrame],
    probes: Probes,
    seed: int,
) -> Iterator[Row]:
    comparable = is_comparable(cases)
    for split in ("dev", "test"):
        for label, kind in ((1, "under-executed"), (0, "complete")):
            part = in_split(cases[comparable & (cases["label"] == label)], split)
            require_problems(part, f"{kind} {split} problems can be compared at this horizon")
    cases = cases[comparable]
    folds, positive = cases["fold"].to_numpy(), cases["label"].to_numpy() > 0
    dev, cell = folds >= 0, cases["cell"].to_numpy()
    if len(np.unique(folds[dev])) < 2:
        raise NotEstimable("the dev problems at this horizon are all in one fold")

    def judge(scores: Scores) -> float:
        return float(auroc(positive[dev], scores[dev], cell[dev]))

    target = positive - pd.Series(positive).groupby([dev, cell]).transform("mean").to_numpy()
    fits = {
        name: best_fit(held_out_scores(frame.loc[cases.index], target, folds, seed), judge)
        for name, frame in features.items()
    }
    if probes:
        # A probe trained on the stop itself, or on every boundary, has more examples to learn from.
        settings = {**probes[horizon], **probes["0 ahead"], **probes["any distance"]}
        fits["activations"] = best_fit({k: v[cases.index] for k, v in settings.items()}, judge)
    sums = _combinations(fits, dev)
    outside = "position + confidence"
    fits["no_internals"] = best_fit({outside: sums.pop(outside)}, judge)
    if not sums:
        raise NotEstimable("neither attention nor activations were recorded")
    fits["combined"] = best_fit(sums, judge)
    fits["stop_logprob"] = best_fit({"as measured": floats(cases["stop_logprob"])}, judge)

    stops = cases[positive & ~dev]
    last_only = (stops["ahead"] == stops["num_steps"] - stops["step"] - 1).sum()
    draws = Resamples(cases.loc[~dev, "source_id"], seed)
    areas = {
        k: draws.auroc(positive[~dev], fit.scores[~dev], cell[~dev]) for k, fit in fits.items()
    }
    # The strongest baseline is picked on test, which can only make a gain harder to show.
    baseline = max(BASELINES, key=lambda name: areas[name][0])
    chosen = max((k for k in fits if k not in BASELINES), key=lambda name: fits[name].dev_score)
    for name, fit in fits.items():
        yield draws.summary(areas[name], areas[baseline]) | {
            "signal": name,
            "method": fit.method,
            "dev_score": fit.dev_score,
            "baseline_method": baseline,
            "positives": positive[~dev].sum(),
            "last_step_only": last_only,
            "chosen": name == chosen,
        }


def _combinations(fits: Mapping[str, Fit], dev: np.ndarray) -> dict[str, Scores]:
    """Unweighted sums of standardized scores: with few stops, fitted weights would be noise."""
    scaled = {name: fit.scores / (fit.scores[dev].std() or 1) for name, fit in fits.items()}
    return {
        " + ".join(names): np.sum([scaled[name] for name in names], axis=0)
        for size in range(2, len(scaled) + 1)
        for names in combinations(scaled, size)
    }


def stop_hazard(tables: Tables) -> Iterator[Row]:
    """The chance of stopping after each step, among the runs that got there with steps left."""
    rows = read_decisions(tables)
    require_problems(rows, "problems have a boundary with steps left")
    keys = ["one_left", "example_length"]
    yield from mean_interval(rows, "stopped", ["step", *keys], "source_id").to_dict("records")
    # The prompt's end is left out of the pooled rates: no example has no steps.
    if len(later := rows[rows["step"] > 0]):
        yield from mean_interval(later, "stopped", keys, "source_id").to_dict("records")


_SCORES = pa.schema(
    [
        ("horizon", TEXT),
        ("signal", TEXT),
        *ESTIMATE,
        *GAIN,
        ("positives", INT),
        ("last_step_only", INT),
        *CHOICE,
        ("baseline_method", TEXT),
        ("chosen", BOOL),
    ]
)
_HAZARD = pa.schema([("step", INT), ("one_left", BOOL), ("example_length", BOOL), *ESTIMATE])
RESULTS = (
    Result("warning_scores", _SCORES, warning_scores, warning_sentences, finding="warning_auroc"),
    Result("stop_hazard", _HAZARD, stop_hazard, hazard_sentences),
)
