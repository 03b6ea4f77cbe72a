"""Which spans does a step depend on? Hide each from attention, by band of layers and by heads."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.edges import ATTRIBUTION, Node, by_knockout, edge_table
from interp.analyses.circuits.estimates import claim_at, estimate_at, tables_of
from interp.analyses.circuits.head_hooks import Head, every_head
from interp.analyses.circuits.heads import FETCH_HEADS, other_heads, ranked_heads, top_heads
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import (
    INT,
    SINGLE,
    TEXT,
    Cost,
    FollowUp,
    Output,
    Settings,
    Work,
    columns,
)
from interp.analyses.signals.layout import instructions, operand_steps, queries, span
from interp.charts.chart import result_chart
from interp.charts.frames import labelled, words
from interp.charts.theme import Axis, dots
from interp.model.model import Model
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.stats.intervals import NATS, floats
from interp.stats.layers import bands
from interp.stats.resamples import Resamples
from interp.stats.responses import STEP, require, with_response
from interp.stats.result import ESTIMATE, Result
from interp.stats.tables import Row, Tables

_TABLE = columns(step=INT, span=TEXT, source=INT, band=TEXT, head_set=TEXT, logprob_change=SINGLE)
_KEYS = ["span", "band", "head_set"]
# Each claim's span and heads, and those of its control.
_TESTS = (
    ("an operand's step", ("operand_step", "all"), "another earlier step", ("other_step", "all")),
    (
        "its operands from top heads",
        ("operands", "top"),
        "them from others",
        ("operands", "random"),
    ),
    ("its instruction", ("instruction", "all"), "nothing", ("none", "all")),
)


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, ranked: Sequence[Head] = ()
) -> Output:
    """One seeded step of each response, among those that read another."""
    for trace in filter(model.fits, traces):
        rng = settings.rng(trace.problem.id, "knockout")
        # The tokens that only name the step are neither cut off nor scored.
        readers = [
            Node(step, range(queries(trace, step)["before_names"][-1], span(trace, step)[-1]))
            for step in trace.steps
            if operand_steps(trace, step)
        ]
        if not (readers := [reader for reader in readers if reader.positions]):
            continue
        target, top = rng.choice(readers), top_heads(ranked)
        head_sets = {"top": top, "random": other_heads(top, ranked, rng)}
        for band, head_set, heads, sources in _trials(model, trace, target.name, head_sets):
            labels = {
                "problem_id": trace.problem.id,
                "step": target.name.number,
                "band": band,
                "head_set": head_set,
            }
            method = partial(by_knockout, heads=heads, odds=False)
            edges = edge_table(model, trace, [target], sources, method)
            yield (
                "knockout",
                [labels | edge.source | {"logprob_change": -edge.score} for edge in edges],
            )


def _trials(
    model: Model, trace: Trace, step: WrittenStep, head_sets: dict[str, Sequence[Head]]
) -> Iterator[tuple[str, str, Sequence[Head], list[Node]]]:
    """A band, a set's name, their heads, and the spans that are hidden from those in turn."""
    read = [position for source in operand_steps(trace, step) for position in span(trace, source)]
    spans = [Node({"span": "operands"}, read)]
    if instruction := instructions(trace).get(step.number):
        spans.append(Node({"span": "instruction"}, instruction))
    earlier = [source for source in trace.steps if source.start < step.start]
    singly = [Node({"span": "step", "source": s.number}, span(trace, s)) for s in earlier]
    yield "all", "all", (), [*spans, *singly, Node({"span": "none"}, ())]
    for band, layers in bands(model.attention_layers).items():
        if heads := every_head(layers, model.heads):
            yield band, "all", heads, spans
    yield from (("all", name, heads, spans[:1]) for name, heads in head_sets.items() if heads)


def _knockouts(tables: Tables) -> pd.DataFrame:
    """The measured rows, in which a single earlier step is an `operand_step` or an `other_step`."""
    require(tables, "knockout")
    rows = tables.read("knockout").dropna(subset="logprob_change")
    rows = rows.merge(tables.read("steps", [*STEP, "operands"]).dropna(), on=STEP)
    pairs = zip(rows["source"].fillna(0), rows["operands"], strict=True)
    kinds = np.where([source in read for source, read in pairs], "operand_step", "other_step")
    return with_response(
        rows.assign(span=rows["span"].where(rows["span"] != "step", kinds)), tables
    )


def knockout_effects(tables: Tables) -> Iterator[Row]:
    for key, group in _knockouts(tables).groupby(_KEYS):
        draws = Resamples(group["source_id"], tables.seed)
        change = draws.ratio(floats(group["logprob_change"]))
        yield dict(zip(_KEYS, key, strict=True)) | draws.summary(change)


def claims(tables: Tables) -> Iterator[Claim]:
    for what, hidden, against, control in _TESTS:
        where, beside = ({"span": a, "band": "all", "head_set": b} for a, b in (hidden, control))
        if baseline := estimate_at(tables, _EFFECTS.name, beside):
            statement = f"hiding {what} lowers a step's log-probability more than hiding {against}"
            fields = {"unit": NATS, "cases": "knockouts", "least": -0.5, "against": "the latter"}
            name = f"knockout_{where['span']}"
            yield from claim_at(
                tables, _EFFECTS.name, where, name, statement, control=baseline, **fields
            )


def _shape(rows: pd.DataFrame) -> pd.DataFrame:
    order = {"all": 0, "early": 1, "middle": 2, "late": 3}
    rows = rows.sort_values("band", key=lambda names: names.map(order), kind="stable")
    heads = (", " + rows["head_set"] + " heads").where(rows["head_set"] != "all", "")
    return labelled(rows, blocked=words(rows["span"]) + heads, layers=rows["band"] + " layers")


_CHART = result_chart(
    "knockout",
    "knockout_effects",
    "Attention knockout by span, layer band and heads",
    "How a step's log-probability changes when its tokens cannot attend to a span. Blocking "
    "none is the control, and should give zero.",
    _shape,
    lambda frame: dots(
        frame, "blocked", "Hidden span", Axis("Change in nats", reference=0), "layers"
    ),
    lambda tables: _knockouts(tables)[[*STEP, *_KEYS]],
)
_SCHEMA = pa.schema([*((key, TEXT) for key in _KEYS), *ESTIMATE])
_EFFECTS = Result("knockout_effects", _SCHEMA, knockout_effects)
KNOCKOUT = Work(
    "knockout",
    measure,
    {"knockout": _TABLE},
    lambda size: Cost(size.whole + (size.steps / 2 + 17) * size.step, 10 * size.steps + 200),
    follow_up=FollowUp("test", ranked_heads),
    sites=("hook_attn_scores",),
)
ANALYSIS = Analysis(
    "knockout",
    [ATTRIBUTION, KNOCKOUT],
    requires=["internals", "truth"],
    summarize=tables_of(FETCH_HEADS, _EFFECTS),
    claims=claims,
    figures={_CHART.name: _CHART},
)
