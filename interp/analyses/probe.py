"""`interp.probe`: what can be read linearly from the residual stream, layer by layer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework.responses import STEPS, read_response
from interp.analyses.framework.work import Settings
from interp.analyses.signals.layout import batches, residuals
from interp.charts.frames import LAYERS, as_estimate, stack
from interp.charts.plots import lines
from interp.charts.plotted import Plotted
from interp.charts.theme import AUROC, Axis
from interp.errors import InterpError, nearest
from interp.model.model import Model
from interp.model.places import Place, at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.stats.intervals import INTERVAL, NotEstimable, parse_numbers
from interp.stats.probing import Fit, Probe, fit_probes, position_features
from interp.stats.ridge import VectorFile, Vectors
from interp.stats.tables import Row

Label = Callable[[Trace, WrittenStep | None], Any]

#: Each control's column, and its name in a figure.
CONTROLS = {"shuffled": "shuffled labels", "untrained": "untrained model", "position": "position"}
_AXES = {
    "auroc": AUROC,
    "accuracy": Axis("Accuracy on test problems", rate=True),
    "r2": Axis("R² on test problems", reference=0),
}
_BEFORE_VALUE = at(part="before_value")


@dataclass(frozen=True, eq=False, repr=False)
class Probed(Plotted):
    """A probe's scores by layer, with its `predictions` for each test case at the chosen one."""

    predictions: pd.DataFrame


def probe(
    model: Model,
    train: Iterable[Trace],
    test: Iterable[Trace],
    label: str | Label,
    where: Place = _BEFORE_VALUE,
    *,
    layers: int | Sequence[int] | None = None,
    untrained: bool = True,
    seed: int = 0,
) -> Probed:
    """Fit a linear probe at each layer on the traces `train`, and score it on those of `test`.

    Each group of `where`, such as a step, is one case, read at its last position. `label` is a
    column of the step, of the problem or of your file, or a function of the trace and the written
    step. That step is None before the first, and at a place that is no step's. A label of None
    leaves the case out. Two values are scored by AUROC, more texts by accuracy, and numbers by R².

    `.data` has a row for each of `layers`, by default all and the embedding, -1. Intervals are by
    problem, and `chosen` marks the layer that did best within `train`. The controls are `shuffled`
    labels, the step's `position` alone, and an `untrained` model, which takes as much memory again.
    """
    if not isinstance(model, Model) or not isinstance(where, Place):
        raise InterpError("A probe takes a model from interp.load, and a place from interp.at.")
    existing = range(-1, model.layers)
    layers = sorted(set(existing if layers is None else np.ravel(layers).tolist()))
    if not layers or any(layer not in existing for layer in layers):
        raise InterpError(
            f"The layers are -1 (the embedding) to {existing[-1]}, not {layers!r:.60}."
        )
    rows = pd.DataFrame([*_cases(model, train, "dev", where), *_cases(model, test, "test", where)])
    shared = rows.groupby("source_id")["split"].nunique().loc[lambda splits: splits > 1].index
    if len(shared):
        raise InterpError(
            f"`train` and `test` share {len(shared)} of their problems, such as {shared[0]!r:.80}. "
            "A probe could learn those by heart, so give each problem to one side."
        )
    rows = rows.drop_duplicates(ignore_index=True)
    rows["label"] = _labels(rows, label)
    rows = rows.dropna(subset="label", ignore_index=True)
    try:
        task = Probe(rows, rows["label"], seed)
    except NotEstimable as error:
        raise InterpError(f"No probe can be fitted: {error}.") from None

    def fitted(vectors: Vectors, index: Any = rows.index, shuffled: bool = False) -> Fit:
        return next(fit_probes([task], vectors, index, shuffled))

    fits = {layer: fitted(vectors, shuffled=True) for layer, vectors in _read(model, rows, layers)}
    scores = {"shuffled": [fit.shuffled for fit in fits.values()]}
    if untrained:
        read = _read(model.untrained(seed), rows, layers)
        scores["untrained"] = [fitted(vectors).row() for _, vectors in read]
    if rows["step"].nunique() > 1:
        steps, one_hot = position_features(rows["step"])
        scores["position"] = [fitted(one_hot, steps).row()] * len(layers)
    data = pd.DataFrame([{"layer": layer, **fit.row()} for layer, fit in fits.items()])
    for name, control in scores.items():
        data[[name, f"{name}_low", f"{name}_high"]] = pd.DataFrame(control)[INTERVAL[:3]]
    # The embedding is a control, and is chosen only if it is the one layer.
    chosen = max(fits, key=lambda layer: (layer >= 0, fits[layer].merit))
    rows["score"] = task.decoded(fits[chosen].guesses)
    predictions = rows.loc[task.test, ["problem_id", "step", "label", "score"]]
    title = f"Linear probe for {label}" if isinstance(label, str) else "Linear probe by layer"
    return Probed(data.assign(chosen=data["layer"] == chosen), title, _draw, predictions)


