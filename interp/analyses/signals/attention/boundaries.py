"""Between two steps, does the model look at the instructions that it has yet to follow?"""

from collections.abc import Sequence

from interp.analyses.framework.work import Cost, Output, Settings, Work, grid
from interp.analyses.signals.layout import batches, instructions
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.tables import columns

_TABLE = columns(step=int, layer=int, next_instruction="float32", later_instructions="float32")


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for batch in batches(traces, _with_steps_left):
        keys = [
            [lines for step in steps for lines in _ahead(trace, step)] for trace, steps in batch
        ]
        measured = model.attention(
            [trace for trace, _ in batch],
            [at(step=steps, part="boundary") for _, steps in batch],
            [at(positions=lines) for lines in keys],
        )
        for (trace, steps), attention in zip(batch, measured, strict=True):
            mass = attention.mean(1).cpu().numpy()
            for row, step in enumerate(steps):
                rows = grid(
                    {"layer": model.attention_layers},
                    problem_id=trace.problem.id,
                    step=step,
                    next_instruction=mass[:, row, 2 * row],
                    later_instructions=mass[:, row, 2 * row + 1],
                )
                yield "boundary_attention", rows


def _with_steps_left(trace: Trace) -> list[int]:
    lines = instructions(trace)
    return [number for number in (0, *(s.number for s in trace.steps)) if number + 1 in lines]


def _ahead(trace: Trace, step: int) -> tuple[list[int], list[int]]:
    """The positions of the next instruction, and those of all after it."""
    lines = instructions(trace)
    later = {position for number, line in lines.items() if number > step + 1 for position in line}
    return list(lines[step + 1]), sorted(later.difference(lines[step + 1]))


BOUNDARIES = Work(
    "boundaries",
    measure,
    {"boundary_attention": _TABLE},
    lambda size: Cost(size.steps, 10 * size.steps * size.layers),
    sites=("hook_pattern",),
)
