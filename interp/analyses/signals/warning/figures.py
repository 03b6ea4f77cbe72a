"""Early warning and the places of the stops, in sentences and figures."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.framework.old_claims import against_baseline
from interp.analyses.signals.warning.boundaries import (
    HORIZONS,
    horizon_labels,
    is_comparable,
    read_decisions,
    scored_boundaries,
)
from interp.charts.chart import result_chart
from interp.charts.frames import STEPS_SHOWN, labelled, stack, words
from interp.charts.theme import AUROC, Axis, bars, dots
from interp.stats.holdout import in_split
from interp.stats.responses import STEP
from interp.stats.result import estimated, first_estimated
from interp.stats.tables import Tables
from interp.stats.wording import DECIMAL, against, quoted, why_missing

_BASELINES = {
    "position": "look-back and the examples' lengths",
    "stop_logprob": "its own chance of stopping",
    "confidence": "its output probabilities so far",
    "no_internals": "the prompt's settings and output probabilities together",
}


def warning_sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("Early warning two steps before the stop", table)
    for row in estimated(table, chosen=True).itertuples():
        count = row.horizon.split()[0]
        when = f"{count} step{'s' * (count != '1')} before the stop"
        signals = row.method if row.signal == "combined" else row.signal
        yield (
            f"{'At the end of the prompt' if row.horizon == 'prompt' else when}, under-execution "
            f"is predicted from {signals} with AUROC {quoted(row, 'boundaries', DECIMAL)}, "
            f"{against(row, _BASELINES[row.baseline_method])}. "
            f"{row.positives} of these runs under-executed, {row.last_step_only} of them by "
            "leaving out just the last step."
        )


def hazard_sentences(table: pd.DataFrame) -> Iterator[str]:
    pooled = table[table["step"].isna()]
    places = {True: "where a worked example ended", False: "where no worked example ended"}
    for one_left, left in ((True, "one step"), (False, "several steps")):
        rates = [
            f"{quoted(row, 'boundaries', 'z.1%')} of the boundaries {place}"
            for flag, place in places.items()
            if (row := first_estimated(pooled, one_left=one_left, example_length=flag))
        ]
        if rates:
            yield f"With {left} left, the model stops at {', and at '.join(rates)}."


def _warning_cases(tables: Tables) -> pd.DataFrame:
    rows, parts = scored_boundaries(tables), {}
    for horizon, label in horizon_labels(rows)[list(HORIZONS)].items():
        cases = rows.assign(label=label).dropna(subset="label")
        parts[str(horizon)] = in_split(cases[is_comparable(cases)], "test")[STEP]
    return stack(parts, "horizon")


def _hazard_cases(tables: Tables) -> pd.DataFrame:
    rows = read_decisions(tables).rename(columns={"stopped": "hit"})
    return rows[[*STEP, "one_left", "example_length", "hit"]]


def _warning(rows: pd.DataFrame) -> pd.DataFrame:
    names = {"prompt": "end of the prompt", "1 ahead": "1 step before the stop"}
    when = rows["horizon"].replace(names).str.replace("ahead", "steps before the stop")
    return labelled(rows, when=when, signal=words(rows["signal"]))


def _hazard(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[(rows["step"] <= STEPS_SHOWN).fillna(False)]
    kind = rows["example_length"].map({True: "a worked example's length", False: "other steps"})
    left = rows["one_left"].map({True: "One step left", False: "Several steps left"})
    return labelled(rows, left=left, step=rows["step"], kind=kind)


CONCLUSION = (
    against_baseline(
        "warning_scores",
        "an early stop that shows beforehand",
        "An early stop shows inside it two steps ahead, with AUROC {}",
        "the prompt and its outputs",
        weight=4,
    ),
)
CHARTS = (
    result_chart(
        "early_warning",
        "warning_scores",
        "Early warning of under-execution",
        "Runs that stop early against complete runs of the same length, compared after the same "
        "step and with nothing from later tokens. Position (look-back and the examples' lengths), "
        "stop logprob, confidence and no internals are the baselines.",
        _warning,
        lambda frame: dots(frame, "signal", "Signal", AUROC, panel="when"),
        behind=_warning_cases,
    ),
    result_chart(
        "stop_hazard",
        "stop_hazard",
        "Where the early stops fall",
        "Of the runs that wrote a step and had more to do, the share that stopped there.",
        _hazard,
        lambda frame: (
            bars(
                frame,
                "step",
                "Steps written",
                Axis("Share that stop", rate=True),
                "kind",
                "left",
                ("other steps",),
            )
            .update_layout(barmode="overlay")
            .update_xaxes(categoryarray=[str(step) for step in frame["step"].unique()])
        ),
        behind=_hazard_cases,
    ),
)
