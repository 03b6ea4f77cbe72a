"""The one pipeline for edges: targets, sources and a method give a table of edges.

Any groups of tokens can be its nodes. In a response's own graph they are the steps and the answer.
Edges from the parts of the prompt come from the same pass, and have a table of their own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from interp.analyses.circuits.nodes import Node as Node
from interp.analyses.circuits.nodes import PromptPart, prompt_nodes
from interp.analyses.decisions import decisions
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Size, Work, grid
from interp.model.interventions import hide
from interp.model.model import Model
from interp.model.places import Place, at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span
from interp.stats.tables import Row, columns

#: A layer, and a head in it.
Head = tuple[int, int]

_DEPENDENCIES = columns(step=int, source=int, method=str, score="float32", support="float32")
_PART = {"kind": str, "number": int, "name": str, "example": int}
_PROMPT_DEPENDENCIES = columns(step=int, stage=str, **_PART, method=str, score="float32")
HEAD_EFFECTS = columns(layer=int, head=int, effect="float32")
# So many targets are scored in one call, which bounds the result's size on a long trace.
_TARGETS = 32
# Knockout costs the square of the steps, so it covers the edges among this many at most.
_KNOCKED_STEPS = 32
# In float32, a log-probability nearer to 0 than this is mostly rounding.
_SUREST = -1e-6


class Edge(NamedTuple):
    """A row of the table. Its `score` is the sum of its `parts`: one a head, or one in all."""

    target: Any
    source: Any
    method: str
    score: float
    parts: Float[np.ndarray, " part"]


Nodes = Sequence[Node]
#: Scores by the name of their method, since one pass can give several kinds.
Scores = Mapping[str, Float[np.ndarray, "target source part"]]
Method = Callable[[Model, Trace, Nodes, Nodes], Scores]


def every_head(layers: Sequence[int], heads: int) -> list[Head]:
    return [(layer, head) for layer in layers for head in range(heads)]


def edge_table(
    model: Model, trace: Trace, targets: Nodes, sources: Nodes, method: Method
) -> list[Edge]:
    """An edge from each target to each source that it can see. A score may be NaN."""
    targets = [target for target in targets if any(_sees(target, source) for source in sources)]
    edges = []
    for piece in (targets[n : n + _TARGETS] for n in range(0, len(targets), _TARGETS)):
        visible = np.argwhere([[_sees(target, source) for source in sources] for target in piece])
        edges += [
            Edge(piece[t].name, sources[s].name, name, float(scores[t, s].sum()), scores[t, s])
            for name, scores in method(model, trace, piece, sources).items()
            for t, s in visible
        ]
    return edges


def _sees(target: Node, source: Node) -> bool:
    """A step is not its own source, nor that of an answer which is the step's very value."""
    earlier = not source.positions or source.positions[-1] <= target.positions[-1]
    return earlier and source.name != target.name


def by_attribution(model: Model, trace: Trace, targets: Nodes, sources: Nodes) -> Scores:
    """Each head's effect in nats, from one backward pass, which also gives the mean attention."""
    attributed = model.attribute(trace, _place(targets), _place(sources))
    attention = _heads_last(attributed.attention).mean(-1, keepdims=True)
    return {"attribution": _heads_last(attributed.effect), "attention": attention}


def by_attention(model: Model, trace: Trace, targets: Nodes, sources: Nodes) -> Scores:
    """Each head's mass on the source, from a forward pass alone."""
    return {"attention": _heads_last(model.attention(trace, _place(targets), _place(sources)))}


def by_knockout(
    model: Model,
    trace: Trace,
    targets: Nodes,
    sources: Nodes,
    heads: Sequence[Head] = (),
    odds: bool = True,
) -> Scores:
    """The fall in a target's log-odds, or else log-probability, when it cannot attend to a source.

    The source is hidden from `heads`, such as those of a band of layers, and by default from all.
    """
    heads = heads or every_head(model.attention_layers, model.heads)
    falls = np.full((len(targets), len(sources), 1), np.nan)
    for row, target in enumerate(targets):
        visible = [column for column, source in enumerate(sources) if _sees(target, source)]
        where = at(positions=target.positions)
        hidden = [at(positions=sources[column].positions) for column in visible]
        hooks = [[], *([hide(heads, keys, where)] for keys in hidden)]
        each_token = at(positions=[[position] for position in target.positions])
        scores = np.array(model.score([trace] * len(hooks), each_token, hooks))
        if odds:
            scores = np.minimum(scores, _SUREST)
            scores -= np.log(-np.expm1(scores))
        falls[row, visible, 0] = scores[0].sum() - scores[1:].sum(1)
    return {"knockout": falls}


def _place(nodes: Nodes) -> Place:
    return at(positions=[node.positions for node in nodes])


def _heads_last(scores: Any) -> Float[np.ndarray, "target source head"]:
    return scores.flatten(0, 1).permute(1, 2, 0).cpu().numpy()


