"""Every probe, by layer and token role, beside its controls."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from interp.analyses.signals.probes.measure import read_sites
from interp.analyses.signals.probes.probe import FLAGS, Probe, answer_only_targets, trace_targets
from interp.stats.holdout import assign_folds, in_split, require_problems
from interp.stats.intervals import floats
from interp.stats.learners import Scores
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import require, responses
from interp.stats.result import CHOICE, ESTIMATE, GAIN, attempt, result
from interp.stats.ridge import PENALTIES, Vectors, ridge_predictions
from interp.stats.tables import Row, Tables

#: The accuracy from which a positive control counts as passed.
_CONTROL_PASSES = 0.5
_FLAG_SHUFFLES = 20
_KEYS = {"prompt": str, "role": str, "target": str, "probe": str, "layer": int, "metric": str}


def _fit_site(probes: list[Probe], vectors: Vectors, model: str) -> Iterator[Row]:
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


def _null_auroc(shuffles: list[tuple[Probe, dict[str, Scores]]]) -> Iterator[Row]:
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
            {"target": target, "probe": "position"}, Probe(target, rows, seed).score(guesses)
        )
        if target in FLAGS and "value_entropy" in rows:
            measured = rows.dropna(subset="value_entropy")
            guesses = {"entropy": floats(measured["value_entropy"])}
            yield from attempt(
                {"target": target, "probe": "entropy"}, Probe(target, measured, seed).score(guesses)
            )


def _scores(tables: Tables) -> Iterator[Row]:
    labels = {"trace": trace_targets(tables), "answer_only": answer_only_targets(tables)}
    problems = responses(tables)[["source_id", "split"]].reset_index()
    roles_seen = set()
    for site, rows, vectors in read_sites(tables):
        model, targets = site.pop("model"), labels[site["prompt"]]
        rows = rows.merge(targets.reset_index(), on=targets.index.names).merge(problems)
        probes = [Probe(target, rows, tables.seed) for target in targets]
        if model == "trained":
            probes += [
                Probe(target, rows, tables.seed, shuffle + 1)
                for target in targets
                for shuffle in range(_FLAG_SHUFFLES if target in FLAGS else 1)
            ]
        yield from attempt(site | {"probe": model}, _fit_site(probes, vectors, model))
        if (model, site["prompt"]) == ("trained", "trace") and site["role"] not in roles_seen:
            roles_seen.add(site["role"])
            if "confidence" in tables:
                rows = rows.merge(tables.read("confidence"), how="left")
            yield from attempt(site | {"layer": None}, _baselines(rows, list(targets), tables.seed))


@result(**_KEYS, **ESTIMATE, **GAIN, **CHOICE, chosen=bool, control=float, conclusive=bool)
def probe_scores(tables: Tables) -> Iterator[Row]:
    require(tables, "activations")
    rows = list(_scores(tables))
    scored = [row for row in rows if "dev_score" in row]
    best: dict[tuple[str, ...], Row] = {}
    # The embedding is a control, so it loses a tie.
    for row in sorted(scored, key=lambda row: (-row["dev_score"], row["layer"] == -1)):
        first = best.setdefault((row["role"], row["target"], row["probe"]), row)
        row["chosen"] = row["layer"] == first["layer"]
    _add_controls([row for row in scored if row["probe"] == "trained"])
    yield from rows


def _add_controls(rows: list[Row]) -> None:
    """The positive control: how well the same kind of probe reads the value that the model writes.

    The model surely holds that. If a probe at some role cannot read it, finding nothing else there
    says something of the probe and its sample, and nothing of the model.
    """
    controls = {
        row["role"]: row
        for row in rows
        if row["chosen"] and (row["target"], row["metric"]) == ("written_value", "accuracy")
    }
    for row in rows:
        # An answer-only prompt has no written value, and borrows the control before one.
        control = controls.get(row["role"]) or controls.get("before_value", {})
        passed = control.get("estimate", 0) >= _CONTROL_PASSES and control["gain_low"] > 0
        row |= {"control": control.get("estimate"), "conclusive": passed or row["gain_low"] > 0}
