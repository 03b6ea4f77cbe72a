"""Between two steps, does the model look at the instructions that it has yet to follow?"""

from collections.abc import Sequence

from interp.analyses.layout import chunks, layouts
from interp.analyses.measurement import Attempt, Output, Settings, grid
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Observation


def measure(engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    for layout in layouts(engine, attempts):
        lines = [span for _, span in sorted(layout.instructions.items())]
        places = {step.number: layout.boundary(step) for step in layout.attempt.steps}
        places = {0: layout.boundary(None), **places}
        for steps in chunks([step for step in places if step < len(lines)]):
            asked = Observation(layout.tokens.ids, queries=[[places[s]] for s in steps], keys=lines)
            mass = engine.observe([asked])[0].attention.mean(1).cpu().numpy()
            for row, step in enumerate(steps):
                columns = grid(
                    {"layer": engine.anatomy.attention_layers},
                    problem_id=layout.attempt.id,
                    step=step,
                    next_instruction=mass[:, row, step],
                    later_instructions=mass[:, row, step + 1 :].sum(-1),
                )
                yield "boundary_attention", columns
