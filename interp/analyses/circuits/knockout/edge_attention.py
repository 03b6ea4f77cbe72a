"""Each head's attention from a step to each earlier one: the evidence for a dependency graph."""

from collections.abc import Sequence

import pyarrow as pa

from interp.analyses.framework.work import INT, SINGLE, TEXT, Cost, Output, Settings, Work, columns
from interp.analyses.signals.layout import batches, queries, span
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace

_TABLE = columns(step=INT, source=INT, query=TEXT, mass=pa.list_(SINGLE))


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for batch in batches(traces, lambda trace: trace.steps[1:]):
        asked = [
            {(step, name): own for step in steps for name, own in queries(trace, step).items()}
            for trace, steps in batch
        ]
        found = model.attention(
            [trace for trace, _ in batch],
            [at(positions=list(own.values())) for own in asked],
            [at(positions=[span(trace, step) for step in trace.steps]) for trace, _ in batch],
        )
        for (trace, _), own, attention in zip(batch, asked, found, strict=True):
            mass = attention.flatten(0, 1).cpu().numpy()
            rows = [
                {
                    "problem_id": trace.problem.id,
                    "step": step.number,
                    "source": source.number,
                    "query": query,
                    "mass": mass[:, row, column],
                }
                for row, (step, query) in enumerate(own)
                for column, source in enumerate(trace.steps)
                if source.start < step.start
            ]
            yield "edge_attention", rows


EDGES = Work(
    "edges",
    measure,
    {"edge_attention": _TABLE},
    lambda size: Cost(size.response, 12 * size.pairs * size.layers * size.heads),
    sites=("hook_pattern",),
)
