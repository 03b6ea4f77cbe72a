"""Where steps lie among a trace's tokens, and how many of them to read at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from jaxtyping import Float

from interp.model.model import Model
from interp.model.places import Place, at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep

if TYPE_CHECKING:
    from torch import Tensor
else:
    # A report loads every analysis, and must start without torch.
    Tensor = Any

T = TypeVar("T")

# These bound memory, however long a trace is: steps of one trace in a piece, and steps in a batch.
_PIECE, _BATCH = 16, 32
_WORD = re.compile(r"\w+")


def batches(
    traces: Sequence[Trace], items: Callable[[Trace], Sequence[T]]
) -> Iterator[list[tuple[Trace, Sequence[T]]]]:
    """Each trace's items, such as its steps, cut and grouped so that each group is one call."""
    batch: list[tuple[Trace, Sequence[T]]] = []
    for trace in traces:
        whole = items(trace)
        for piece in (whole[first : first + _PIECE] for first in range(0, len(whole), _PIECE)):
            if sum(len(held) for _, held in batch) + len(piece) > _BATCH:
                yield batch
                batch = []
            batch.append((trace, piece))
    if batch:
        yield batch


def span(trace: Trace, step: WrittenStep) -> range:
    """The positions of a step's own tokens."""
    return trace.tokens.overlapping(step.start, step.end)


def boundary(trace: Trace, number: int) -> int:
    """The position at which the model chooses what follows a step (0: the prompt)."""
    (position,) = trace.positions(at(step=number, part="boundary"))
    return position


def instructions(trace: Trace) -> dict[int, range]:
    """The positions of each step's line in the prompt, for the steps that it shows."""
    origin, spans = len(trace.prompt), trace.problem.instruction_spans(trace.prompt)
    return {n: trace.tokens.overlapping(a - origin, b - origin) for n, (a, b) in spans.items()}


def queries(trace: Trace, step: WrittenStep) -> dict[str, range]:
    """Ever longer starts of a step, to read attention before the text names its operands."""
    value = step.end if step.value_start is None else step.value_start
    ends = {"step": value}
    if trace.problem.steps:
        restated = [operand.start for operand in step.operands if operand.start is not None]
        names = [operand.name_start for operand in step.operands if operand.name_start is not None]
        ends["before_values"] = min([value, *restated])
        # Prose can name an operand outside any formula, as in "Add a and b".
        result, known = trace.problem.steps[step.number - 1].name, trace.problem.values
        words = _WORD.finditer(trace.text, step.start, value)
        names += [word.start() for word in words if word[0] in known and word[0] != result]
        ends["before_names"] = min([ends["before_values"], *names])
    lasts = {name: trace.tokens.before(end) for name, end in ends.items()}
    first = span(trace, step).start
    return {name: range(min(first, last), last + 1) for name, last in lasts.items()}


def operand_steps(trace: Trace, step: WrittenStep) -> list[WrittenStep]:
    """The earlier written steps whose values `step` should read."""
    wanted = trace.problem.operands(step.number) if trace.problem.steps else ()
    return [s for s in trace.steps if s.number in wanted and s.start < step.start]


def answer_only(model: Model, trace: Trace, text: str = "") -> Trace:
    """The same problem under our prompt that asks for no steps."""
    prompter = replace(trace.problem.prompter, trace=False, template=None)
    problem = replace(
        trace.problem, prompter=prompter, prompt=None, given_messages=(), response=None
    )
    return model.trace(problem, text, max_tokens=trace.max_tokens)


def residual_site(layer: int) -> str:
    """The residual stream after a block, or for -1 the embedding."""
    return "blocks.0.hook_resid_pre" if layer < 0 else f"blocks.{layer}.hook_resid_post"


def residuals(
    model: Model, traces: Sequence[Trace], places: Sequence[Place], layers: Sequence[int]
) -> list[Float[Tensor, "layer pos d_model"]]:
    """The residual stream of each trace at its place: on the CPU, as a model may span cards."""
    import torch

    sites = list(map(residual_site, layers))
    readings = model.read(traces, sites, places)
    return [torch.stack([by_site[site].cpu() for site in sites]) for by_site in readings]


def spaced_layers(layers: int, count: int) -> list[int]:
    """Up to `count` evenly spaced layers, from the embedding to the last block."""
    return np.unique(np.linspace(-1, layers - 1, count).round().astype(int)).tolist()
