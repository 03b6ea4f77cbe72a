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
    layers = tables.model.get("layers")
    last = f"The last layer is {layers - 1}." if layers else ""
    yield from list(_stages(tables, last)) or list(_values(tables, last))[:1]
    yield from _answer_ahead(tables)


def _stages(tables: Tables, last: str) -> Iterator[Claim]:
    fetch, result = summary.arrival(tables, "fetch"), summary.arrival(tables, "result")
    arrivals = {"operands": fetch, "results": result}
    short = ", ".join(f"{what} from layer {at.estimate:g}" for what, at in arrivals.items() if at)
    fields: dict[str, Any] = {"unit": replace(LAYER, wording="from layer {}"), "topic": "formation"}
    fields |= {"short_answer": short.capitalize(), "figure": "stage_formation"}
    ahead = "in the logit lens, most {} that it writes lead the rival values"
    if fetch:
        statement = ahead.format("operands")
        yield Claim("fetch_layer", statement, fetch, cases="fetches", note=last, **fields)
    if result:
        later = "computed results take the lead later than operands do"
        fields |= {"control": fetch, "against": "operands", "least": 0.5}
        statement = later if fetch else ahead.format("results")
        yield Claim("result_layer", statement, result, cases="results", **fields)


def _values(tables: Tables, last: str) -> Iterator[Claim]:
    """For text with no stages: where a step's value forms, and where the answer does."""
    rates = Rates(tables)
    for name, cases in {"value": "steps", "answer": "answers"}.items():
        formed, layer = rates.get(f"{name}_formed_top1"), rates.get(f"{name}_layer_top1")
        if formed and layer:
            subject, never = summary.SUBJECTS[name], formed.n - layer.n
            yield Claim(
                f"{name}_layer_top1",
                f"in the logit lens, {subject} becomes and stays the top choice, on average",
                layer,
                unit=LAYER,
                cases=cases,
                topic="formation",
                note=last + f" This leaves out {never:,} that never did." * bool(never),
                short_answer=f"{subject.capitalize()} near layer {layer.estimate:.0f}",
                figure=f"{name}_formation",
            )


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
