"""Linear probes of the residual stream, each beside its controls."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.signals.probes.measure import ACTIVATIONS, ANSWER_ONLY, CONFIDENCE, UNTRAINED
from interp.analyses.signals.probes.probe import FLAGS
from interp.analyses.signals.probes.summary import probe_scores
from interp.charts.chart import RunChart, result_chart
from interp.charts.frames import LAYERS, labelled, words
from interp.charts.theme import AUROC as AUROC_AXIS
from interp.charts.theme import Axis, lines
from interp.stats.holdout import in_split
from interp.stats.intervals import AUROC, SHARE, Estimate
from interp.stats.responses import with_response
from interp.stats.result import estimated, tables_of
from interp.stats.tables import Row, Tables

# What is claimed, by target and metric.
_READS = {
    ("true_value", "accuracy"): "a step's true value before it is written",
    ("true_value", "accuracy_when_wrong"): "the true value where the model then writes a wrong one",
    ("wrong", "auroc"): "whether a step is wrong",
    ("steps_remaining", "accuracy"): "the number of steps left",
    ("final_value", "accuracy"): "the result on a prompt that asks for no steps",
}
_CONTROLS = {
    "shuffled": "shuffled labels",
    "random": "a random model",
    "position": "the step's position",
    "entropy": "the output's entropy",
    "trained": "the embedding",
}
_TOO_WEAK = "This says nothing of the model, as the probe cannot read even the written value."
_GREY = {"shuffled": "shuffled labels", "random": "random model"}


def claims(tables: Tables) -> Iterator[Claim]:
    """The probe that did best on dev, against the control that does best on test."""
    if "probe_scores" not in tables:
        return
    table = tables.read("probe_scores")
    if estimated(table).empty:
        yield Claim.of_row("probe_accuracy", "a probe reads the steps' values", table.iloc[0])
    for (target, metric), what in _READS.items():
        rows = estimated(table, target=target, metric=metric)
        # Once a value is written, reading it back shows nothing about computing it.
        if target == "true_value":
            rows = rows[rows["role"] == "before_value"]
        is_probe = (rows["probe"] == "trained") & (rows["layer"].fillna(-1) >= 0)
        if not is_probe.any():
            continue
        best = rows.loc[rows["dev_score"][is_probe].fillna(0).idxmax()]
        fields: Row = {"against": "chance" if target in FLAGS else "the commonest label"}
        rivals = rows[~is_probe & (rows["role"] == best["role"])]
        if (rivals["estimate"] > best["baseline"]).any():
            rival = rivals.loc[rivals["estimate"].idxmax()]
            fields = {"control": Estimate.of(rival), "against": _CONTROLS[rival["probe"]]}
            fields["difference"] = None
        yield Claim.of_row(
            f"probe_{target}_{metric}",
            f"a probe at layer {best['layer']} beats its controls at reading {what}",
            best,
            unit=AUROC if target in FLAGS else SHARE,
            cases="steps" if best["prompt"] == "trace" else "prompts",
            note="" if best["conclusive"] else _TOO_WEAK,
            **fields,
        )


def _curves(rows: pd.DataFrame) -> pd.DataFrame:
    """A line per role, and for each control that of the role where it did best on dev."""
    rows = rows[(rows["metric"] == "auroc") == rows["target"].isin(FLAGS)]
    rows = rows[rows["metric"].isin(["auroc", "accuracy"])]
    trained, controls = rows[rows["probe"] == "trained"], rows[rows["probe"] != "trained"]
    keys = ["target", "probe", "role"]
    best = controls.sort_values("dev_score").drop_duplicates(keys[:2], keep="last")[keys]
    controls = controls.merge(best)
    layers = trained[["layer"]].drop_duplicates()
    flat = controls[controls["layer"].isna()].drop(columns="layer").merge(layers, how="cross")
    rows = pd.concat([trained, controls.dropna(subset="layer"), flat], ignore_index=True)
    series = words(rows["role"]).where(rows["probe"] == "trained", rows["probe"].replace(_GREY))
    return labelled(rows, target=words(rows["target"]), series=series, layer=rows["layer"])


def _cases(tables: Tables) -> pd.DataFrame:
    rows = tables.read("activations", ["problem_id", "prompt", "role"]).drop_duplicates()
    return in_split(with_response(rows, tables), "test")[["problem_id", "prompt", "role"]]


def _chart(name: str, prompt: str, title: str, caption: str, errors: bool = False) -> RunChart:
    def shape(rows: pd.DataFrame) -> pd.DataFrame:
        return _curves(rows[(rows["prompt"] == prompt) & (rows["target"].isin(FLAGS) == errors)])

    axis = AUROC_AXIS if errors else Axis("Accuracy on test problems", rate=True)
    grey = (*_GREY.values(), "position")
    draw = partial(
        lines, x="layer", x_title=LAYERS, y=axis, color="series", panel="target", controls=grey
    )
    return result_chart(name, "probe_scores", title, caption, shape, draw, behind=_cases)


_CHARTS = (
    _chart(
        "value_probes",
        "trace",
        "What linear probes read during the trace",
        "A line for each token role. A number counts as right when its last two digits are. Each "
        "grey control is shown at the role where it does best.",
    ),
    _chart(
        "error_probes",
        "trace",
        "Does the model represent that a step is wrong?",
        "Wrong is against the reference, and inconsistent against the model's own earlier values. "
        "Entropy is that of the next token before the value.",
        errors=True,
    ),
    _chart(
        "answer_only_probes",
        "answer_only",
        "Are steps computed when none is written?",
        "Probes at the position before the answer, on prompts that ask for the answer alone.",
    ),
)
ANALYSIS = Analysis(
    "probes",
    [ACTIVATIONS, ANSWER_ONLY, CONFIDENCE, UNTRAINED],
    requires=["internals", "truth"],
    summarize=tables_of(probe_scores),
    claims=claims,
    figures={chart.name: chart for chart in _CHARTS},
)
