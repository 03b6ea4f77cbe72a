"""The probe of `interp.probe` for some fixed labels, on the activations that a run has stored."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter

import pandas as pd

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.probe import CONTROLS, draw_probes
from interp.analyses.signals.probes.measure import WORKS, read_sites
from interp.charts.chart import RunChart, result_chart
from interp.charts.frames import labelled, words
from interp.stats.holdout import in_split
from interp.stats.intervals import AUROC, SHARE, Estimate, NotEstimable, Unit, floats
from interp.stats.probing import Probe, fit_probes, position_features
from interp.stats.responses import STEP, given_values, require, with_response, written_steps
from interp.stats.result import CHOICE, ESTIMATE, GAIN, estimated, result, tables_of
from interp.stats.ridge import Vectors
from interp.stats.tables import Row, Tables

#: The accuracy from which a positive control counts as passed.
_CONTROL_PASSES = 0.5
_FLAGS = ["wrong", "inconsistent"]
_KEYS = {"prompt": str, "role": str, "target": str, "probe": str, "layer": int, "metric": str}
# What is claimed, by target and metric.
_READS = {
    ("true_value", "accuracy"): "how a step's true value starts, before it is written",
    ("true_value", "accuracy_when_wrong"): "how the true value starts where another is written",
    ("wrong", "auroc"): "whether a step is wrong",
    ("steps_remaining", "r2"): "the number of steps left",
    ("final_value", "accuracy"): "how the result starts, on a prompt that asks for no steps",
}
_UNITS = {"auroc": AUROC, "r2": Unit("R²", high=1, wording="R² {}")}
_RIVALS = {"random": "an untrained model", "trained": "the embedding", "entropy": "the entropy"}
_TOO_WEAK = "This says nothing of the model, as the probe cannot read even the written value."


def value_labels(values: pd.Series) -> pd.Series:
    """A number's sign or first digit, or a whole word.

    A model that writes digit by digit holds the first before the value, but not yet the last.
    """
    return values.astype("string").str.casefold().str.replace(r"^([-\d]).*", r"\1", regex=True)


def trace_labels(tables: Tables) -> pd.DataFrame:
    """By written step, and step 0. Operands have the values that the model itself gave them."""
    columns = ["expected", "written", "correct", "consistent", "operand_values"]
    steps = written_steps(tables, *columns).dropna(subset="written")
    operands = steps["operand_values"].astype(object)
    labels = steps[[*STEP, "num_steps"]].assign(
        true_value=value_labels(steps["expected"]),
        written_value=value_labels(steps["written"]),
        left_operand=value_labels(operands.str.get(0)),
        right_operand=value_labels(operands.str.get(1)),
        wrong=1 - floats(steps["correct"]),
        inconsistent=1 - floats(steps["consistent"]),
    )
    starts = tables.read("problems", ["problem_id", "num_steps"]).assign(step=0)
    labels = pd.concat([labels, starts], ignore_index=True)
    return labels.assign(steps_remaining=labels.pop("num_steps") - labels["step"]).set_index(STEP)


def answer_only_labels(tables: Tables) -> pd.DataFrame:
    """The first three steps' true values and the result, unless the prompt gives that value."""
    steps = tables.read("steps", [*STEP, "expected"]).set_index("problem_id")
    values = {f"step_{n}_value": steps.loc[steps["step"] == n, "expected"] for n in (1, 2, 3)}
    results = tables.read("problems", ["problem_id", "expected"]).set_index("problem_id")
    frame, given = results.rename(columns={"expected": "final_value"}), given_values(tables)
    frame = frame.assign(**values).astype("string")
    stated = frame.reindex(given.index).eq(given, axis=0).groupby(level=0).any()
    return frame.mask(stated.reindex(frame.index, fill_value=False)).apply(value_labels)


def _sites(tables: Tables) -> Iterator[tuple[Row, pd.DataFrame, Vectors]]:
    """The stored activations, and the controls without any: a step's position, and the entropy."""
    for site, rows, vectors in read_sites(tables):
        site["probe"] = site.pop("model")
        yield site, rows, vectors
        if (site["probe"], site["prompt"], site["layer"]) == ("trained", "trace", -1):
            steps, one_hot = position_features(rows["step"])
            yield site | {"probe": "position", "layer": None}, rows.assign(vector=steps), one_hot
            if "confidence" in tables:
                rows = rows.merge(tables.read("confidence")).dropna(subset="value_entropy")
                rows, entropy = rows.assign(vector=range(len(rows))), rows[["value_entropy"]]
                yield site | {"probe": "entropy", "layer": None}, rows, floats(entropy)


def _scores(tables: Tables) -> Iterator[Row]:
    """The row of each probe at each site, with the `merit` that its layer is chosen by."""
    labels = {"trace": trace_labels(tables), "answer_only": answer_only_labels(tables)}
    for site, rows, vectors in _sites(tables):
        targets, probes = labels[site["prompt"]], {}
        rows = with_response(rows.merge(targets.reset_index(), on=targets.index.names), tables)
        for target in _FLAGS if site["probe"] == "entropy" else targets:
            try:
                probes[target] = Probe(rows, rows[target], tables.seed)
            except NotEstimable as error:
                yield site | {"target": target, "reason": str(error)}
        fits = fit_probes([*probes.values()], vectors, rows["vector"], site["probe"] == "trained")
        for target, fit in zip(probes, fits, strict=True):
            keys = site | {"target": target, "merit": fit.merit}
            yield keys | fit.row()
            if fit.shuffled:
                yield keys | fit.shuffled | {"probe": "shuffled"}
            if target == "true_value" and fit.probe.metric == "accuracy":
                wrong = (rows[target] != rows["written_value"]).fillna(False).to_numpy(bool)
                if wrong[fit.probe.test].any():
                    yield keys | fit.row(wrong) | {"metric": "accuracy_when_wrong"}


