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

from interp.analyses.signals.probes.measure import AT_BOUNDARIES, read_sites
from interp.stats.holdout import assign_folds, in_split, require_problems
from interp.stats.intervals import NotEstimable, floats, mean_interval
from interp.stats.learners import Fit, Scores, best_fit, held_out_scores
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import STEP, require, responses, written_steps
from interp.stats.result import CHOICE, ESTIMATE, GAIN, attempt, result
from interp.stats.ridge import PENALTIES, ridge_predictions
from interp.stats.tables import Row, Tables

AHEAD = (1, 2, 4)
HORIZONS = ("prompt", *(f"{h} ahead" for h in AHEAD))
_STOPS = ["stopped_early", "no_trace"]
HEADLINE = "2 ahead"
#: None of these looks inside the model.
BASELINES = ("position", "stop_logprob", "confidence", "no_internals")
_CHOSEN = {**CHOICE, "baseline_method": str, "chosen": bool, "headline": bool}

# Each boundary's score under each setting of a probe, by the label that the probe was trained on.
Probes = Mapping[str, Mapping[str, Scores]]


def read_runs(tables: Tables, *columns: str) -> pd.DataFrame:
    """The procedures whose execution was the model's own doing: no error, and not cut off."""
    runs = responses(tables, "execution", "under_cause", "example_steps", *columns).reset_index()
    return runs[runs["execution"].notna() & ~runs.pop("cut_off")]


def read_boundaries(tables: Tables) -> pd.DataFrame:
    """One row per boundary with steps left, up to the first step that the model did not write.

    `step` is the step before it (0: the prompt's end). `under` is whether the run under-executed.
    `ahead` is how many more steps it wrote before it stopped: missing if it did not stop, as when
    it finished, skipped a step or looped.
    """
    steps = written_steps(tables).sort_values(["problem_id", "step"])
    unbroken = steps["step"] == steps.groupby("problem_id").cumcount() + 1
    runs = read_runs(tables)
    reached = runs["problem_id"].map(unbroken.groupby(steps["problem_id"]).sum()).fillna(0)
    runs = runs.assign(reached=reached.astype(int), under=runs["execution"].isin(["under"]))
    count = (runs["reached"] + 1).clip(upper=runs["num_steps"].astype(int))
    rows = runs.loc[runs.index.repeat(count)].reset_index(drop=True)
    rows["step"] = rows.groupby("problem_id").cumcount()
    rows["ahead"] = (rows["reached"] - rows["step"]).where(rows["under_cause"].isin(_STOPS))
    return rows


def read_decisions(tables: Tables) -> pd.DataFrame:
    """The boundaries at which the model `stopped` or wrote the next step."""
    rows = read_boundaries(tables)
    rows["stopped"] = rows["ahead"] == 0
    rows["example_length"] = [
        lengths is not None and step in lengths
        for step, lengths in zip(rows["step"], rows["example_steps"], strict=True)
    ]
    # Leaving out just the last step is a habit of its own, which can fall on an example's length.
    rows["one_left"] = (rows["num_steps"] - rows["step"] == 1).astype(bool)
    return rows[rows["stopped"] | (rows["step"] < rows["reached"])]


def scored_boundaries(tables: Tables) -> pd.DataFrame:
    """The boundaries with the model's confidence there, and their `cell` of step and length."""
    require(tables, "confidence")
    rows = read_boundaries(tables).merge(tables.read("confidence"), on=STEP)
    rows = rows.dropna(subset="stop_logprob").sort_values(STEP, ignore_index=True)
    return rows.assign(cell=rows.groupby(["step", "num_steps"]).ngroup())


def horizon_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """1, 0 or missing for each boundary. The last two columns are only trained on."""
    under, left = rows["under"].astype(float), floats(rows["num_steps"] - rows["step"])
    labels = {"prompt": under.where(rows["step"] == 0)}
    for h in (*AHEAD, 0):
        labels[f"{h} ahead"] = under.where((rows["ahead"] == h) | (~rows["under"] & (left > h)))
    return pd.DataFrame(labels | {"any distance": under})


def is_comparable(cases: pd.DataFrame) -> pd.Series:
    """Whether a boundary's cell has both kinds of `label` in its split."""
    return cases.groupby(["split", "cell"])["label"].transform("nunique") == 2


@result(horizon=str, signal=str, **ESTIMATE, **GAIN, positives=int, last_step_only=int, **_CHOSEN)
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
    for site, stored, vectors in read_sites(tables, **AT_BOUNDARIES):
        measured = rows.reset_index(names="row").merge(stored, on=STEP)
        if measured.loc[measured["fold"] >= 0, "fold"].nunique() < 2:
            continue
        index, folds, row = (measured[name].to_numpy() for name in ("vector", "fold", "row"))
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


@result(step=int, one_left=bool, example_length=bool, **ESTIMATE)
def stop_hazard(tables: Tables) -> Iterator[Row]:
    """The chance of stopping after each step, among the runs that got there with steps left."""
    rows = read_decisions(tables)
    require_problems(rows, "problems have a boundary with steps left")
    keys = ["one_left", "example_length"]
    yield from mean_interval(rows, "stopped", ["step", *keys], "source_id").to_dict("records")
    # The prompt's end is left out of the pooled rates: no example has no steps.
    if len(later := rows[rows["step"] > 0]):
        yield from mean_interval(later, "stopped", keys, "source_id").to_dict("records")
