"""Each edge's score from one backward pass, and from knocking the edge out."""

from collections.abc import Sequence

import numpy as np

from interp.analyses.circuits.attribution.nodes import Node, nodes, precedes
from interp.analyses.circuits.head_hooks import bar_attention
from interp.analyses.framework.work import (
    INT,
    SINGLE,
    TEXT,
    Cost,
    FollowUp,
    Output,
    Settings,
    Size,
    Work,
    columns,
    grid,
)
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace

_DEPENDENCIES = columns(step=INT, source=INT, method=TEXT, score=SINGLE)
_HEAD_EFFECTS = columns(layer=INT, head=INT, effect=SINGLE)
# So many steps are attributed in one call, which bounds the result's size on a long trace.
_TARGETS = 32
# Knockout costs the square of the steps, so it covers the edges among this many at most.
_KNOCKED_STEPS = 32
# In float32, a log-probability nearer to 0 than this is mostly rounding.
_SUREST = -1e-6


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for trace in filter(model.fits, traces):
        every, label = nodes(trace), {"problem_id": trace.problem.id}
        targets = [node for node in every if any(precedes(source, node) for source in every)]
        totals, rows = np.zeros((len(model.attention_layers), model.heads)), []
        for piece in (targets[n : n + _TARGETS] for n in range(0, len(targets), _TARGETS)):
            found = model.attribute(
                trace,
                at(positions=[node.queries for node in piece]),
                at(positions=[source.keys for source in every]),
            )
            effect, attention = found.effect.cpu().numpy(), found.attention.cpu().numpy()
            edges = np.array([[precedes(source, node) for source in every] for node in piece])
            totals += (effect * edges).sum((2, 3))
            methods = {"attribution": effect.sum((0, 1)), "attention": attention.mean((0, 1))}
            rows += [
                label
                | {"step": piece[t].step, "source": every[s].step}
                | {"method": method, "score": scores[t, s]}
                for method, scores in methods.items()
                for t, s in np.argwhere(edges)
            ]
        # A text that could be attributed only in part, as one that is too long, is left out.
        if targets and np.isfinite(totals).all():
            yield "dependencies", rows
            axes = {"layer": model.attention_layers, "head": range(model.heads)}
            yield "head_effects", grid(axes, **label, effect=totals)


def knock_out(model: Model, traces: Sequence[Trace], settings: Settings, _: None = None) -> Output:
    """How far a node's log-odds fall when no head can attend from it to one source."""
    heads = [(layer, head) for layer in model.attention_layers for head in range(model.heads)]
    for trace in filter(model.fits, traces):
        tested = _tested(nodes(trace), trace, settings)
        for node in tested:
            if not (sources := [source for source in tested if precedes(source, node)]):
                continue
            where = at(positions=node.queries)
            hooks = [[], *([bar_attention(heads, source.keys, where)] for source in sources)]
            each = at(positions=[[position] for position in node.queries])
            logprobs = np.minimum(model.score([trace] * len(hooks), each, hooks), _SUREST)
            clean, *cut = (logprobs - np.log(-np.expm1(logprobs))).sum(1)
            labels = {"problem_id": trace.problem.id, "step": node.step, "method": "knockout"}
            rows = [
                labels | {"source": source.step, "score": clean - odds}
                for source, odds in zip(sources, cut, strict=True)
                if np.isfinite(clean - odds)
            ]
            yield "dependencies", rows


def _tested(every: list[Node], trace: Trace, settings: Settings) -> list[Node]:
    """The answer, and a seeded run of consecutive steps, which keeps near edges with far ones."""
    steps = [node for node in every if node.step is not None]
    first = settings.rng(trace.problem.id, "edges").randint(0, max(0, len(steps) - _KNOCKED_STEPS))
    return steps[first : first + _KNOCKED_STEPS] + every[len(steps) :]


def _knockout_cost(size: Size) -> Cost:
    steps = min(size.steps, _KNOCKED_STEPS)
    edges = steps * (steps + 1) / 2
    return Cost(size.whole + edges * size.step / 2, 10 * edges)


ATTRIBUTION = Work(
    "attribution",
    measure,
    {"dependencies": _DEPENDENCIES, "head_effects": _HEAD_EFFECTS},
    lambda size: Cost(size.response / 2, 20 * size.pairs + 6 * size.layers * size.heads),
    marks={"method": ["attribution", "attention"]},
    sites=("hook_pattern",),
)
EDGE_KNOCKOUT = Work(
    "edge_knockout",
    knock_out,
    {"dependencies": _DEPENDENCIES},
    _knockout_cost,
    marks={"method": ["knockout"]},
    follow_up=FollowUp(None, limit=12),
    sites=("hook_attn_scores",),
)
