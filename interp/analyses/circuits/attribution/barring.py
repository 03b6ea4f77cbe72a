"""Do the top heads fetch? Bar them from the earlier steps, or bar all but them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.attribution.heads import other_heads, ranked_heads, top_count
from interp.analyses.circuits.attribution.nodes import operand_spans, predicting, value_span
from interp.analyses.circuits.attribution.shares import share
from interp.analyses.circuits.head_hooks import Head, bar_attention
from interp.analyses.framework.work import (
    BOOL,
    INT,
    TEXT,
    Cost,
    FollowUp,
    Output,
    Settings,
    Work,
    columns,
)
from interp.analyses.signals.layout import operand_steps, span
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span
from interp.stats.intervals import NotEstimable
from interp.stats.responses import STEP, with_response
from interp.stats.result import ESTIMATE, GAIN, Result, first_estimated
from interp.stats.tables import Row, Tables
from interp.stats.wording import PERCENT, against, counted, number, quoted, why_missing

_COUNTS = (1, 2, 4, 8, 16, 32)
_STEPS = 8
_KEYS = ["test", "head_set", "heads"]
_TABLE = columns(step=INT, operand=INT, test=TEXT, head_set=TEXT, heads=INT, fetched=BOOL)


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, ranked: Sequence[Head]
) -> Output:
    for trace in filter(model.fits, traces if ranked else ()):
        rng = settings.rng(trace.problem.id, "barring")
        barred: dict[tuple[str, str, int], Sequence[Head]] = {}
        for count in _counts(len(ranked)):
            top = ranked[:count]
            for name, heads in {"top": top, "random": other_heads(top, ranked, rng)}.items():
                barred["removed", name, count] = heads
                barred["kept", name, count] = sorted({*ranked} - {*heads})
        barred |= {("removed", "top", 0): [], ("kept", "top", 0): ranked}
        steps = [step for step in trace.steps if _fetches(trace, step)]
        for step in rng.sample(steps, min(len(steps), settings.tested_steps or _STEPS)):
            groups = [predicting(trace, own) for own in _fetches(trace, step)]
            where = at(positions=groups)
            earlier = range(span(trace, trace.steps[0]).start, span(trace, step).start)
            hooks = [[bar_attention(own, earlier, where)] if own else [] for own in barred.values()]
            found = model.logits([trace] * len(hooks), where, hooks)
            rows = [
                {"problem_id": trace.problem.id, "step": step.number, "operand": operand}
                | dict(zip(_KEYS, key, strict=True))
                | {"fetched": best.tolist() == [trace.ids[position + 1] for position in group]}
                for key, logits in zip(barred, found, strict=True)
                for operand, (group, best) in enumerate(
                    zip(groups, logits.argmax(-1).split(list(map(len, groups))), strict=True), 1
                )
            ]
            yield "barred_fetches", rows


def _counts(heads: int) -> list[int]:
    return sorted({top_count(heads), *(count for count in _COUNTS if 2 * count <= heads)})


def _fetches(trace: Trace, step: WrittenStep) -> list[Span]:
    """The operands that restate an earlier step's value. With none restated, the step's value."""
    if not operand_spans(step):
        value = value_span(step)
        return [value] if value and operand_steps(trace, step) else []
    earlier = [other.value for other in trace.steps if other.start < step.start]
    fetched = tuple(operand for operand in step.operands if operand.value in earlier)
    return operand_spans(replace(step, operands=fetched))


def fetch_curve(tables: Tables) -> Iterator[Row]:
    """The share of values that are still the top choice. `baseline` is that for random heads."""
    if "barred_fetches" not in tables:
        raise NotEstimable("no test response within its limit has a step known to read another")
    rows = with_response(tables.read("barred_fetches"), tables)
    wide = rows.pivot(index=["source_id", *STEP, "operand"], columns=_KEYS, values="fetched")
    top = top_count(len(ranked_heads(tables)))
    for key in sorted(wide):
        test, head_set, heads = key
        control = wide.get((test, "random", heads)) if head_set == "top" else None
        row = dict(zip(_KEYS, key, strict=True)) | share(wide[key], tables.seed, control)
        yield row | {"chosen": heads == top}


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("The effect of barring the heads that fetch", table)
    removed, kept, none, every = (
        first_estimated(table, test=test, head_set="top", **which)
        for which in ({"chosen": True}, {"heads": 0})
        for test in ("removed", "kept")
    )
    if removed:
        yield (
            f"With the top {counted(removed.heads, 'heads')} barred from earlier steps, the value "
            f"that the model had fetched stays its first choice in {quoted(removed, 'values')}, "
            f"{against(removed, 'as many others of the same layers', PERCENT)}; with none barred "
            f"it is {number(none.estimate, PERCENT)}. With all heads but those barred it is "
            f"{number(kept.estimate, PERCENT)}, and with all {number(every.estimate, PERCENT)}."
        )


BARRING = Work(
    "barring",
    measure,
    {"barred_fetches": _TABLE},
    lambda size: Cost(size.whole + 3 * min(size.tested, _STEPS) * size.step, 2000),
    follow_up=FollowUp("test", ranked_heads, limit=12),
    sites=("hook_attn_scores",),
)
_SCHEMA = [("test", TEXT), ("head_set", TEXT), ("heads", pa.int64()), ("chosen", BOOL)]
CURVE = Result("fetch_curve", pa.schema([*_SCHEMA, *ESTIMATE, *GAIN]), fetch_curve, _sentences)
