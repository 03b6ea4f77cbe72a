"""Every analysis's signals against every analysis's outcomes: the table, sentences and figures."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework import catalog
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.outcomes import BEHAVIORS
from interp.charts.cases import CASES, with_cases
from interp.charts.chart import Chart, RunChart
from interp.charts.frames import stack, words
from interp.charts.plots import dots
from interp.charts.theme import Axis
from interp.stats.associations import Behavior, association_cases, association_table
from interp.stats.intervals import CORRELATION, SHARE, Estimate
from interp.stats.tables import Tables

SECTION = "associations"
_CASES = {"step": "steps", "problem": "responses", "boundary": "step ends"}
# A test that needs a stronger correlation than this to show one is as good as no test.
_HOPELESS = 0.8
_KEYS = ["outcome", "signal"]


def associate(tables: Tables, analyses: Iterable[Analysis]) -> pd.DataFrame:
    outcomes = {behavior.name: behavior.outcomes(tables) for behavior in BEHAVIORS}
    signals = [signal for analysis in analyses for signal in analysis.signals]
    return association_table(tables, signals, outcomes)


def claims(tables: Tables) -> Iterator[Claim]:
    """For each behavior, how many tests found a link, and the clearest if any did.

    None was named in advance, so none reaches the conclusion.
    """
    if "associations" not in tables:
        return
    table = tables.read("associations").sort_values(["q", "p"])
    for behavior in BEHAVIORS:
        if (rows := table[table["outcome"].isin(behavior.labels)]).empty:
            continue
        name = f"{behavior.name}_links"
        statement = f"an internal signal goes with {behavior.words}, beyond position and length,"
        if (tested := rows.dropna(subset="q")).empty:
            yield Claim(name, statement[:-1], reason=rows.loc[rows["problems"].idxmax(), "reason"])
            continue
        linked = tested["q"] < 0.05
        note = "That is after correcting for the number of tests."
        if not linked.any() and (least := tested["detectable"].median()) < _HOPELESS:
            note += f" The median test could have missed a correlation under {least:.2f}."
        share = Estimate(linked.mean(), math.nan, math.nan, len(tested))
        yield Claim(name, statement, share, unit=SHARE, cases="tests", note=note)
        if linked.any():
            best = tested.iloc[0]
            yield Claim(
                f"{behavior.name}_clearest_link",
                f"most clearly, {best['words']} goes with {behavior.labels[best['outcome']][1]}",
                Estimate.of(best, "adjusted"),
                unit=CORRELATION,
                cases=_CASES[best["level"]],
            )


def _numbers(tables: Tables, behavior: Behavior) -> pd.DataFrame:
    signals = [s for a in catalog.analyses() for s in a.signals if behavior.name in s.against]
    rows = tables.read("associations", outcome=behavior.labels)
    if rows["estimate"].isna().all():
        return pd.DataFrame()
    outcomes = _labels([behavior])
    rows = with_cases(rows, association_cases(tables, signals, behavior.outcomes(tables)), _KEYS)
    rows = rows.assign(
        signal=words(rows["signal"]),
        outcome=rows["outcome"].map(outcomes),
        note=[_note(row) for row in rows.to_dict("records")],
    ).sort_values(
        "outcome", key=lambda names: names.map(list(outcomes.values()).index), kind="stable"
    )
    keys = ["outcome", "signal", "layer", "head", "n", "q", "note", CASES]
    raw = rows[[*keys, "estimate", "low", "high"]]
    beyond = rows[[*keys, "adjusted", "adjusted_low", "adjusted_high"]].set_axis(
        raw.columns, axis=1
    )
    parts = {"raw": raw.assign(q=float("nan")), "beyond the baseline": beyond}
    return stack({k: part.dropna(subset=["estimate"]) for k, part in parts.items()}, "association")


def _note(row: Mapping[Any, Any]) -> str:
    forms = {"layer": "layer {}", "head": "head {}", "q": "beyond the baseline, q = {:.2g}"}
    return ", ".join(form.format(row[key]) for key, form in forms.items() if pd.notna(row[key]))


def _draw(numbers: pd.DataFrame) -> go.Figure:
    axis = Axis("Rank correlation", reference=0)
    numbers = numbers.assign(hollow=~(numbers["q"] < 0.05))
    return dots(numbers, "signal", "Signal", axis, "association", "outcome", controls=("raw",))


def association_charts() -> list[RunChart]:
    return [
        Chart(
            f"{behavior.name}_associations",
            behavior.title,
            behavior.caption,
            ("associations",),
            partial(_numbers, behavior=behavior),
            _draw,
            section=SECTION,
        )
        for behavior in BEHAVIORS
    ]


def _labels(shown: Iterable[Behavior]) -> dict[str, str]:
    return {name: label for behavior in shown for name, (label, _) in behavior.labels.items()}
