"""Preventing the early stop: steer against the stop direction, or forbid the answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float

from interp.analyses.execution.measure import rerun_rows
from interp.analyses.measurement import Attempt, Output, Settings
from interp.families.arithmetic.drafts import Drafter
from interp.model.base import Completion, Request
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.steering import Steer

Directions = Mapping[int, Float[np.ndarray, " d_model"]]

_DEPTHS = (0.5, 0.75, 0.9)
_STRENGTHS = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class Push:
    """Subtract `strength` times a layer's stop direction at every line break."""

    layer: int
    strength: float

    def __str__(self) -> str:
        return f"layer {self.layer}, strength {self.strength:g}"


def candidates(directions: Directions, layers: int) -> list[Push]:
    blocks = [layer for layer in directions if layer >= 0]
    if not blocks:
        return []
    chosen = {min(blocks, key=lambda layer: abs((layer + 1) / layers - d)) for d in _DEPTHS}
    return [Push(layer, strength) for layer in sorted(chosen) for strength in _STRENGTHS]


def tune(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, directions: Directions
) -> Output:
    """Try every candidate, on problems of the development split."""
    for push in candidates(directions, engine.anatomy.layers):
        completions = _steered(engine, attempts, push, directions[push.layer])
        yield from rerun_rows(attempts, completions, settings, "repair", "tuning", str(push))


def measure(
    engine: HookedEngine,
    attempts: Sequence[Attempt],
    settings: Settings,
    directions: Directions,
    setting: str | None,
) -> Output:
    """The chosen push, a random direction of the same norm, and forbidding the answer."""
    for push in candidates(directions, engine.anatomy.layers):
        if str(push) == setting:
            found = directions[push.layer]
            seed = settings.rng(attempts[0].id, "direction").getrandbits(63)
            noise = np.random.default_rng(seed).standard_normal(len(found))
            random = noise * np.linalg.norm(found) / np.linalg.norm(noise)
            for condition, direction in {"steer": found, "random": random}.items():
                completions = _steered(engine, attempts, push, direction)
                yield from rerun_rows(attempts, completions, settings, "repair", condition, setting)
    forbidden = _forbidden(engine, attempts)
    yield from rerun_rows(attempts, forbidden, settings, "repair", "forbid", "no early answer")


def _steered(
    engine: HookedEngine,
    attempts: Sequence[Attempt],
    push: Push,
    direction: Float[np.ndarray, " d_model"],
) -> list[Completion]:
    steer = Steer(push.layer, torch.tensor(-push.strength * direction), engine.tokenizer.line_ends)
    return engine.generate([_again(attempt) for attempt in attempts], steer)


def _again(attempt: Attempt) -> Request:
    """Most of a steered response is the original one, which makes the best draft."""
    request, original = attempt.request(), attempt.trace.text

    def draft(so_far: str) -> str:
        if original.startswith(so_far):
            return original[len(so_far) :]
        return request.draft(so_far) if request.draft else ""

    return replace(request, draft=draft)


def _forbidden(engine: HookedEngine, attempts: Sequence[Attempt]) -> list[Completion]:
    """Wherever the model stops with steps left, open the next step for it and let it go on."""
    results = [
        Completion(attempt.trace.text, "length" if attempt.trace.cut_off else "stop")
        for attempt in attempts
    ]
    reached = [-1] * len(attempts)
    while True:
        prefills = {}
        for index, (attempt, result) in enumerate(zip(attempts, results, strict=True)):
            assert attempt.problem.call is not None
            steps = attempt.read(result).steps
            last = steps[-1].number if steps else 0
            # A model that made no progress since the last push is left alone.
            if reached[index] < last < len(attempt.problem.call.procedure):
                reached[index] = last
                text = result.text[: steps[-1].end] + "\n" if steps else ""
                prefills[index] = text + _opening(attempt, text, last + 1)
        if not prefills:
            return results
        requests = [attempts[index].request(prefill) for index, prefill in prefills.items()]
        for (index, prefill), new in zip(prefills.items(), engine.generate(requests), strict=True):
            results[index] = replace(new, text=prefill + new.text, ids=None)


def _opening(attempt: Attempt, text: str, step: int) -> str:
    """The step as far as its `=`, in the model's format if that gives nothing else away."""
    draft = Drafter(attempt.problem, text, has_examples=True)("")
    own = re.match(rf"\s*[^S\n=]*(?:Step[^S\n=]*)?S_?{{?{step + 2}\b[^\w\n=]*=", draft)
    return own[0] if own else f"Step {step}: S{step + 2} ="
