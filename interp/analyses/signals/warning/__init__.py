"""Whether an early stop can be seen before it happens."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.signals.attention.boundaries import BOUNDARIES
from interp.analyses.signals.probes.measure import ACTIVATIONS, CONFIDENCE
from interp.analyses.signals.warning import summary
from interp.charts import theme
from interp.charts.chart import result_chart
from interp.charts.frames import STEPS_SHOWN, labelled, stack, words
from interp.stats.holdout import in_split
from interp.stats.intervals import AUROC, SHARE, Estimate
from interp.stats.responses import STEP
from interp.stats.result import estimated, tables_of
from interp.stats.tables import Tables

_BASELINES = {
    "position": "look-back and the examples' lengths",
    "stop_logprob": "its own chance of stopping",
    "confidence": "its output probabilities so far",
    "no_internals": "the prompt's settings and output probabilities together",
}


def claims(tables: Tables) -> Iterator[Claim]:
    if "warning_scores" not in tables:
        return
    scores = tables.read("warning_scores")
    row = scores.loc[scores["headline"].idxmax()]
    yield Claim.of_row(
        "warning_auroc",
        "its internals foretell a stop two steps ahead better than its prompt and outputs do",
        row,
        unit=AUROC,
        against=_BASELINES.get(row["baseline_method"], ""),
        topic="inside",
    )
    pooled = estimated(tables.read("stop_hazard").query("step.isna()"), one_left=False)
    if len(pooled) == 2:
        elsewhere, at_example = pooled.sort_values("example_length").to_dict("records")
        yield Claim(
            "stop_at_example_length",
            "with several steps left, it stops more often where a worked example ended",
            Estimate.of(at_example),
            unit=SHARE,
            cases="decisions",
            control=Estimate.of(elsewhere),
            against="the other steps",
        )


def _warning_cases(tables: Tables) -> pd.DataFrame:
    rows, parts = summary.scored_boundaries(tables), {}
    for horizon, label in summary.horizon_labels(rows)[list(summary.HORIZONS)].items():
        cases = rows.assign(label=label).dropna(subset="label")
        parts[str(horizon)] = in_split(cases[summary.is_comparable(cases)], "test")[STEP]
    return stack(parts, "horizon")


def _hazard_cases(tables: Tables) -> pd.DataFrame:
    rows = summary.read_decisions(tables).rename(columns={"stopped": "hit"})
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


def _draw_hazard(frame: pd.DataFrame) -> go.Figure:
    axis = theme.Axis("Share that stop", rate=True)
    figure = theme.bars(frame, "step", "Steps written", axis, "kind", "left", ("other steps",))
    steps = [str(step) for step in frame["step"].unique()]
    return figure.update_layout(barmode="overlay").update_xaxes(categoryarray=steps)


_CHARTS = (
    result_chart(
        "early_warning",
        "warning_scores",
        "Early warning of under-execution",
        "Runs that stop early against complete runs of the same length, compared after the same "
        "step and with nothing from later tokens. Position (look-back and the examples' lengths), "
        "stop logprob, confidence and no internals are the baselines.",
        _warning,
        lambda frame: theme.dots(frame, "signal", "Signal", theme.AUROC, panel="when"),
        behind=_warning_cases,
    ),
    result_chart(
        "stop_hazard",
        "stop_hazard",
        "Where the early stops fall",
        "Of the runs that wrote a step and had more to do, the share that stopped there.",
        _hazard,
        _draw_hazard,
        behind=_hazard_cases,
    ),
)
ANALYSIS = Analysis(
    "warning",
    [ACTIVATIONS, CONFIDENCE, BOUNDARIES],
    requires=["internals", "truth"],
    summarize=tables_of(summary.warning_scores, summary.stop_hazard),
    claims=claims,
    figures={chart.name: chart for chart in _CHARTS},
)