def _cases(model: Model, traces: Iterable[Trace], split: str, where: Place) -> list[Row]:
    """A row for each group of the place. A problem is known by its text, since ids repeat."""
    name, cases = "train" if split == "dev" else split, []
    for trace in traces if isinstance(traces, Iterable) else [traces]:
        if not isinstance(trace, Trace):
            raise InterpError(f"`{name}` takes traces, as model.generate gives: not {trace!r:.60}.")
        if trace.error or not model.fits(trace):
            continue
        is_plain_text = trace.correct is None
        source = trace.problem.question + trace.text * is_plain_text
        shared = {"trace": trace, "problem_id": trace.problem.id, "source_id": source}
        for step, position in _last_positions(trace, where):
            cases.append(shared | {"split": split, "step": step, "position": position})
    if not cases:
        raise InterpError(f"No trace of `{name}` has the place {where}.")
    return cases


def _last_positions(trace: Trace, where: Place) -> list[tuple[int | None, int]]:
    """For each group of a place: its written step's number, if any, and its last position."""
    written = [step.number for step in trace.steps]
    is_whole = where.part in ("answer", "prompt", "response") or (where == at() and not written)
    if is_whole or where.positions or where.spans or where.prompt_texts:
        return [(None, group[-1]) for group in where.groups(trace) if group]
    numbers = tuple(number for number in where.steps or written if number in (0, *written))
    groups = replace(where, steps=numbers).groups(trace)
    return [(number, group[-1]) for number, group in zip(numbers, groups, strict=True) if group]


def _labels(rows: pd.DataFrame, label: str | Label) -> pd.Series:
    """Each case's label: all numbers, or else all texts."""
    if not (callable(label) or isinstance(label, str)):
        raise InterpError(f"`label` is a column's name or a function, not {label!r:.60}.")
    given, names = [], set[str]()
    for trace, numbers in rows.groupby("trace", sort=False)["step"]:
        if callable(label):
            written = {step.number: step for step in trace.steps}
            values = [label(trace, written.get(number)) for number in numbers]
        else:
            cases = _columns(trace, numbers)
            names.update(*cases)
            values = [case.get(label) for case in cases]
        given.append(pd.Series(list(map(_scalar, values)), numbers.index, object))
    if isinstance(label, str) and label not in names:
        raise InterpError(
            f"There is no column {label!r} at this place.{nearest(label, names)} "
            f"There are: {', '.join(sorted(names))}."
        )
    labels = pd.concat(given).dropna()
    # Stored values, and the cells of some files, are texts even where they are numbers.
    numbers = pd.Series(parse_numbers(labels), labels.index)
    is_text = labels.map(type).eq(str).any() if callable(label) else numbers.isna().any()
    if pd.api.types.infer_dtype(labels) == "boolean":
        return labels.astype("boolean")
    return labels.astype(str) if is_text else numbers[np.isfinite(numbers)]


def _columns(trace: Trace, numbers: Iterable[int | None]) -> list[Row]:
    """The columns of some steps, or for None of the problem, named as in `run.steps()`."""
    problem, steps = read_response(trace, Settings())
    by_number = {0: dict.fromkeys(STEPS.names)} | {step["step"]: step for step in steps}
    taken = {*problem, *STEPS.names}
    shared = {"file_" * (name in taken) + name: v for name, v in trace.problem.columns.items()}
    shared |= problem | {f"problem_{name}": problem.get(name) for name in ("correct", "expected")}
    return [shared | by_number.get(number, {}) for number in numbers]


def _scalar(label: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if not (label is None or label is pd.NA or isinstance(label, str | Real)):
        raise InterpError(f"A label is a truth value, a text or a number, not {label!r:.60}.")
    return label


def _read(
    model: Model, rows: pd.DataFrame, layers: Sequence[int]
) -> Iterator[tuple[int, VectorFile]]:
    """Each layer's residual stream at the rows' positions, gathered on disk in the rows' order."""
    positions = dict(list(rows.groupby("trace", sort=False)["position"]))
    with TemporaryDirectory() as folder:
        files = {layer: VectorFile(Path(folder, str(layer))) for layer in layers}
        for batch in batches(list(positions), lambda trace: positions[trace].tolist()):
            places = [at(positions=piece) for _, piece in batch]
            for states in residuals(model, [trace for trace, _ in batch], places, layers):
                if not states.isfinite().all():
                    raise InterpError("Some activations overflow. Load the model in float32.")
                for layer, vectors in zip(layers, states.float().cpu().numpy(), strict=True):
                    files[layer].append(vectors)
        yield from files.items()


def _draw(data: pd.DataFrame) -> go.Figure:
    controls = {name: as_estimate(data, key) for key, name in CONTROLS.items() if key in data}
    return draw_probes(stack({"probe": data, **controls}, "series"))


def draw_probes(rows: pd.DataFrame, panel: str | None = None) -> go.Figure:
    """A line by layer for each `series`, on the axis of its `metric`. Controls are grey."""
    axes = {
        name: _AXES[metric]
        for name, metric in zip(rows[panel or "metric"], rows["metric"], strict=True)
    }
    axis = axes if len(set(axes.values())) > 1 else _AXES[rows["metric"].iloc[0]]
    return lines(rows, "layer", LAYERS, axis, "series", panel, (*CONTROLS.values(), "entropy"))
