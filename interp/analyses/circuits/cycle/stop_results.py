"""Where a model leaves steps out after true prefixes, what pushes it to, and the tests of that."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from interp.analyses.circuits.cycle.stops import PROMPTS, closest_calls, main_prompt, stop_choice
from interp.analyses.circuits.heads import head_names
from interp.analyses.framework.claims import Claim
from interp.charts.chart import result_chart
from interp.charts.frames import STEPS_SHOWN, labelled, words
from interp.charts.plots import bars, dots
from interp.charts.theme import Axis
from interp.stats.associations import Signal
from interp.stats.holdout import in_split
from interp.stats.intervals import NATS, mean_interval
from interp.stats.responses import STEP, require, with_response
from interp.stats.result import ESTIMATE, interval_columns, result
from interp.stats.tables import Row, Tables

_BOUNDARY = [*STEP, "prompt"]
_PLACE = ["prompt", "one_left", "example_length"]
_TEST = ["prompt", "action", "source"]


def _choices(tables: Tables) -> pd.DataFrame:
    require(tables, "stop_choices")
    return with_response(tables.read("stop_choices"), tables)


@result(prompt=str, step=int, one_left=bool, example_length=bool, **ESTIMATE)
def stop_hazard(tables: Tables) -> Iterator[Row]:
    """The share of boundaries that stop or skip. Rows with no step pool all from step 1 on."""
    rows = _choices(tables)
    for cases, keys in ((rows, [*_PLACE, "step"]), (rows[rows["step"] > 0], _PLACE)):
        yield from mean_interval(cases, "stopped", keys, "source_id").to_dict("records")


def _test_calls(tables: Tables) -> pd.DataFrame:
    return closest_calls(in_split(_choices(tables), "test"))


@result(prompt=str, source=str, **ESTIMATE)
def stop_causes(tables: Tables) -> Iterator[Row]:
    """What all heads' attention to each source adds to the log-odds, at the closest calls."""
    rows = _test_calls(tables).merge(tables.read("stop_edges"), on=_BOUNDARY)
    present = rows[rows["effect"] != 0]
    yield from mean_interval(present, "effect", ["prompt", "source"], "source_id").to_dict(
        "records"
    )


@result(
    **dict.fromkeys(_TEST, str),
    **ESTIMATE,
    baseline=float,
    **interval_columns("gain"),
    **dict.fromkeys(["stops_before", "stops", "baseline_stops"], int),
)
def stop_tests(tables: Tables) -> Iterator[Row]:
    """The change in log-odds, and the count of stops, beside those for random heads."""
    require(tables, "stop_interventions")
    changed = tables.read("stop_interventions")
    rows = changed.merge(_test_calls(tables), on=_BOUNDARY, suffixes=("", "_before"))
    rows["change"] = rows["log_odds"] - rows["log_odds_before"]
    top, random = (rows[rows["head_set"] == name] for name in ("top", "random"))
    paired = top.merge(random, on=[*STEP, *_TEST], suffixes=("", "_random"))
    paired["gain"] = paired["change"] - paired["change_random"]
    for key, cases in paired.groupby(_TEST):
        change, gain = (
            mean_interval(cases, c, (), "source_id").iloc[0] for c in ("change", "gain")
        )
        row = dict(zip(_TEST, key, strict=True)) | dict(change)
        row |= dict(zip(interval_columns("gain"), gain[["estimate", "low", "high"]], strict=True))
        counts = cases[["stopped_before", "stopped", "stopped_random"]].sum()
        row |= dict(zip(("stops_before", "stops", "baseline_stops"), counts, strict=True))
        yield row | {"baseline": cases["change_random"].mean()}


def claims(tables: Tables) -> Iterator[Claim]:
    if "stop_choices" in tables and "stop_tests" in tables:
        yield from _cause(tables)
        yield from _stop_rates(_choices(tables), main_prompt(tables))


def _stop_rates(choices: pd.DataFrame, concluded: str | None) -> Iterator[Claim]:
    for prompt, rows in choices.groupby("prompt"):
        problems = rows.groupby("problem_id", as_index=False)["stopped"].any()
        statement = f"{PROMPTS[str(prompt)]}, it leaves steps out after a true prefix"
        fields: Row = {"cases": "problems", "topic": "stop" if prompt == concluded else None}
        fields["note"] = "That stays out of the model's own rates." * (prompt != "as_asked")
        yield Claim.of_mean(f"stops_{prompt}", statement, problems, "stopped", **fields)


