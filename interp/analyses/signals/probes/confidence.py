"""What the model's output alone says: the baselines that probes and warnings have to beat."""

from collections.abc import Sequence

from interp.analyses.framework.work import INT, SINGLE, Cost, Output, Settings, Work, columns
from interp.analyses.signals.layout import batches, boundary
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace

_WAYS_TO_STOP = ("<answer>", "Final")
_TABLE = columns(step=INT, value_entropy=SINGLE, stop_logprob=SINGLE)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    from torch.special import entr

    openings = [model.encode(text, after="1\n")[0] for text in _WAYS_TO_STOP]
    stops = sorted({*openings, *model.end_ids})
    for batch in batches(traces, lambda trace: [0, *(step.number for step in trace.steps)]):
        valued = [_before_values(trace, numbers) for trace, numbers in batch]
        places = [
            at(positions=[*(boundary(trace, number) for number in numbers), *own.values()])
            for (trace, numbers), own in zip(batch, valued, strict=True)
        ]
        found = model.logits([trace for trace, _ in batch], places)
        for (trace, numbers), own, logits in zip(batch, valued, found, strict=True):
            logprobs = logits.log_softmax(-1)
            stopping = logprobs[: len(numbers), stops].logsumexp(-1).tolist()
            spread = entr(logprobs[len(numbers) :].exp()).sum(-1).tolist()
            entropies = list(map(dict(zip(own, spread, strict=True)).get, numbers))
            rows = {"step": numbers, "value_entropy": entropies, "stop_logprob": stopping}
            yield "confidence", {"problem_id": [trace.problem.id] * len(numbers), **rows}


def _before_values(trace: Trace, numbers: Sequence[int]) -> dict[int, int]:
    places = {number: at(step=number, part="before_value") for number in numbers if number}
    return {number: p for number, place in places.items() for p in trace.positions(place)}


CONFIDENCE = Work(
    "confidence", measure, {"confidence": _TABLE}, lambda size: Cost(size.steps, 20 * size.steps)
)
