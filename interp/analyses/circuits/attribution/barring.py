"""Do the top heads fetch? Hide the earlier steps from them, or from all other heads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from interp.analyses.circuits.edges import Head, operand_spans, predicting, value_span
from interp.analyses.circuits.estimates import share
from interp.analyses.circuits.heads import other_heads, ranked_heads, top_heads
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.analyses.signals.layout import operand_steps, span
from interp.model.interventions import hide
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span
from interp.stats.intervals import NotEstimable
from interp.stats.responses import STEP, with_response
from interp.stats.result import ESTIMATE, GAIN, result
from interp.stats.tables import Row, Tables, columns

_COUNTS = (1, 2, 4, 8, 16, 32)
_STEPS = 8
_KEYS = ["test", "head_set", "heads"]
_TABLE = columns(step=int, operand=int, test=str, head_set=str, heads=int, fetched=bool)


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, ranked: Sequence[Head]
) -> Output:
    for trace in filter(model.fits, traces if ranked else ()):
        rng = settings.rng(trace.problem.id, "barring")
        knocked: dict[tuple[str, str, int], Sequence[Head]] = {}
        for count in _counts(ranked):
            top = ranked[:count]
            for name, heads in {"top": top, "random": other_heads(top, ranked, rng)}.items():
                knocked["removed", name, count] = heads
                knocked["kept", name, count] = sorted({*ranked} - {*heads})
        knocked |= {("removed", "top", 0): [], ("kept", "top", 0): ranked}
        steps = [step for step in trace.steps if _fetches(trace, step)]
        for step in rng.sample(steps, min(len(steps), settings.tested_steps or _STEPS)):
            groups = [predicting(trace, value) for value in _fetches(trace, step)]
            where = at(positions=groups)
            first, current = span(trace, trace.steps[0]), span(trace, step)
            earlier = at(positions=range(first.start, current.start))
            hooks = [[hide(heads, earlier, where)] if heads else [] for heads in knocked.values()]
            runs = model.logits([trace] * len(hooks), where, hooks)
            rows = [
                {"problem_id": trace.problem.id, "step": step.number, "operand": operand}
                | dict(zip(_KEYS, key, strict=True))
                | {"fetched": best.tolist() == [trace.ids[position + 1] for position in group]}
                for key, logits in zip(knocked, runs, strict=True)
                for operand, (group, best) in enumerate(
                    zip(groups, logits.argmax(-1).split(list(map(len, groups))), strict=True), 1
                )
            ]
            yield "barred_fetches", rows


def _counts(ranked: Sequence[Head]) -> list[int]:
    doubling = [count for count in _COUNTS if 2 * count <= len(ranked)]
    return sorted({len(top_heads(ranked)), *doubling})


def _fetches(trace: Trace, step: WrittenStep) -> list[Span]:
    """The operands that restate an earlier step's value. With none restated, the step's value."""
    if not operand_spans(step):
        value = value_span(step)
        return [value] if value and operand_steps(trace, step) else []
    earlier = [other.value for other in trace.steps if other.start < step.start]
    fetched = tuple(operand for operand in step.operands if operand.value in earlier)
    return operand_spans(replace(step, operands=fetched))


@result(test=str, head_set=str, heads=int, chosen=bool, **ESTIMATE, **GAIN)
def fetch_curve(tables: Tables) -> Iterator[Row]:
    """The share of values that are still the top choice. `baseline` is that for random heads."""
    if "barred_fetches" not in tables:
        raise NotEstimable("no test response within its limit has a step known to read another")
    rows = with_response(tables.read("barred_fetches"), tables)
    wide = rows.pivot(index=["source_id", *STEP, "operand"], columns=_KEYS, values="fetched")
    top = len(top_heads(ranked_heads(tables)))
    for key in sorted(wide):
        test, head_set, heads = key
        control = wide.get((test, "random", heads)) if head_set == "top" else None
        row = dict(zip(_KEYS, key, strict=True)) | share(wide[key], control)
        yield row | {"chosen": heads == top}


BARRING = Work(
    "barring",
    measure,
    {"barred_fetches": _TABLE},
    lambda size: Cost(size.whole + 3 * min(size.tested, _STEPS) * size.step, 2000),
    follow_up=FollowUp("test", ranked_heads, limit=12),
    sites=("hook_attn_scores",),
)