def _cause(tables: Tables) -> Iterator[Claim]:
    """Hiding what `dev` blamed should prevent stops."""
    prompt, choice = main_prompt(tables), stop_choice(tables)
    rows = tables.read(
        "stop_tests", prompt=[prompt], source=[choice and choice.source], action=["hide"]
    )
    if not prompt or not choice or rows.empty:
        reason = "no measured test boundary came near to a stop"
        if prompt and not in_split(_choices(tables), "test")["prompt"].isin([prompt]).any():
            reason = "no test problem was measured for stops"
        reason = reason if choice else "on dev, no head pushes toward a stop"
        yield Claim("stop_cause", "a few heads cause its stops", reason=reason, topic="stop")
        return
    source = "the " + choice.source.replace("example_", "example's ").replace("_", " ")
    row, calls = rows.iloc[0], _test_calls(tables).query("prompt == @prompt and stopped")
    note = f"Stops go from {row.stops_before} to {row.stops}, and with random heads to"
    note += f" {row.baseline_stops}."
    for token, count in calls["token"].value_counts().head(1).items():
        note += f" At {count} of those stops the first head reads {token!r} most."
    claim = Claim.of_row(
        "stop_cause",
        f"hiding {source} from its stop heads ({head_names(choice.heads, ', ')}) lowers the "
        f"log-odds of leaving steps out {PROMPTS[prompt]}",
        row,
        unit=NATS,
        cases="closest calls",
        against="random heads",
        least=-0.5,
        topic="stop",
        note=note,
        figure="stop_causes",
    )
    short = f"Attention to {source}" + f", {PROMPTS[prompt]}" * (prompt != "as_asked")
    if not row.stops_before:
        yield replace(claim, short_answer="No stop was seen on the test problems")
    else:
        yield replace(claim, short_answer=short) if claim.verdict == "yes" else claim


def _signal(tables: Tables, source: str, column: str) -> pd.DataFrame:
    """Under the study's own prompt, since it is held against the stops of its own responses."""
    if "stop_edges" not in tables:
        return pd.DataFrame()
    rows = tables.read("stop_edges", prompt=["as_asked"], source=[source]).astype({"step": int})
    return rows.set_index(STEP)[[column]].dropna() if rows["effect"].any() else pd.DataFrame()


def _hazard(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[(rows["step"] <= STEPS_SHOWN).fillna(False)]
    kind = rows["example_length"].map({True: "a worked example's length", False: "other steps"})
    kind = kind.mask(rows["one_left"], "one step left")
    return labelled(rows, prompt=words(rows["prompt"]), step=rows["step"], kind=kind)


RESULTS = (stop_hazard, stop_causes, stop_tests)
SIGNALS = [
    Signal(
        f"stop_{column}_{source}",
        partial(_signal, source=source, column=column),
        ("stopping",),
        f"{what} the {source.replace('_', ' ')}",
    )
    for column, what in {"effect": "the push from", "attention": "stop heads' attention to"}.items()
    for source in ("next_line", "example_answer")
]
_CHARTS = (
    result_chart(
        "stop_hazard",
        "stop_hazard",
        "Where it leaves steps out",
        "The share that stop or skip a line after so many true steps. A [short example] is given "
        "on purpose to provoke stops. Having [no example] provokes them too.",
        _hazard,
        lambda frame: bars(
            frame, "step", "True steps given", Axis("Share that stop", rate=True), "kind", "prompt"
        ),
        lambda tables: _choices(tables).rename(columns={"stopped": "hit"})[[*STEP, *_PLACE, "hit"]],
    ),
    result_chart(
        "stop_causes",
        "stop_causes",
        "What pushes a stop, and what holds it back",
        "What attention to each part of the prompt adds to the log-odds of leaving steps out, by "
        "attribution, at the test problems' stops or else their closest calls.",
        lambda rows: labelled(rows, prompt=words(rows["prompt"]), source=words(rows["source"])),
        lambda frame: dots(frame, "source", "Source", Axis("Nats", reference=0), panel="prompt"),
        lambda tables: _test_calls(tables)[_BOUNDARY],
    ),
)
# An earlier release's `stop_hazard` counts the model's own stops, and has no choices behind it.
CHARTS = [replace(chart, needs=(*chart.needs, "stop_choices")) for chart in _CHARTS]
