"""Which spans does a step depend on? Hide each from attention, by band of layers and by heads."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from interp.analyses.circuits.controls import paired_claim
from interp.analyses.circuits.edges import ATTRIBUTION, Head, by_knockout, edge_table, every_head
from interp.analyses.circuits.heads import fetch_heads, other_heads, ranked_heads, top_heads
from interp.analyses.circuits.nodes import Node
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.analyses.signals.layout import instructions, operand_steps, queries, span
from interp.charts.chart import result_chart
from interp.charts.frames import labelled, words
from interp.charts.plots import dots
from interp.charts.theme import Axis
from interp.model.model import Model
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.stats.intervals import NATS, mean_interval
from interp.stats.layers import bands
from interp.stats.responses import STEP, require, with_response
from interp.stats.result import ESTIMATE, result, tables_of
from interp.stats.tables import Row, Tables, columns

_TABLE = columns(step=int, span=str, source=int, band=str, head_set=str, logprob_change="float32")
_KEYS = ["span", "band", "head_set"]
# By the span of each claim: its heads, how its control differs, and the words for both.
_TESTS = {
    "operand_step": ("all", {"span": "other_step"}, "an operand's step", "another earlier step"),
    "operands": ("top", {"head_set": "random"}, "its operands from top heads", "them from others"),
    "instruction": ("all", {"span": "none"}, "its instruction", "nothing"),
}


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
        place = {"problem_id": trace.problem.id, "step": target.name.number}
        for band, head_set, heads, sources in _trials(model, trace, target.name, head_sets):
            labels = place | {"band": band, "head_set": head_set}
            method = partial(by_knockout, heads=heads, odds=False)
            edges = edge_table(model, trace, [target], sources, method)
            rows = [labels | edge.source | {"logprob_change": -edge.score} for edge in edges]
            yield "knockout", rows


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


@result(span=str, band=str, head_set=str, **ESTIMATE)
def knockout_effects(tables: Tables) -> Iterator[Row]:
    means = mean_interval(_knockouts(tables), "logprob_change", _KEYS, "source_id", NATS)
    yield from means.to_dict("records")


def claims(tables: Tables) -> Iterator[Claim]:
    fields: Row = {"unit": NATS, "cases": "steps", "least": -0.5, "against": "the latter"}
    for hidden, (heads, control, what, other) in _TESTS.items() if "knockout" in tables else ():
        where = {"span": hidden, "band": "all", "head_set": heads}
        statement = f"hiding {what} lowers a step's log-probability more than hiding {other}"
        pair = _knockouts(tables), where, where | control
        yield from paired_claim(*pair, f"knockout_{hidden}", statement, **fields)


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
    summarize=tables_of(fetch_heads, knockout_effects),
    claims=claims,
    figures={_CHART.name: _CHART},
)
