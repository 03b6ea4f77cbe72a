"""Preventing the early stop: steer against the stop direction, or forbid the answer.

What to steer with, and how hard, is chosen on the dev problems only.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analyses.framework.responses import RERUNS, rerun_rows
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.analyses.signals.layout import Tensor, residual_site
from interp.analyses.signals.probes.measure import AT_BOUNDARIES, read_sites
from interp.analyses.signals.warning.summary import read_decisions
from interp.model.hooks import Hook, HookInfo
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable
from interp.stats.responses import require, with_response
from interp.stats.tables import Tables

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


def stop_directions(tables: Tables) -> Directions:
    """By layer: the mean activation where the model stopped early, minus where it went on.

    Boundaries are compared at the same step position, unless no position has both kinds.
    The result is empty if there is nothing to compare.
    """
    try:
        require(tables, "activations")
        decisions = in_split(read_decisions(tables), "dev")[["problem_id", "step", "stopped"]]
    except NotEstimable:
        return {}
    directions = {}
    for site, rows, vectors in read_sites(tables, **AT_BOUNDARIES):
        if (rows := rows.merge(decisions))["stopped"].nunique() == 2:
            direction = _contrast(rows) @ vectors[rows["vector"]]
            directions[int(site["layer"])] = direction.astype(np.float32)
    return directions


def _contrast(rows: pd.DataFrame) -> Float[np.ndarray, " row"]:
    """Weights that make a sum of vectors the slope on `stopped`, with an intercept per position."""
    stopped = rows["stopped"].astype(float)
    centred = stopped - stopped.groupby(rows["step"]).transform("mean")
    if not centred.any():
        centred = stopped - stopped.mean()
    return (centred / (centred**2).sum()).to_numpy(np.float32)


def ran_exactly(reruns: pd.DataFrame) -> pd.Series:
    """Whether each response has just the procedure's steps, and was ended by the model."""
    return reruns["execution"].isin(["exact"]) & ~reruns["finish_reason"].isin(["length", "error"])


def tuning_runs(tables: Tables) -> pd.DataFrame:
    """The reruns that tried a repair `setting` on a dev problem, with whether each is `exact`."""
    require(tables, "reruns")
    columns = ["problem_id", "setting", "finish_reason", "execution", "correct"]
    reruns = tables.read("reruns", columns, analysis=["repair"], condition=["tuning"])
    reruns = in_split(with_response(reruns, tables), "dev")
    return reruns.assign(exact=ran_exactly(reruns))


def best_setting(tables: Tables) -> str | None:
    """The repair setting with the most exact executions. Right answers, then names, break ties."""
    try:
        totals = tuning_runs(tables).groupby("setting")[["exact", "correct"]].sum()
    except NotEstimable:
        return None
    ranked = totals.sort_values(["exact", "correct", "setting"], ascending=[False, False, True])
    return next(iter(ranked.index), None)


def candidates(directions: Directions, layers: int) -> list[Push]:
    blocks = [layer for layer in directions if layer >= 0]
    if not blocks:
        return []
    chosen = {min(blocks, key=lambda layer: abs((layer + 1) / layers - d)) for d in _DEPTHS}
    return [Push(layer, strength) for layer in sorted(chosen) for strength in _STRENGTHS]


def tune(
    model: Model, traces: Sequence[Trace], settings: Settings, directions: Directions
) -> Output:
    """Try every candidate, on problems of the development split."""
    for push in candidates(directions, model.layers):
        again = _steered(model, traces, push, directions[push.layer])
        yield "reruns", rerun_rows(again, settings, "repair", "tuning", str(push))


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, choice: tuple[Directions, str | None]
) -> Output:
    """The chosen push, a random direction of the same norm, and forbidding the answer."""
    directions, setting = choice
    for push in candidates(directions, model.layers):
        if str(push) == setting:
            learned = directions[push.layer]
            seed = settings.rng(traces[0].problem.id, "direction").getrandbits(63)
            noise = np.random.default_rng(seed).standard_normal(len(learned))
            random = noise * np.linalg.norm(learned) / np.linalg.norm(noise)
            for condition, direction in {"steer": learned, "random": random}.items():
                again = _steered(model, traces, push, direction)
                yield "reruns", rerun_rows(again, settings, "repair", condition, setting)
    forbidden = _forbidden(model, traces)
    yield "reruns", rerun_rows(forbidden, settings, "repair", "forbid", "no early answer")


def _steered(
    model: Model, traces: Sequence[Trace], push: Push, direction: Float[np.ndarray, " d_model"]
) -> list[Trace]:
    ends_line = cache(lambda token: model.decode([token]).endswith("\n"))

    def steer(residual: Float[Tensor, "pos d_model"], info: HookInfo) -> None:
        rows = [row for row, token in enumerate(info.ids) if ends_line(token)]
        residual[rows] -= residual.new_tensor(push.strength * direction)

    return model.generate(traces, [Hook(residual_site(push.layer), steer, at(part="response"))])


def _forbidden(model: Model, traces: Sequence[Trace]) -> list[Trace]:
    """Wherever the model stops with steps left, open the next step for it and let it go on."""
    results, reached = list(traces), [-1] * len(traces)
    while True:
        prefills = {}
        for index, result in enumerate(results):
            steps = () if result.error else result.reading.steps
            last = steps[-1].number if steps else 0
            # A model that made no progress since the last push is left alone.
            if reached[index] < last < len(result.problem.steps):
                reached[index] = last
                text = result.text[: steps[-1].end] + "\n" if steps else ""
                prefills[index] = text + result.problem.opening(text, last + 1)
        if not prefills:
            return results
        again = model.generate([traces[index] for index in prefills], prefill=prefills.values())
        for index, trace in zip(prefills, again, strict=True):
            results[index] = trace


def _alternating(problems: pd.DataFrame) -> pd.DataFrame:
    """Under-executed and other problems in turn, as the former are rare."""
    turn = problems.groupby(problems["execution"].isin(["under"])).cumcount()
    return problems.loc[turn.sort_values(kind="stable").index]


TUNING = Work(
    "repair_tuning",
    tune,
    {"reruns": RERUNS},
    lambda size: Cost(size.prompt + 9 * size.response, 9 * size.response),
    follow_up=FollowUp("dev", stop_directions, limit=32, order=_alternating),
)
REPAIR = Work(
    "repair",
    measure,
    {"reruns": RERUNS},
    lambda size: Cost(2 * size.whole, 4 * size.response),
    follow_up=FollowUp(
        "test", lambda tables: (stop_directions(tables), best_setting(tables)), together=12
    ),
)
