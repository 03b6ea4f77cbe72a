"""The residual stream at each step's key positions, stored for probes to learn from."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from interp.analyses.framework.work import (
    INT,
    TEXT,
    Cost,
    FollowUp,
    Output,
    Settings,
    Size,
    Work,
    columns,
)
from interp.analyses.signals.layout import answer_only, batches, boundary, residuals, spaced_layers
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace

_LAYERS = 9
_TABLES = {
    "activations": columns(
        step=INT, model=TEXT, prompt=TEXT, role=TEXT, layer=INT, vector=pa.list_(pa.float16())
    )
}

# A step's number, its role and its position.
Spot = tuple[int | None, str, int]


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


def _store(
    model: Model, batch: Sequence[tuple[Trace, Sequence[Spot]]], weights: str, prompt: str
) -> Output:
    layers, largest = spaced_layers(model.layers, _LAYERS), float(np.finfo(np.float16).max)
    places = [at(positions=[position for *_, position in spots]) for _, spots in batch]
    found = residuals(model, [trace for trace, _ in batch], places, layers)
    for (trace, spots), states in zip(batch, found, strict=True):
        vectors = states.float().clamp(-largest, largest).half().cpu().numpy()
        labels = {"problem_id": trace.problem.id, "model": weights, "prompt": prompt}
        rows = [
            {**labels, "step": step, "role": role, "layer": layer, "vector": vector}
            for layer, at_layer in zip(layers, vectors, strict=True)
            for (step, role, _), vector in zip(spots, at_layer, strict=True)
        ]
        yield "activations", rows


def _bytes(size: Size, positions: int) -> int:
    return 2 * _LAYERS * size.d_model * positions


ACTIVATIONS = Work(
    "activations",
    measure,
    _TABLES,
    lambda size: Cost(3 * size.steps, _bytes(size, 3 * size.steps)),
    marks={"prompt": ["trace"]},
)
ANSWER_ONLY = Work(
    "answer_only",
    measure_answer_only,
    _TABLES,
    lambda size: Cost(size.prompt, _bytes(size, 1)),
    marks={"prompt": ["answer_only"]},
)
UNTRAINED = Work(
    "untrained",
    measure_untrained,
    _TABLES,
    lambda size: Cost(size.whole + size.prompt, _bytes(size, 3 * size.steps + 1)),
    follow_up=FollowUp(None),
)
