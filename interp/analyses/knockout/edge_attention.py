"""Each head's attention from a step to each earlier one: the evidence for a dependency graph."""

from collections.abc import Sequence

from interp.analyses.layout import chunks, layouts
from interp.analyses.measurement import Attempt, Output, Settings
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Observation


def measure(engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    for layout in layouts(engine, attempts):
        written = layout.attempt.steps
        keys = [layout.span(step) for step in written]
        for steps in chunks(written[1:]):
            queries = {(s, name): span for s in steps for name, span in layout.queries(s).items()}
            asked = Observation(layout.tokens.ids, queries=[*queries.values()], keys=keys)
            mass = engine.observe([asked])[0].attention.flatten(0, 1).cpu().numpy()
            yield (
                "edge_attention",
                [
                    {
                        "problem_id": layout.attempt.id,
                        "step": step.number,
                        "source": source.number,
                        "query": query,
                        "mass": mass[:, row, column],
                    }
                    for row, (step, query) in enumerate(queries)
                    for column, source in enumerate(written)
                    if source.start < step.start
                ],
            )
