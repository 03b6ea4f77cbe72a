"""In which layers values and the answer can be read from the residual stream."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from interp.analyses.circuits.estimates import estimate_at
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.signals.lens.figures import CHARTS, PANELS
from interp.analyses.signals.lens.measure import LENS
from interp.analyses.signals.lens.summary import (
    RATES,
    SIGNALS,
    SUBJECTS,
    formation_table,
    steps_before_answer,
)
from interp.stats.intervals import LAYER, PROBABILITY, Estimate, mean_interval
from interp.stats.layers import by_layer
from interp.stats.rates import Rates
from interp.stats.responses import STEP, with_response
from interp.stats.tables import Tables


def claims(tables: Tables) -> Iterator[Claim]:
    """The lens only describes, so it leaves the conclusion to attribution's tests, if those ran."""
    rates, tested = Rates(tables), estimate_at(tables, "dependency_scores", {"headline": True})
    for name, cases in (("value", "steps"), ("answer", "answers")):
        formed, layer = rates.get(f"{name}_formed_top1"), rates.get(f"{name}_layer_top1")
        if formed and layer:
            note = f"The last layer is {n - 1}. " if (n := tables.model.get("layers")) else ""
            if never := formed.n - layer.n:
                note += f"This leaves out {never:,} that never became the top choice."
            yield Claim(
                f"{name}_layer_top1",
                f"in the logit lens, {SUBJECTS[name]} becomes and stays the top choice, on average",
                layer,
                unit=LAYER,
                cases=cases,
                topic="inside" if name == "value" and not tested else None,
                note=note,
            )
        elif formed:
            statement = f"in the logit lens, {SUBJECTS[name]} ends as the top choice"
            yield Claim.of_rate(rates, f"{name}_formed_top1", statement, cases)
    yield from _answer_ahead(tables)


def _answer_ahead(tables: Tables) -> Iterator[Claim]:
    """By probability, since an answer can be the top choice and yet no likelier than a decoy."""
    logprobs = by_layer(tables, "answer_lens", "logprob", [*STEP, "target"], lens=["logit"])
    if logprobs.empty or "steps" not in tables:
        return
    chances = np.exp(logprobs.iloc[:, -1]).unstack().reindex(columns=["written", "decoy"]).dropna()
    rows = with_response(steps_before_answer(tables).merge(chances.reset_index()), tables)
    if len(rows := rows[rows["greedy"]].eval("lead = written - decoy")):
        yield Claim.of_mean(
            "answer_probability_early",
            "the final answer is likelier than a decoy before the last step is written",
            rows,
            "written",
            unit=replace(PROBABILITY, wording="a mean probability of {}"),
            cases="steps",
            control=float(rows["decoy"].mean()),
            against="the decoy",
            difference=Estimate.of(mean_interval(rows, "lead").iloc[0]),
        )


ANALYSIS = Analysis(
    "lens",
    [LENS],
    requires=["internals"],
    summarize=lambda tables: {"formation": formation_table(tables)},
    rates=RATES,
    signals=SIGNALS,
    claims=claims,
    figures={chart.name: chart for chart in CHARTS},
    panels=PANELS,
)
