"""Attention knockout: how much less likely is a step when it cannot look at a span?"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from interp.analyses.heads import matched_random_heads
from interp.analyses.layout import Layout, layouts
from interp.analyses.measurement import Attempt, Output, Row, Settings
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Head, Knockout, Observation
from interp.text.reading import WrittenStep


def measure(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, top: Sequence[Head] = ()
) -> Output:
    """Each earlier step is hidden in turn. One step per problem is also split by band and head."""
    last = [engine.anatomy.layers - 1]
    for layout in layouts(engine, attempts):
        attempt, ids = layout.attempt, layout.tokens.ids
        steps = [step for step in attempt.steps if layout.operands(step)]
        rng = settings.rng(attempt.id, "knockout")
        detailed = rng.choice(steps) if steps else None
        head_sets = {"top": top, "random": matched_random_heads(top, engine.anatomy.heads, rng)}
        for step in attempt.steps[1:]:
            # Tokens up to the "=" only name the step. They are neither cut off nor scored.
            queries = range(layout.queries(step)["before_names"][-1], layout.span(step)[-1])
            if not queries:
                continue
            trials = list(_trials(engine, layout, step, head_sets if step is detailed else None))
            edits = [None, *(Knockout(queries, keys, heads) for _, keys, heads in trials)]
            seen = engine.observe([Observation(ids, queries, last, edit=edit) for edit in edits])
            residuals = torch.cat([observed.residuals[0] for observed in seen])
            following = torch.tensor(ids[queries.start + 1 : queries.stop + 1]).repeat(len(edits))
            logprob = engine.read(residuals, torch.arange(len(following)), following).logprob
            clean, *cut = logprob.view(len(edits), -1).sum(1).tolist()
            yield (
                "knockout",
                [
                    {
                        "problem_id": attempt.id,
                        "step": step.number,
                        "logprob_change": after - clean,
                        **labels,
                    }
                    for (labels, _, _), after in zip(trials, cut, strict=True)
                ],
            )


def _trials(
    engine: HookedEngine,
    layout: Layout,
    step: WrittenStep,
    head_sets: dict[str, Sequence[Head]] | None,
) -> Iterator[tuple[Row, Sequence[int], Sequence[Head]]]:
    """Each knockout's labels, the positions that it hides, and from which heads."""
    layers = engine.anatomy.attention_layers
    parts = (part.tolist() for part in np.array_split(layers, 3))
    thirds = dict(zip(("early", "middle", "late"), parts, strict=True))
    bands = {
        name: [(layer, head) for layer in band for head in range(engine.anatomy.heads)]
        for name, band in {"all": layers, **thirds}.items()
    }
    everywhere = {"band": "all", "head_set": "all"}
    for source in layout.attempt.steps:
        if source.start < step.start:
            labels = {"span": "step", "source": source.number, **everywhere}
            yield labels, layout.span(source), bands["all"]
    if head_sets is None:
        return
    yield {"span": "none", **everywhere}, [], bands["all"]
    operands = [position for source in layout.operands(step) for position in layout.span(source)]
    for span, keys in {
        "operands": operands,
        "instruction": layout.instructions[step.number],
    }.items():
        for band, heads in bands.items():
            if heads:
                yield {"span": span, "band": band, "head_set": "all"}, keys, heads
    for name, chosen in head_sets.items():
        if chosen:
            yield {"span": "operands", "band": "all", "head_set": name}, operands, chosen