@result(**_KEYS, **ESTIMATE, **GAIN, **CHOICE, chosen=bool, control=float, conclusive=bool)
def probe_scores(tables: Tables) -> Iterator[Row]:
    """Every probe, beside its positive control: how well the written value is read at its role.

    The model surely holds that. Where a probe cannot read it, finding nothing else says something
    of the probe and its sample, and nothing of the model.
    """
    require(tables, "activations", "steps")
    rows, curve = list(_scores(tables)), itemgetter("role", "target", "probe")
    scored = sorted((row for row in rows if "merit" in row), key=lambda row: row["merit"])
    # The embedding is a control, and is never chosen.
    best = {curve(row): row for row in scored if row["layer"] != -1}
    for row in scored:
        row["chosen"] = row["layer"] == best.get(curve(row), row)["layer"]
        if row["probe"] == "trained":
            # An answer-only prompt has no written value, and borrows the control before one.
            role = "before_value" if row["prompt"] == "answer_only" else row["role"]
            control = best.get((role, "written_value", "trained"), {})
            passed = control.get("estimate", 0) >= _CONTROL_PASSES and control["gain_low"] > 0
            row |= {"control": control.get("estimate"), "conclusive": passed or row["gain_low"] > 0}
    yield from rows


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
        # No probe could beat a position that gives the label away.
        if not is_probe.any() or (rows["estimate"][rows["probe"] == "position"] > 0.99).any():
            continue
        best = rows.loc[rows["dev_score"][is_probe & rows["chosen"]].idxmax()]
        fields: Row = {"against": "chance" if metric in _UNITS else "the commonest label"}
        rivals = rows[~is_probe & (rows["role"] == best["role"])]
        if (rivals["estimate"] > best["baseline"]).any():
            rival = rivals.loc[rivals["estimate"].idxmax()]
            against = _RIVALS.get(rival["probe"]) or CONTROLS[rival["probe"]]
            fields = {"control": Estimate.of(rival), "against": against, "difference": None}
        yield Claim.of_row(
            f"probe_{target}_{metric}",
            f"a probe at layer {best['layer']} beats its controls at reading {what}",
            best,
            unit=_UNITS.get(metric, SHARE),
            cases="steps" if best["prompt"] == "trace" else "prompts",
            note="" if best["conclusive"] else _TOO_WEAK,
            **fields,
        )


def _curves(prompt: str, flags: bool, rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each role, and for each control that of the role where it does best."""
    rows = rows[(rows["prompt"] == prompt) & (rows["target"].isin(_FLAGS) == flags)]
    # A target's first metric is its main one.
    rows = rows[rows["metric"] == rows.groupby("target")["metric"].transform("first")]
    trained, controls = rows[rows["probe"] == "trained"], rows[rows["probe"] != "trained"]
    best = controls.sort_values("estimate").drop_duplicates(["target", "probe"], keep="last")
    controls = controls.merge(best[["target", "probe", "role"]])
    layers = trained[["layer"]].drop_duplicates()
    flat = controls[controls["layer"].isna()].drop(columns="layer").merge(layers, how="cross")
    rows = pd.concat([trained, controls.dropna(subset="layer"), flat], ignore_index=True)
    names = rows["probe"].replace("random", "untrained").replace(CONTROLS)
    series = words(rows["role"]).where(rows["probe"] == "trained", names)
    keys = {"layer": rows["layer"], "metric": rows["metric"]}
    return labelled(rows, target=words(rows["target"]), series=series, **keys)


def _cases(tables: Tables) -> pd.DataFrame:
    rows = tables.read("activations", ["problem_id", "prompt", "role"]).drop_duplicates()
    return in_split(with_response(rows, tables), "test")[["problem_id", "prompt", "role"]]


def _chart(name: str, prompt: str, title: str, caption: str, flags: bool = False) -> RunChart:
    shape, draw = partial(_curves, prompt, flags), partial(draw_probes, panel="target")
    return result_chart(name, "probe_scores", title, caption, shape, draw, behind=_cases)


_CHARTS = (
    _chart(
        "value_probes",
        "trace",
        "What linear probes read during the trace",
        "A line for each token role. A number counts as read when its sign or first digit is, or "
        "in a run of an earlier release its last two digits. Each grey control is shown at the "
        "role where it does best.",
    ),
    _chart(
        "error_probes",
        "trace",
        "Does the model represent that a step is wrong?",
        "Wrong is against the reference, and inconsistent against the model's own earlier values. "
        "Entropy is that of the next token before the value.",
        flags=True,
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
    WORKS,
    requires=["internals", "truth"],
    summarize=tables_of(probe_scores),
    claims=claims,
    figures={chart.name: chart for chart in _CHARTS},
)
