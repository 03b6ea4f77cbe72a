"""What `probes` learns from: the residual stream, and the output that it must beat."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Size, Work
from interp.analyses.signals.layout import answer_only, batches, boundary, residuals, spaced_layers
from interp.model.model import Model
from interp.model.places import Place, at
from interp.model.trace import Trace
from interp.stats.ridge import VectorFile, Vectors
from interp.stats.tables import Row, Tables, columns

_SITE = ["model", "prompt", "role", "layer"]
_LAYERS = 9
_TABLES = {
    "activations": columns(step=int, model=str, prompt=str, role=str, layer=int, vector=["float16"])
}

# A step's number, its role and its position.
Spot = tuple[int | None, str, int]
Batch = Sequence[tuple[Trace, Sequence[Spot]]]


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, weights: str = "trained"
) -> Output:
    """Before each value, at its last token, and at the boundary after its step."""
    for batch in batches(traces, _spots):
        yield from _store(model, batch, weights, "trace")


def measure_answer_only(
    model: Model, traces: Sequence[Trace], settings: Settings, weights: str = "trained"
) -> Output:
    """Where the answer is due, with no step written: are the values computed all the same?"""
    asked = [answer_only(model, trace, "<answer>") for trace in traces]
    for batch in batches(asked, lambda trace: [(None, "answer", len(trace.ids) - 1)]):
        yield from _store(model, batch, weights, "answer_only")


def measure_untrained(
    model: Model, traces: Sequence[Trace], settings: Settings, choice: None
) -> Output:
    """The control: the same tokens through the same architecture, with random weights."""
    untrained = model.untrained(settings.seed)
    yield from measure(untrained, traces, settings, "random")
    yield from measure_answer_only(untrained, traces, settings, "random")


def _spots(trace: Trace) -> list[Spot]:
    spots: list[Spot] = [(0, "boundary", boundary(trace, 0))]
    for step in trace.steps:
        if value := trace.positions(at(step=step.number, part="value")):
            spots += [
                (step.number, "before_value", value[0] - 1),
                (step.number, "value", value[-1]),
            ]
        # A response that ends at a value would show its stop by the token alone.
        if step.end < len(trace.text):
            spots.append((step.number, "boundary", boundary(trace, step.number)))
    return spots


def _store(model: Model, batch: Batch, weights: str, prompt: str) -> Output:
    layers, largest = spaced_layers(model.layers, _LAYERS), float(np.finfo(np.float16).max)
    streams = residuals(model, [trace for trace, _ in batch], _places(batch), layers)
    for (trace, spots), states in zip(batch, streams, strict=True):
        vectors = states.float().clamp(-largest, largest).half().numpy()
        labels = {"problem_id": trace.problem.id, "model": weights, "prompt": prompt}
        rows = [
            {**labels, "step": step, "role": role, "layer": layer, "vector": vector}
            for layer, at_layer in zip(layers, vectors, strict=True)
            for (step, role, _), vector in zip(spots, at_layer, strict=True)
        ]
        yield "activations", rows


def read_sites(
    tables: Tables, **where: Collection[Any]
) -> Iterator[tuple[Row, pd.DataFrame, Vectors]]:
    """For each model, prompt, role and layer: those four, its rows, and their vectors.

    The rows have `problem_id`, `step`, and `vector`, an index into the vectors. One pass over the
    table sorts the vectors into temporary files.
    """
    keys: dict[tuple[Any, ...], list[pd.DataFrame]] = defaultdict(list)
    files: dict[tuple[Any, ...], VectorFile] = {}
    with TemporaryDirectory() as folder:
        for batch in tables.batches("activations", None, **where):
            for site, part in batch.groupby(_SITE):
                keys[site].append(part[["problem_id", "step"]])
                file = files.setdefault(site, VectorFile(Path(folder, str(len(files)))))
                # A value that overflowed float16 becomes the largest that float16 holds.
                file.append(np.nan_to_num(np.stack(list(part["vector"]), dtype=np.float16)))
        for site in sorted(keys):
            rows = pd.concat(keys[site], ignore_index=True).reset_index(names="vector")
            yield dict(zip(_SITE, site, strict=True)), rows, files[site]


def measure_confidence(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    """The entropy of the next token before each value."""
    from torch.special import entr

    for batch in batches(traces, lambda t: [s for s in _spots(t) if s[1] == "before_value"]):
        outputs = model.logits([trace for trace, _ in batch], _places(batch))
        for (trace, spots), logits in zip(batch, outputs, strict=True):
            entropies = entr(logits.softmax(-1)).sum(-1).tolist()
            rows = {"step": [step for step, *_ in spots], "value_entropy": entropies}
            yield "confidence", {"problem_id": [trace.problem.id] * len(spots), **rows}


def _places(batch: Batch) -> list[Place]:
    return [at(positions=[position for *_, position in spots]) for _, spots in batch]


def _bytes(size: Size, positions: int) -> int:
    return 2 * _LAYERS * size.d_model * positions


WORKS = [
    Work(
        "activations",
        measure,
        _TABLES,
        lambda size: Cost(3 * size.steps, _bytes(size, 3 * size.steps)),
        marks={"prompt": ["trace"]},
    ),
    Work(
        "answer_only",
        measure_answer_only,
        _TABLES,
        lambda size: Cost(size.prompt, _bytes(size, 1)),
        marks={"prompt": ["answer_only"]},
    ),
    Work(
        "confidence",
        measure_confidence,
        {"confidence": columns(step=int, value_entropy="float32")},
        lambda size: Cost(size.steps, 20 * size.steps),
    ),
    Work(
        "untrained",
        measure_untrained,
        _TABLES,
        lambda size: Cost(size.whole + size.prompt, _bytes(size, 3 * size.steps + 1)),
        follow_up=FollowUp(None),
    ),
]
