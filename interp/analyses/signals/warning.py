"""The monitor: does the inside of a model foretell a fault before its token is written?

`cycle` has read the attention of each stage's heads. A stop that is planned further ahead takes a
probe. Each is held against position and the model's own confidence, on the same `test` cases.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from interp.analyses.circuits.cycle.stops import main_prompt, stop_choice
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import ALL, Cost, FollowUp, Output, Settings, Work
from interp.analyses.probe import probe
from interp.analyses.signals.layout import spaced_layers
from interp.charts.chart import result_chart
from interp.charts.frames import labelled
from interp.charts.plots import dots
from interp.charts.theme import AUROC as AUROC_AXIS
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.response import WrittenStep
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import AUROC, MIN_PROBLEMS, NotEstimable, floats
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import STEP, require, responses, with_response
from interp.stats.result import ESTIMATE, GAIN, attempt, result, tables_of
from interp.stats.tables import Row, Tables, columns

_AHEAD = 2
_BASELINES = {"position": "position", "step": "the step's number", "confidence": "its confidence"}


def _probed_runs(tables: Tables) -> dict[str, tuple[str, bool]]:
    """The split of each run that was complete or stopped early, and whether it stopped."""
    runs = responses(tables, "execution", "under_cause", "steps_executed")
    stops = runs["under_cause"].isin(["stopped_early"]) & (runs["steps_executed"] >= _AHEAD)
    runs = runs.assign(stops=stops)[runs["greedy"] & (stops | runs["execution"].isin(["exact"]))]
    return {str(run.Index): (str(run.split), bool(run.stops)) for run in runs.itertuples()}


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, runs: Mapping[str, tuple[str, bool]]
) -> Output:
    """Probe the boundaries two steps before a stop, against those of complete runs."""

    def stops_ahead(trace: Trace, step: WrittenStep | None) -> bool | None:
        later = (step.number if step else 0) + _AHEAD
        if runs[trace.problem.id][1]:
            return later == trace.steps[-1].number or None
        return False if later < len(trace.problem.steps) else None

    traces = [trace for trace in traces if trace.problem.id in runs and model.fits(trace)]
    kinds = pd.Series([runs[trace.problem.id] for trace in traces]).value_counts()
    if len(kinds) == 4 and kinds.min() >= MIN_PROBLEMS:
        dev, test = ([t for t in traces if runs[t.problem.id][0] == s] for s in ("dev", "test"))
        where = at(range(max(len(trace.steps) for trace in traces)), "boundary")
        options: Row = {"layers": spaced_layers(model.layers, 9), "seed": settings.seed}
        probed = probe(model, dev, test, stops_ahead, where, untrained=False, **options)
        yield "stop_forecasts", probed.predictions.to_dict("records")


def _tokens(tables: Tables, stage: str) -> pd.DataFrame:
    """The alarm is a low mass on what is due or, if that does better on `dev`, a low share."""
    require(tables, "decision_tokens")
    rows = tables.read("decision_tokens", stage=[stage])
    dev = in_split(with_response(rows, tables), "dev")
    by_mass, by_share = auroc(~dev["wrong"].to_numpy(bool), floats(dev[["mass", "share"]]))
    alarm = -rows["share" if by_share > by_mass else "mass"]
    return rows.assign(failed=rows["wrong"], alarm=alarm, position=rows["distance"])


def _stops(tables: Tables) -> pd.DataFrame:
    """After true prefixes. Position is the mean log-odds of a stop at such a boundary on `dev`."""
    if (choice := stop_choice(tables)) is None:
        raise NotEstimable("on dev, no head was seen to push toward a stop")
    rows = with_response(tables.read("stop_choices", prompt=[main_prompt(tables)]), tables)
    kinds = [rows["step"] == 0, rows["example_length"], rows["one_left"]]
    position = rows["log_odds"].where(rows["split"] == "dev").groupby(kinds).transform("mean")
    rows = rows.assign(failed=rows["stopped"], position=position.fillna(position.min()))
    edges = tables.read("stop_edges", source=[choice.source]).dropna(subset="attention")
    rows = rows.merge(edges, on=[*STEP, "prompt"]).rename(columns={"attention": "alarm"})
    return rows[[*STEP, "failed", "alarm", "position", "confidence"]]


def _stops_ahead(tables: Tables) -> pd.DataFrame:
    """Only boundaries after the same step of equally long procedures are compared.

    Otherwise a habit of leaving out the last step would let the steps left pass for a warning.
    """
    if "stop_forecasts" not in tables or "decisions" not in tables:
        raise NotEstimable(f"it takes {MIN_PROBLEMS} early stops and complete runs in each split")
    sureness = tables.read("decisions", [*STEP, "confidence"], stage=["stop"]).drop_duplicates(STEP)
    rows = with_response(tables.read("stop_forecasts").merge(sureness), tables, "example_steps")
    to_example = rows["example_steps"].explode().astype(float) - rows["step"] - _AHEAD
    rows["position"] = to_example.abs().groupby(level=0).min().fillna(0)
    rows["cell"] = rows.groupby(["step", "num_steps"]).ngroup()
    rows = rows[rows.groupby("cell")["label"].transform("nunique") == 2]
    rows = rows.rename(columns={"label": "failed", "score": "alarm"})
    return rows[[*STEP, "failed", "alarm", "position", "confidence", "cell"]]


# By stage and horizon: the claim's name, and what is foretold.
_MONITORS = {
    ("instruction", "now"): ("warning_instruction", "attention foretells a wrong instruction"),
    ("fetch", "now"): ("warning_fetch", "attention foretells a wrong fetch"),
    ("stop", "now"): ("warning_stop", "attention foretells a stop after a true prefix"),
    ("stop", "2 ahead"): ("warning_auroc", "a probe foretells a stop two steps ahead"),
}


def _test_cases(tables: Tables, stage: str, horizon: str) -> pd.DataFrame:
    stops = _stops if horizon == "now" else _stops_ahead
    cases = stops(tables) if stage == "stop" else _tokens(tables, stage)
    return in_split(with_response(cases, tables), "test")


@result(stage=str, horizon=str, signal=str, **ESTIMATE, **GAIN, positives=int, baseline_method=str)
def warning_scores(tables: Tables) -> Iterator[Row]:
    for stage, horizon in _MONITORS:
        yield from attempt({"stage": stage, "horizon": horizon}, _scores(tables, stage, horizon))


def _scores(tables: Tables, stage: str, horizon: str) -> Iterator[Row]:
    """The baselines get their direction, and the best is picked, on `test`: that favors them."""
    cases = _test_cases(tables, stage, horizon)
    failed = cases["failed"].to_numpy(bool)
    require_problems(cases[failed], "test problems have such a fault")
    require_problems(cases[~failed], "test problems have a right choice to compare")
    draws = Resamples(cases["source_id"], tables.seed)
    score = partial(draws.auroc, failed, strata=cases.get("cell"))
    areas = {name: score(floats(cases[name])) for name in _BASELINES}
    areas = {name: np.where(area[0] < 0.5, 1 - area, area) for name, area in areas.items()}
    best = max(areas, key=lambda name: areas[name][0])
    monitor = {"attention" if horizon == "now" else "activations": score(floats(cases["alarm"]))}
    for signal, area in (monitor | areas).items():
        row = {"signal": signal, "positives": failed.sum(), "baseline_method": best}
        yield row | draws.summary(area, areas[best])


def claims(tables: Tables) -> Iterator[Claim]:
    """The monitors that could be tested come first."""
    if "warning_scores" not in tables:
        return
    rows = tables.read("warning_scores", stage=[stage for stage, _ in _MONITORS])
    rows = rows.sort_values("estimate", key=pd.isna, kind="stable")
    for row in rows.groupby(["stage", "horizon"]).head(1).itertuples() if len(rows) else ():
        name, foretells = _MONITORS[str(row.stage), str(row.horizon)]
        is_provoked = name == "warning_stop" and main_prompt(tables) not in (None, "as_asked")
        yield Claim.of_row(
            name,
            f"{foretells} better than position and confidence do",
            row,
            unit=AUROC,
            cases="boundaries" if row.stage == "stop" else "tokens",
            against=_BASELINES.get(str(row.baseline_method), ""),
            figure=_CHART.name,
            note="Those stops were provoked by the prompt." * is_provoked,
        )


def _behind(tables: Tables) -> pd.DataFrame:
    scored = tables.read("warning_scores", ["stage", "horizon", "estimate"]).dropna()
    keys = dict.fromkeys(zip(scored["stage"], scored["horizon"], strict=True))
    parts = [_test_cases(tables, *key)[STEP].assign(stage=key[0], horizon=key[1]) for key in keys]
    # An earlier release's rows have no stage, and no cases that can be found again.
    return pd.concat(parts) if parts else pd.DataFrame(columns=[*STEP, "horizon"])


_CHART = result_chart(
    "early_warning",
    "warning_scores",
    "What foretells a fault",
    "Wrong choices against right ones on test problems, from what is known before the wrong token "
    "is written. The grey signals do not look inside the model.",
    lambda rows: labelled(
        rows, when=rows.get("stage", "stop") + ", " + rows["horizon"], signal=rows["signal"]
    ),
    lambda frame: dots(frame, "when", "Fault", AUROC_AXIS, "signal", controls=(*_BASELINES,)),
    behind=_behind,
)
FORECAST = Work(
    "stop_forecast",
    measure,
    {"stop_forecasts": columns(step=int, label=bool, score="float32")},
    lambda size: Cost(size.whole, 10 * size.steps),
    follow_up=FollowUp(None, _probed_runs, limit=200, together=ALL),
)
ANALYSIS = Analysis(
    "warning",
    [FORECAST],
    needs=["cycle"],
    requires=["internals", "truth"],
    summarize=tables_of(warning_scores),
    claims=claims,
    figures={_CHART.name: _CHART},
)
