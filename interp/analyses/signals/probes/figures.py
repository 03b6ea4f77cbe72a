"""What the probes read, in sentences and figures."""

from collections.abc import Callable, Iterator

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.signals.probes.probe import CONTROL_PASSES
from interp.charts.chart import result_chart
from interp.charts.frames import LAYERS, labelled, words
from interp.charts.theme import AUROC, Axis, lines
from interp.stats.holdout import in_split
from interp.stats.responses import with_response
from interp.stats.result import estimated, first_estimated
from interp.stats.tables import Tables
from interp.stats.wording import DECIMAL, PERCENT, against, number, quoted, why_missing

_TARGETS = {
    "true_value": "a step's true value",
    "written_value": "a step's written value",
    "steps_remaining": "the number of steps left",
    "wrong": "that a step is wrong",
    "step_1_value": "step 1's value on an answer-only prompt",
    "step_2_value": "step 2's value on an answer-only prompt",
    "step_3_value": "step 3's value on an answer-only prompt",
    "final_value": "the result on an answer-only prompt",
}
_CONTROLS = {
    "shuffled": "shuffled labels",
    "random": "a random model",
    "position": "position",
    "entropy": "entropy",
}
_ACCURACY = Axis("Accuracy on test problems", rate=True)
_GREY = {"shuffled": "shuffled labels", "random": "random model"}


def probe_sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("Probe accuracy", table)
    for target, what in _TARGETS.items():
        metric, style = ("auroc", DECIMAL) if target == "wrong" else ("accuracy", PERCENT)
        rows = estimated(table, target=target).sort_values(
            "dev_score", ascending=False, kind="stable"
        )
        # Once a value is written, reading it back shows nothing about computing it.
        if target.endswith("_value") and len(unwritten := estimated(rows, role="before_value")):
            rows = unwritten
        if not (best := first_estimated(rows, metric=metric, probe="trained")):
            continue
        scores = estimated(rows, role=best.role, metric=metric)
        controls = {name: first_estimated(scores, probe=probe) for probe, name in _CONTROLS.items()}
        controls["the embedding"] = first_estimated(scores, probe="trained", layer=-1)
        listed = [f"{name} {row.estimate:{style}}" for name, row in controls.items() if row]
        same = estimated(rows, role=best.role, probe="trained", layer=best.layer)
        chance = "chance" if metric == "auroc" else "the commonest label"
        unit = "prompts" if best.prompt == "answer_only" else "steps"
        text = (
            f"A probe at layer {best.layer} ({best.role.replace('_', ' ')} token) reads {what} "
            f"with {'AUROC' if metric == 'auroc' else 'accuracy'} {quoted(best, unit, style)}, "
            f"{against(best, chance, style)}. Controls: {', '.join(listed)}."
        )
        if metric == "auroc" and (row := first_estimated(same, metric="accuracy")):
            text += (
                f" Its accuracy is {row.estimate:.0%}, and the majority rate {row.baseline:.0%}."
            )
        shown = [best]
        if row := first_estimated(same, metric="accuracy_when_wrong"):
            shown.append(row)
            text += (
                f" On wrongly written steps it is {quoted(row, unit, PERCENT)}, "
                f"{against(row, 'the commonest label', PERCENT)}."
            )
        if not all(row.conclusive for row in shown):
            text += (
                " Where it finds nothing, that concludes nothing: its positive control, reading "
                f"the value that the model writes, is {number(best.control, PERCENT)}, and takes "
                f"{CONTROL_PASSES:.0%} and a clear lead over the commonest label."
            )
        yield text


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
    series = words(rows["role"]).where(rows["probe"] == "trained", rows["probe"].replace(_GREY))
    return labelled(rows, target=words(rows["target"]), series=series, layer=rows["layer"])


def _probes(prompt: str, errors: bool) -> Callable[[pd.DataFrame], pd.DataFrame]:
    def shape(rows: pd.DataFrame) -> pd.DataFrame:
        about_errors = rows["target"].isin(["wrong", "inconsistent"])
        return _probe_curves(rows[(rows["prompt"] == prompt) & (about_errors == errors)])

    return shape


def _cases(tables: Tables) -> pd.DataFrame:
    rows = tables.read("activations", ["problem_id", "prompt", "role"]).drop_duplicates()
    return in_split(with_response(rows, tables), "test")[["problem_id", "prompt", "role"]]


def _draw_probes(axis: Axis) -> Callable[[pd.DataFrame], go.Figure]:
    grey = (*_GREY.values(), "position")
    return lambda frame: lines(frame, "layer", LAYERS, axis, "series", "target", grey)


CHARTS = (
    result_chart(
        "value_probes",
        "probe_scores",
        "What linear probes read during the trace",
        "A line for each token role. A number counts as right when its last two digits are. Each "
        "grey control is shown at the role where it does best.",
        _probes("trace", errors=False),
        _draw_probes(_ACCURACY),
        behind=_cases,
    ),
    result_chart(
        "error_probes",
        "probe_scores",
        "Does the model represent that a step is wrong?",
        "Wrong is against the reference, and inconsistent against the model's own earlier values. "
        "Entropy is that of the next token before the value.",
        _probes("trace", errors=True),
        _draw_probes(AUROC),
        behind=_cases,
    ),
    result_chart(
        "answer_only_probes",
        "probe_scores",
        "Are steps computed when none is written?",
        "Probes at the position before the answer, on prompts that ask for the answer alone.",
        _probes("answer_only", errors=False),
        _draw_probes(_ACCURACY),
        behind=_cases,
    ),
)
