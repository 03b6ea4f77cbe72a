"""Attention knockout: how much less likely is a step when it cannot look at a span?"""

from collections.abc import Iterator, Sequence

from interp.analyses.circuits.edges import top_heads
from interp.analyses.circuits.head_hooks import Head, bar_attention, matched_random_heads
from interp.analyses.framework.work import (
    INT,
    SINGLE,
    TEXT,
    Cost,
    FollowUp,
    Output,
    Row,
    Settings,
    Work,
    columns,
)
from interp.analyses.signals.layout import instructions, operand_steps, queries, span
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.stats.layers import bands
from interp.stats.tables import Tables

_TOP_HEADS = 8
_TABLE = columns(step=INT, span=TEXT, source=INT, band=TEXT, head_set=TEXT, logprob_change=SINGLE)


def choose_heads(tables: Tables) -> list[Head]:
    """The heads that best point at operands. Most are left, to have others to compare with."""
    model = tables.info["model"]
    heads = model["heads"] * len(model["attention_layers"])
    return top_heads(tables, min(_TOP_HEADS, max(1, heads // 4)))


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, top: Sequence[Head] = ()
) -> Output:
    """Each earlier step is hidden in turn. One step per problem is also split by band and head."""
    for trace in traces:
        steps = [step for step in trace.steps if operand_steps(trace, step)]
        rng = settings.rng(trace.problem.id, "knockout")
        detailed = rng.choice(steps) if steps else None
        head_sets = {"top": top, "random": matched_random_heads(top, model.heads, rng)}
        for step in trace.steps[1:]:
            # The tokens that only name the step are neither cut off nor scored.
            positions = range(queries(trace, step)["before_names"][-1], span(trace, step)[-1])
            if not positions:
                continue
            where = at(positions=positions)
            trials = list(_trials(model, trace, step, head_sets if step is detailed else None))
            hooks = [[], *([bar_attention(heads, keys, where)] for _, keys, heads in trials)]
            (clean,), *cut = model.score([trace] * len(hooks), where, hooks)
            labels = {"problem_id": trace.problem.id, "step": step.number}
            rows = [
                {**labels, **own, "logprob_change": after - clean}
                for (own, _, _), (after,) in zip(trials, cut, strict=True)
            ]
            yield "knockout", rows


def _trials(
    model: Model, trace: Trace, step: WrittenStep, head_sets: dict[str, Sequence[Head]] | None
) -> Iterator[tuple[Row, Sequence[int], Sequence[Head]]]:
    """Each knockout's labels, the positions that it hides, and from which heads."""
    by_band = {
        name: [(layer, head) for layer in layers for head in range(model.heads)]
        for name, layers in {"all": model.attention_layers, **bands(model.attention_layers)}.items()
    }
    everywhere = {"band": "all", "head_set": "all"}
    for source in trace.steps:
        if source.start < step.start:
            labels = {"span": "step", "source": source.number, **everywhere}
            yield labels, span(trace, source), by_band["all"]
    if head_sets is None:
        return
    yield {"span": "none", **everywhere}, [], by_band["all"]
    operands = [position for own in operand_steps(trace, step) for position in span(trace, own)]
    spans = {"operands": operands, "instruction": instructions(trace).get(step.number)}
    for name, keys in spans.items():
        for band, heads in by_band.items() if keys else ():
            yield {"span": name, "band": band, "head_set": "all"}, keys or (), heads
    for name, chosen in head_sets.items():
        if chosen:
            yield {"span": "operands", "band": "all", "head_set": name}, operands, chosen


KNOCKOUT = Work(
    "knockout",
    measure,
    {"knockout": _TABLE},
    lambda size: Cost(size.whole + (size.pairs + size.steps + 11) * size.step, 20 * size.pairs),
    follow_up=FollowUp("test", choose_heads),
    sites=("hook_attn_scores",),
)
