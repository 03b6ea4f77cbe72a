"""Probes, causal checks, the dependency graph, prediction, early warning and repair."""

from collections.abc import Callable

import pandas as pd
import plotly.graph_objects as go

from interp.charts.chart import Chart, RunChart
from interp.charts.frames import STEPS_SHOWN, stack, words
from interp.charts.theme import Axis, bars, dots, lines
from interp.stats.tables import Tables

_INTERVAL = ["estimate", "low", "high", "n"]
_AUROC = Axis("AUROC on test problems", reference=0.5)
_ACCURACY = Axis("Accuracy on test problems", rate=True)
_LAYER = "Layer (-1 is the embedding)"
_CONTROLS = {"shuffled": "shuffled labels", "random": "random model"}


def _chart(
    name: str,
    table: str,
    title: str,
    caption: str,
    shape: Callable[[pd.DataFrame], pd.DataFrame],
    draw: Callable[[pd.DataFrame], go.Figure],
) -> RunChart:
    """A figure of one derived table, whose estimated rows `shape` turns into the numbers."""

    def numbers(tables: Tables) -> pd.DataFrame:
        rows = tables.read(table).dropna(subset="estimate")
        return shape(rows).reset_index(drop=True) if len(rows) else pd.DataFrame()

    return Chart(name, "mechanism", title, caption, (table,), numbers, draw)


