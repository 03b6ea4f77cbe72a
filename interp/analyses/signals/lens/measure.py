"""The lens: at which layer can a value, or the answer, be read off the residual stream?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from interp.analyses.framework.work import Cost, Output, Settings, Size, Work
from interp.analyses.signals.layout import batches, residuals
from interp.analyses.signals.lens.targets import Target, Targets
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.tables import columns

_TOP_TOKENS = 3
_TABLE = columns(
    step=int,
    layer=int,
    lens=str,
    target=str,
    logprob="float32",
    rank=int,
    text=str,
    top_tokens=[str],
    diverging_token=str,
    diverging_logprob="float32",
    diverging_rank=int,
)
TABLES = {"lens": _TABLE, "answer_lens": _TABLE}


@dataclass(frozen=True)
class Lens:
    """`translate` maps the residual stream at `layers` before the model's own output head."""

    name: str
    layers: Sequence[int]
    translate: Callable[[Any], Any] = lambda residuals: residuals


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, lens: Lens | None = None
) -> Output:
    lens = lens or Lens("logit", range(-1, model.layers))
    for batch in batches(traces, lambda trace: [*trace.steps, None]):
        targets = [
            target
            for trace, steps in batch
            for step in steps
            for target in Targets(model, trace, settings).at(step)
            if target.span
        ]
        if targets:
            yield from _read(model, targets, lens)


def _read(model: Model, targets: Sequence[Target], lens: Lens) -> Output:
    """Score every token of every target at every layer. Targets share what positions they can."""
    import torch

    known: dict[tuple[int, ...], int] = {}
    traces, places, rows = [], [], []
    for target in targets:
        prefixes = [tuple(target.trace.ids[:position]) for position in target.positions]
        if new := [len(prefix) - 1 for prefix in dict.fromkeys(prefixes) if prefix not in known]:
            traces.append(target.trace)
            places.append(at(positions=new))
        rows += [known.setdefault(prefix, len(known)) for prefix in prefixes]
    states = lens.translate(torch.cat(residuals(model, traces, places, lens.layers), dim=1))
    tokens = [target.trace.ids[position] for target in targets for position in target.positions]
    readout = model.readout(states, tokens, rows, top=_TOP_TOKENS)
    # After some text, so that a token keeps its leading space.
    spell = cache(lambda token: model.decode([token], after="\n"))

    bounds = pairwise(accumulate((len(target.positions) for target in targets), initial=0))
    for target, (first, end) in zip(targets, bounds, strict=True):
        labels = {"problem_id": target.trace.problem.id, "step": target.step, "lens": lens.name}
        labels |= {"target": target.name, "text": target.text}
        table: dict[str, list[Any]] = {
            column: [label] * len(lens.layers) for column, label in labels.items()
        }
        table["layer"] = list(lens.layers)
        table["logprob"], table["rank"] = _scores(readout, slice(first, first + len(target.span)))
        if target.diverging is not None:
            table["diverging_token"] = [spell(tokens[end - 1])] * len(lens.layers)
            scores = _scores(readout, slice(end - 1, end))
            table["diverging_logprob"], table["diverging_rank"] = scores
        if target.name == "written":
            best = readout.top[:, rows[first]].tolist()
            table["top_tokens"] = [list(map(spell, ids)) for ids in best]
        yield target.table, table


def _scores(readout: Any, tokens: slice) -> tuple[list[float], list[int | None]]:
    """By layer, the summed log-probability of some tokens and the worst of their ranks."""
    logprobs = readout.logprob[:, tokens].sum(1).tolist()
    ranks = zip(readout.rank[:, tokens].amax(1).tolist(), logprobs, strict=True)
    # An overflow gives NaN, which has no rank.
    return logprobs, [None if math.isnan(logprob) else rank for rank, logprob in ranks]


def cost(size: Size) -> Cost:
    # Unembedding a position at every layer takes about as long as four tokens.
    return Cost(40 * size.steps, 100 * size.steps * size.layers)


LENS = Work("lens", measure, TABLES, cost, marks={"lens": ["logit"]})