def step_nodes(trace: Trace) -> tuple[list[Node], list[Node]]:
    """The targets and sources of a response's own graph. The answer is the target named None.

    A step reads by its restated operands, or else by its value, and offers its value. A sentence
    of free text has no such parts, so all of it reads and all of it is offered.
    """
    targets, sources = [], []
    for step in trace.steps:
        result = value_span(step) if trace.problem.steps else None
        operands = operand_spans(step) if result else []
        result = result or (step.start, step.end)
        targets.append(Node(step.number, predicting(trace, *(operands or [result]))))
        sources.append(Node(step.number, trace.tokens.overlapping(*result)))
    if answer := trace.reading.answer:
        targets.append(Node(None, predicting(trace, (answer.start, answer.end))))
    targets, sources = ([node for node in nodes if node.positions] for nodes in (targets, sources))
    return targets, sources


def value_span(step: WrittenStep) -> Span | None:
    if step.value_start is None or step.value_end is None:
        return None
    return step.value_start, step.value_end


def operand_spans(step: WrittenStep) -> list[Span]:
    return [(o.start, o.end) for o in step.operands if o.start is not None and o.end is not None]


def predicting(trace: Trace, *spans: Span) -> list[int]:
    """The positions that predict the tokens of some spans of the response."""
    return sorted({position - 1 for span in spans for position in trace.tokens.overlapping(*span)})


def attribute_steps(
    model: Model, traces: Sequence[Trace], settings: Settings, prompt: bool = True
) -> Output:
    """With `prompt`, the same pass scores its parts, for fetches and for repeated instructions."""
    for trace in filter(model.fits, traces):
        readers, sources = step_nodes(trace)
        targets = [Node((node.name, "fetch"), node.positions) for node in readers]
        if prompt:
            copies = (choice for choice in decisions(trace) if choice.stage == "instruction")
            targets += [Node((copy.step, copy.stage), copy.queries) for copy in copies]
            sources += prompt_nodes(trace)
        every = edge_table(model, trace, targets, sources, by_attribution)
        # A text that could be attributed only in part, as one that is too long, is left out.
        if not np.isfinite([edge.score for edge in every]).all():
            continue
        edges, rows = [], []
        for edge in every:
            step, stage = edge.target
            if isinstance(edge.source, PromptPart):
                ends = {"problem_id": trace.problem.id, "step": step, "stage": stage}
                rows.append(
                    ends | edge.source._asdict() | {"method": edge.method, "score": edge.score}
                )
            elif stage == "fetch" and edge.source != step:
                edges.append(edge._replace(target=step))
        yield "prompt_dependencies", rows
        if edges:
            yield "dependencies", list(_rows(trace, edges))
            effects = np.sum([e.parts for e in edges if e.method == "attribution"], 0, dtype=float)
            axes = {"layer": model.attention_layers, "head": range(model.heads)}
            by_layer = effects.reshape(-1, model.heads)
            yield "head_effects", grid(axes, problem_id=trace.problem.id, effect=by_layer)


def knock_out_steps(
    model: Model, traces: Sequence[Trace], settings: Settings, _: None = None
) -> Output:
    """Among the answer and a seeded run of consecutive steps, which has near edges and far ones."""
    for trace in filter(model.fits, traces):
        spare = max(0, len(trace.steps) - _KNOCKED_STEPS)
        first = settings.rng(trace.problem.id, "edges").randint(0, spare)
        tested = {None, *(step.number for step in trace.steps[first : first + _KNOCKED_STEPS])}
        targets, sources = ([n for n in nodes if n.name in tested] for nodes in step_nodes(trace))
        edges = edge_table(model, trace, targets, sources, by_knockout)
        yield "dependencies", [row for row in _rows(trace, edges) if np.isfinite(row["score"])]


def _rows(trace: Trace, edges: Sequence[Edge]) -> Iterator[Row]:
    for step, source, method, score, parts in edges:
        # Heads that suppress a source can cancel those that copy from it, so they count by half.
        support = np.maximum(parts, parts / 2).sum() if method == "attribution" else None
        ends = {"problem_id": trace.problem.id, "step": step, "source": source}
        yield ends | {"method": method, "score": score, "support": support}


def _knockout_cost(size: Size) -> Cost:
    steps = min(size.steps, _KNOCKED_STEPS)
    edges = steps * (steps + 1) / 2
    return Cost(size.whole + edges * size.step / 2, 10 * edges)


ATTRIBUTION = Work(
    "attribution",
    attribute_steps,
    {
        "dependencies": _DEPENDENCIES,
        "prompt_dependencies": _PROMPT_DEPENDENCIES,
        "head_effects": HEAD_EFFECTS,
    },
    lambda size: Cost(
        size.response, 60 * size.pairs + 1000 * size.steps + 6 * size.layers * size.heads
    ),
    marks={"method": ["attribution", "attention"]},
    sites=("hook_pattern",),
)
EDGE_KNOCKOUT = Work(
    "edge_knockout",
    knock_out_steps,
    {"dependencies": _DEPENDENCIES},
    _knockout_cost,
    marks={"method": ["knockout"]},
    follow_up=FollowUp(None, limit=12),
    sites=("hook_attn_scores",),
)
