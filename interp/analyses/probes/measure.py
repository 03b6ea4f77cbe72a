"""The residual stream at each step's key positions, stored for probes to learn from."""

from collections.abc import Sequence

import torch

from interp.analyses.layout import chunks, layouts, spaced_layers
from interp.analyses.measurement import Attempt, Output, Settings
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Observation

_LAYERS = 9


def measure(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, model: str = "trained"
) -> Output:
    """Before each value, at its last token, and at the boundary after its step."""
    for layout in layouts(engine, attempts):
        for steps in chunks([None, *layout.attempt.steps]):
            places: dict[tuple[int | None, str], int] = {}
            for step in steps:
                if step and (value := layout.value(step)):
                    places[step.number, "before_value"] = value.start - 1
                    places[step.number, "value"] = value[-1]
                # A response that ends at a value would show its stop by the token alone.
                if step is None or step.end < len(layout.attempt.trace.text):
                    places[step.number if step else 0, "boundary"] = layout.boundary(step)
            labels = {"problem_id": layout.attempt.id, "model": model, "prompt": "trace"}
            yield from _store(engine, layout.tokens.ids, places, labels)


def measure_answer_only(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, model: str = "trained"
) -> Output:
    """Where the answer is due, with no step written: are the values computed all the same?"""
    prompts = [attempt.answer_only(engine, settings).prompt for attempt in attempts]
    sequences = [engine.tokenizer.encode(prompt.text, "<answer>").ids for prompt in prompts]
    for attempt, ids in zip(attempts, sequences, strict=True):
        labels = {"problem_id": attempt.id, "model": model, "prompt": "answer_only"}
        yield from _store(engine, ids, {(None, "answer"): len(ids) - 1}, labels)


def measure_untrained(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, untrained: HookedEngine
) -> Output:
    """The control: the same tokens through the same architecture, with random weights."""
    untrained.begin("")
    yield from measure(untrained, attempts, settings, "random")
    yield from measure_answer_only(untrained, attempts, settings, "random")


def _store(
    engine: HookedEngine,
    ids: Sequence[int],
    places: dict[tuple[int | None, str], int],
    labels: dict[str, str],
) -> Output:
    layers = spaced_layers(engine.anatomy.layers, _LAYERS)
    (seen,) = engine.observe([Observation(ids, list(places.values()), layers)])
    largest = torch.finfo(torch.float16).max
    vectors = seen.residuals.float().clamp(-largest, largest).half().cpu().numpy()
    yield (
        "activations",
        [
            {**labels, "step": step, "role": role, "layer": layer, "vector": vector}
            for layer, at_layer in zip(layers, vectors, strict=True)
            for (step, role), vector in zip(places, at_layer, strict=True)
        ],
    )
