"""Every analysis's signals against every analysis's outcomes: the table, sentences and figures."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework import catalog
from interp.analyses.framework.builtin import Behavior
from interp.analyses.framework.claims import UNTESTED, Claim, brief
from interp.charts.cases import CASES, with_cases
from interp.charts.chart import Chart, RunChart
from interp.charts.frames import stack, words
from interp.charts.theme import Axis, dots
from interp.stats.associations import association_cases, association_table
from interp.stats.rates import Estimate, Rates
from interp.stats.tables import Tables
from interp.stats.wording import counted, quoted

SECTION = "associations"
_CASES = {"step": "steps", "problem": "responses", "boundary": "step ends"}
# A test that needs a stronger correlation than this to show one is as good as no test.
_HOPELESS = 0.8
_KEYS = ["outcome", "signal"]


def behaviors() -> list[Behavior]:
    """In the order in which the signals name them."""
    known = {a.behavior.name: a.behavior for a in catalog.builtins() if a.behavior}
    names = dict.fromkeys(name for signal in catalog.declared("signals") for name in signal.against)
    return [known[name] for name in names]


def associate(tables: Tables) -> pd.DataFrame:
    outcomes = {behavior.name: behavior.outcomes(tables) for behavior in behaviors()}
    return association_table(tables, catalog.declared("signals"), outcomes)


def sentences(tables: Tables) -> Iterator[str]:
    if "associations" not in tables:
        return
    table = tables.read("associations")
    for behavior in behaviors():
        topic, rows = behavior.words, table[table["outcome"].isin(behavior.labels)]
        if rows.empty:
            continue
        tested = rows.dropna(subset="q").sort_values(["q", "p"])
        if tested.empty:
            widest = rows.sort_values("problems", kind="stable", ascending=False).iloc[0]
            yield (
                f"The link between internal signals and {topic} is not estimable: "
                f"{widest['reason']} (n = {counted(widest['n'], _CASES[widest['level']])})."
            )
            continue
        found, best = (tested["q"] < 0.05).sum(), tested.iloc[0]
        whole = set(tested["level"]) == {"problem"}
        baseline = "length and look-back" if whole else "position, length, look-back and span size"
        left_out = len(rows) - len(tested)
        text = (
            f"{found or 'None'} of {len(tested)} tests linked an internal signal to {topic} beyond "
            f"{baseline}, after correcting for the number tried"
            f"{f' ({left_out} more were not estimable)' if left_out else ''}; "
            f"the {'clearest' if found else 'closest, which may be chance,'} was "
            f"{_link(best, behavior)}"
        )
        # Runs from before `detectable` was added keep their stored table.
        if not found and "detectable" in tested:
            text += "; the median test could have shown a correlation of "
            text += f"{tested['detectable'].median():.2f} or more"
        yield f"{text}."


def claims(tables: Tables, rates: Rates) -> Iterator[Claim]:
    """For each behavior, the clearest signal beyond the baseline, or how large a one could hide."""
    if "associations" not in tables:
        return
    table = tables.read("associations").dropna(subset="q").sort_values(["q", "p"])
    for behavior in behaviors():
        tested = table[table["outcome"].isin(behavior.labels)]
        least = tested["detectable"].median() if len(tested) else None
        if (tested["q"] < 0.05).any():
            best = tested.iloc[0]
            yield Claim(
                "inside",
                f"Beyond position and length, the clearest sign of {behavior.words} is "
                f"{_signal(best)}, with a correlation of {brief(_beyond(best), form='+z.2f')}.",
                weight=1,
            )
        elif least is not None and least > _HOPELESS:
            yield Claim(UNTESTED, f"correlates of {behavior.words}")
        elif least is not None:
            yield Claim(
                "limits",
                f"No signal has a clear correlation with {behavior.words} beyond position and "
                f"length, but one under {least:.2f} could have been missed.",
                weight=1,
            )


def _link(row: pd.Series, behavior: Behavior) -> str:
    return (
        f"{_signal(row)} against {behavior.labels[row['outcome']][1]}, with a partial "
        f"rank correlation of {quoted(_beyond(row), _CASES[row['level']], '+z.2f')}"
    )


def _beyond(row: pd.Series) -> Estimate:
    return Estimate(row["adjusted"], row["adjusted_low"], row["adjusted_high"], row["n"])


def _signal(row: pd.Series) -> str:
    named = [s for s in catalog.declared("signals") if row["signal"].startswith(s.name)]
    signal = max(named, key=lambda signal: len(signal.name))
    band = row["signal"].removeprefix(signal.name).lstrip("_")
    place = f" in the {band} layers" if band else ""
    if pd.notna(row["layer"]):
        head = f"head {row['head']} of " if pd.notna(row["head"]) else ""
        place = f" in {head}layer {row['layer']}"
    return signal.words + place


def not_estimable(tables: Tables) -> list[dict[Any, Any]]:
    """The signals that have no estimate for an outcome, grouped by the reason."""
    if "associations" not in tables:
        return []
    rows = tables.read("associations", ["outcome", "reason", "signal"]).dropna()
    rows = rows.replace({"outcome": _labels(behaviors())})
    signals = rows.groupby(["outcome", "reason"], sort=False)["signal"].unique().map(list)
    return signals.reset_index().to_dict("records")


def _numbers(tables: Tables, behavior: Behavior) -> pd.DataFrame:
    signals = [signal for signal in catalog.declared("signals") if behavior.name in signal.against]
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
            SECTION,
            behavior.title,
            behavior.caption,
            ("associations",),
            partial(_numbers, behavior=behavior),
            _draw,
        )
        for behavior in behaviors()
    ]


def _labels(shown: Iterable[Behavior]) -> dict[str, str]:
    return {name: label for behavior in shown for name, (label, _) in behavior.labels.items()}
