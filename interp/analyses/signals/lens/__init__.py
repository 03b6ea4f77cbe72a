"""In which layers each stage's choice, values and the answer show in the residual stream."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.signals.lens import summary
from interp.analyses.signals.lens.figures import CHARTS, PANELS
from interp.analyses.signals.lens.measure import LENS
from interp.stats.intervals import LAYER, PROBABILITY, Estimate, mean_interval
from interp.stats.rates import Rates
from interp.stats.responses import with_response
from interp.stats.tables import Tables


def claims(tables: Tables) -> Iterator[Claim]:
    rates, layers = Rates(tables), tables.model.get("layers")
    last = f"The last layer is {layers - 1}. " if layers else ""
    fetch, result = summary.arrival(tables, "fetch"), summary.arrival(tables, "result")
    fields: dict[str, Any] = {"unit": replace(LAYER, wording="from layer {}"), "topic": "inside"}
    ahead = "in the logit lens, most {} lead their rivals"
    if fetch:
        statement = ahead.format("fetched operands")
        yield Claim("fetch_layer", statement, fetch, cases="fetches", note=last, **fields)
    if result:
        later = "computed results take the lead later than operands do"
        statement = later if fetch else ahead.format("computed results")
        fields |= {"control": fetch, "against": "operands", "least": 0.5}
        yield Claim("result_layer", statement, result, cases="results", **fields)
    for name, cases in (("value", "steps"), ("answer", "answers")):
        formed, layer = rates.get(f"{name}_formed_top1"), rates.get(f"{name}_layer_top1")
        if formed:
            never = formed.n - (layer.n if layer else 0)
            yield Claim(
                f"{name}_layer_top1",
                f"in the logit lens, {summary.SUBJECTS[name]} becomes and stays the top choice"
                + ", on average" * bool(layer),
                layer,
                reason=None if layer else "none ended as the top choice",
                unit=LAYER,
                cases=cases,
                topic="inside" if name == "value" and not (fetch or result) else None,
                note=last + f"This leaves out {never:,} that never did." * bool(never and layer),
            )
    yield from _answer_ahead(tables)


def _answer_ahead(tables: Tables) -> Iterator[Claim]:
    """By probability, since an answer can be the top choice and yet no likelier than a decoy."""
    rows = summary.answer_chances(tables).dropna(subset=["written", "decoy"])
    if len(rows := with_response(rows, tables).query("greedy and position == 'earlier'")):
        lead = rows.assign(lead=rows["written"] - rows["decoy"])
        yield Claim.of_mean(
            "answer_probability_early",
            "the final answer is likelier than a decoy before the last step is written",
            rows,
            "written",
            unit=replace(PROBABILITY, wording="a mean probability of {}"),
            cases="steps",
            control=float(rows["decoy"].mean()),
            against="the decoy",
            difference=Estimate.of(mean_interval(lead, "lead").iloc[0]),
        )


ANALYSIS = Analysis(
    "lens",
    [LENS],
    requires=["internals"],
    summarize=lambda tables: {"formation": summary.formation_table(tables)},
    rates=summary.RATES,
    signals=summary.SIGNALS,
    claims=claims,
    figures={chart.name: chart for chart in CHARTS},
    panels=PANELS,
)