def _pick(rows: pd.DataFrame, **keys: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({name: key.loc[rows.index] for name, key in keys.items()}).join(
        rows[_INTERVAL]
    )


def _baseline(rows: pd.DataFrame, column: str = "baseline") -> pd.DataFrame:
    """A comparison value as an estimate of its own. The table's interval is of the difference."""
    return rows.assign(estimate=rows[column], low=float("nan"), high=float("nan"))


def _probe_curves(rows: pd.DataFrame) -> pd.DataFrame:
    """A line per role, and for each control that of the role where it did best on dev."""
    rows = rows[(rows["metric"] == "auroc") == rows["target"].isin(["wrong", "inconsistent"])]
    rows = rows[rows["metric"].isin(["auroc", "accuracy"])]
    trained, controls = rows[rows["probe"] == "trained"], rows[rows["probe"] != "trained"]
    keys = ["target", "probe", "role"]
    best = controls.sort_values("dev_score").drop_duplicates(keys[:2], keep="last")[keys]
    controls = controls.merge(best)
    layers = trained[["layer"]].drop_duplicates()
    flat = controls[controls["layer"].isna()].drop(columns="layer").merge(layers, how="cross")
    rows = pd.concat([trained, controls.dropna(subset="layer"), flat], ignore_index=True)
    series = words(rows["role"]).where(rows["probe"] == "trained", rows["probe"].replace(_CONTROLS))
    return _pick(rows, target=words(rows["target"]), series=series, layer=rows["layer"])


def _probes(prompt: str, errors: bool) -> Callable[[pd.DataFrame], pd.DataFrame]:
    def shape(rows: pd.DataFrame) -> pd.DataFrame:
        about_errors = rows["target"].isin(["wrong", "inconsistent"])
        return _probe_curves(rows[(rows["prompt"] == prompt) & (about_errors == errors)])

    return shape


def _draw_probes(axis: Axis) -> Callable[[pd.DataFrame], go.Figure]:
    grey = (*_CONTROLS.values(), "position")
    return lambda frame: lines(frame, "layer", _LAYER, axis, "series", "target", grey)


def _knockout(rows: pd.DataFrame) -> pd.DataFrame:
    order = {"all": 0, "early": 1, "middle": 2, "late": 3}
    rows = rows.sort_values("band", key=lambda bands: bands.map(order), kind="stable")
    heads = (", " + rows["head_set"] + " heads").where(rows["head_set"] != "all", "")
    return _pick(rows, blocked=words(rows["span"]) + heads, layers=rows["band"] + " layers")


def _patching(rows: pd.DataFrame) -> pd.DataFrame:
    return _pick(rows, span=words(rows["span"]), kind=rows["kind"], layer=rows["layer"])


def _query(rows: pd.DataFrame) -> pd.Series:
    return words(rows["query"].replace({"step": "whole step"}))


def _heads(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["rank"] <= 8]
    head = "L" + rows["layer"].astype(str) + " H" + rows["head"].astype(str)
    return _pick(rows, query=_query(rows), head=head)


def _evidence(rows: pd.DataFrame) -> pd.Series:
    return _query(rows).fillna(rows["evidence"])


def _graphs(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["subset"].isin(["all", "matched"])]
    name = _evidence(rows) + (": " + words(rows["method"])).where(rows["query"].notna(), "")
    edges = rows["subset"].map({"all": "all edges", "matched": "edges at the same positions"})
    recency = _pick(_baseline(rows.drop_duplicates("subset")), edges=edges).assign(graph="recency")
    return pd.concat([_pick(rows, graph=name, edges=edges), recency])


def _graphs_by_distance(rows: pd.DataFrame) -> pd.DataFrame:
    best = rows.sort_values("dev_score").drop_duplicates(["evidence", "query"], keep="last")
    rows = rows.dropna(subset="level").merge(best[["evidence", "query", "method"]])
    keys = {"by": words(rows["subset"]), "level": rows["level"]}
    recency = _pick(_baseline(rows.drop_duplicates(["subset", "level"])), **keys)
    return pd.concat([_pick(rows, graph=_evidence(rows), **keys), recency.assign(graph="recency")])


def _prediction(rows: pd.DataFrame) -> pd.DataFrame:
    keys = {"outcome": words(rows["outcome"]), "tested_on": "unseen " + rows["unseen"]}
    parts = {
        "signals, text and position": rows,
        "text and position": _baseline(rows, "text_baseline"),
        "position alone": _baseline(rows),
    }
    return stack({name: _pick(part, **keys) for name, part in parts.items()}, "features")


def _warning(rows: pd.DataFrame) -> pd.DataFrame:
    names = {"prompt": "end of the prompt", "1 ahead": "1 step before the stop"}
    when = rows["horizon"].replace(names).str.replace("ahead", "steps before the stop")
    return _pick(rows, when=when, signal=words(rows["signal"]))


def _hazard(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[(rows["step"] <= STEPS_SHOWN).fillna(False)]
    kind = rows["example_length"].map({True: "a worked example's length", False: "other steps"})
    left = rows["one_left"].map({True: "One step left", False: "Several steps left"})
    return _pick(rows, left=left, step=rows["step"], kind=kind)


def _repair(rows: pd.DataFrame) -> pd.DataFrame:
    before = _baseline(rows.dropna(subset="original").drop_duplicates("measure"), "original")
    rows = pd.concat([before.assign(condition="original"), rows], ignore_index=True)
    return _pick(rows, measure=words(rows["measure"]), condition=rows["condition"])


FIGURES: list[RunChart] = [
    _chart(
        "graph_recovery",
        "graph_scores",
        "The model's dependency graph against the true one",
        "How well each graph tells a step's true operands from other earlier steps. Attention from "
        "the whole step includes the restated operands; before names, the step has given nothing "
        "away. Among edges at the same positions, recency is no help.",
        _graphs,
        lambda frame: dots(frame, "graph", "Evidence", _AUROC, panel="edges"),
    ),
    _chart(
        "graph_by_distance",
        "graph_scores",
        "Graph recovery by distance and look-back",
        "Each attention query uses its best method on the dev problems. A distance at which every "
        "edge is true, or none is, has no point.",
        _graphs_by_distance,
        lambda frame: lines(frame, "level", "Steps", _AUROC, "graph", "by", ("recency",)),
    ),
    _chart(
        "operand_heads",
        "head_ranking",
        "The heads that point at true operands",
        "Ranked on the dev problems and scored on the test problems, for each part of the step.",
        _heads,
        lambda frame: bars(frame, "head", "Layer and head, best first", _AUROC, panel="query"),
    ),
    _chart(
        "operand_head_knockout",
        "graph_cause",
        "Wrong operands with the operand heads knocked out",
        "The same test problems, generated again without the top heads or without as many random "
        "ones. If the heads fetch operands, only the first rate rises.",
        lambda rows: _pick(rows, condition=words(rows["condition"])),
        lambda frame: dots(
            frame, "condition", "Heads silenced", Axis("Wrong operands per written step")
        ),
    ),
    _chart(
        "necessity_prediction",
        "prediction_scores",
        "Necessity predicted from one forward pass",
        "Rank correlation with each step's measured score. For unseen lengths, the predictor is "
        "fitted on the shorter procedures and tested on the longer ones.",
        _prediction,
        lambda frame: bars(
            frame,
            "tested_on",
            "Tested on",
            Axis("Spearman on test problems", reference=0),
            "features",
            "outcome",
            ("position alone",),
        ),
    ),
    _chart(
        "early_warning",
        "warning_scores",
        "Early warning of under-execution",
        "Runs that stop early against complete runs, compared after the same step and with nothing "
        "from later tokens. Position (length and look-back), stop logprob, confidence and no "
        "internals are the baselines.",
        _warning,
        lambda frame: dots(frame, "signal", "Signal", _AUROC, panel="when"),
    ),
    _chart(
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
    ),
    _chart(
        "repair",
        "repair_effects",
        "Repairing the early stop",
        "Steering against the stop direction, a random direction of the same norm, and forbidding "
        "an early answer. Repaired is a share of the under-executed runs; broke execution and "
        "broke answer are shares of the exact and of the correct ones.",
        _repair,
        lambda frame: bars(
            frame,
            "measure",
            "Outcome",
            Axis("Test problems", rate=True),
            "condition",
            None,
            ("original",),
        ),
    ),
    _chart(
        "value_probes",
        "probe_scores",
        "What linear probes read during the trace",
        "A line for each token role. Values count as right when their last two digits are. Each "
        "grey control is shown at the role where it does best.",
        _probes("trace", errors=False),
        _draw_probes(_ACCURACY),
    ),
    _chart(
        "error_probes",
        "probe_scores",
        "Does the model represent that a step is wrong?",
        "Wrong is against the reference, and inconsistent against the model's own earlier values. "
        "Entropy is that of the next token before the value.",
        _probes("trace", errors=True),
        _draw_probes(_AUROC),
    ),
    _chart(
        "answer_only_probes",
        "probe_scores",
        "Are steps computed when none is written?",
        "Probes at the position before the answer, on prompts that ask for the answer alone.",
        _probes("answer_only", errors=False),
        _draw_probes(_ACCURACY),
    ),
    _chart(
        "knockout",
        "knockout_effects",
        "Attention knockout by span, layer band and heads",
        "How a step's log-probability changes when its tokens cannot attend to a span. Blocking "
        "none is the control, and should give zero.",
        _knockout,
        lambda frame: dots(
            frame, "blocked", "Hidden span", Axis("Change in nats", reference=0), "layers"
        ),
    ),
    _chart(
        "patching",
        "patching_effects",
        "Activation patching by layer and span",
        "A span's residual stream is taken from a twin procedure with another input. At 1, that "
        "moves the model as far towards the executor's counterfactual value as the twin itself.",
        _patching,
        lambda frame: lines(
            frame,
            "layer",
            _LAYER,
            Axis("Share of the full effect", reference=1),
            "kind",
            "span",
            ("identity",),
        ),
    ),
]
