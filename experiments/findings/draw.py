"""Redraw every figure of docs/findings.md from the tables in data/findings alone.

python -m experiments.findings.draw

It needs the `export` extra, and neither a model nor a run.
"""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from experiments.findings.derived import OUTCOMES
from interp.charts.arcs import back_to_back
from interp.charts.theme import COLORS, MUTED, Axis, bars, dots, lines

ROOT = Path(__file__).parents[2]
MODELS = {
    "pythia-160m": "Pythia 160M",
    "SmolLM2-360M-Instruct": "SmolLM2 360M",
    "OLMo-2-0425-1B-Instruct": "OLMo-2 1B",
    "SmolLM2-1.7B-Instruct": "SmolLM2 1.7B",
}
#: Pythia restates too few earlier values for its heads to be ranked or tested.
FETCHING = "model != 'Pythia 160M'"
AUROCS = (0.35, 1.02)
FAMILIES = ("arithmetic", "variables")


def read(study: str, table: str) -> pd.DataFrame:
    rows = pd.read_csv(ROOT / "data/findings" / study / f"{table}.csv")
    return rows.assign(model=rows["model"].map(MODELS))


def both_families(table: str) -> pd.DataFrame:
    return pd.concat(
        [read(f"models_{family}", table).assign(family=family) for family in FAMILIES],
        ignore_index=True,
    )


def beside_baseline(rows: pd.DataFrame, name: str, baseline: str) -> pd.DataFrame:
    """Each estimate, and its baseline as a row of its own with no interval."""
    rows = rows.dropna(subset="estimate")
    controls = rows.assign(estimate=rows["baseline"], low=None, high=None, series=baseline)
    return pd.concat([rows.assign(series=name), controls], ignore_index=True)


def dependency_graph() -> go.Figure:
    rows = read("models_arithmetic", "dependency_graph").query("model == 'SmolLM2 360M'")
    return back_to_back(rows, "The procedure", "What the model did")


def fetch_depth() -> go.Figure:
    heads = both_families("fetch_heads").query(FETCHING).sort_values("layer", kind="stable")
    shares = heads.groupby(["model", "family", "layer"], sort=False)["test_share"].sum()
    rows = shares.rename("estimate").reset_index()
    figure = lines(rows, "layer", "Layer", Axis("Share of the effect"), "family", "model")
    return figure.update_yaxes(tickformat=".0%")


def barring() -> go.Figure:
    rows = both_families("fetch_curve").query(f"{FETCHING} and test == 'removed'")
    rows["series"] = rows["family"].where(
        rows["head_set"] == "top", "random heads, " + rows["family"]
    )
    rows = rows.sort_values("head_set", ascending=False, kind="stable")
    # The counts double, so each gets the same room.
    counts = sorted(rows["heads"].astype(int).unique())
    rows["place"] = rows["heads"].map(counts.index)
    controls = tuple(f"random heads, {family}" for family in FAMILIES)
    y = Axis("Values still fetched", rate=True)
    figure = lines(rows, "place", "Heads barred", y, "series", "model", controls)
    return figure.update_xaxes(ticktext=counts)


def used_graph() -> go.Figure:
    scores = both_families("dependency_scores").query("truth == 'used' and subset == 'all'")
    found = beside_baseline(scores.query("method == 'attribution'"), "attribution", "position")
    attention = scores.query("method == 'attention'").assign(series="mean attention")
    rows = pd.concat([found, attention.dropna(subset="estimate")], ignore_index=True)
    x = Axis("AUROC for the operands that the model used", reference=0.5)
    return dots(rows, "model", "", x, "series", "family", ("position",)).update_xaxes(range=AUROCS)


def losses() -> go.Figure:
    counts = both_families("losses")
    counts["cell"] = counts["family"] + ", " + counts["num_steps"].astype(str)
    cells = counts.groupby(["model", "cell", "outcome"], sort=False)["responses"].sum().unstack()
    cells = cells.reindex(columns=[name for name in OUTCOMES if name in cells]).fillna(0)
    rows = cells.div(cells.sum(axis=1), axis=0).stack().rename("estimate").reset_index()
    y = Axis("Responses", rate=True)
    figure = bars(rows, "cell", "Family and steps", y, "outcome", "model")
    shades = dict(zip(OUTCOMES, ("#9CC7E4", *COLORS[1:5], COLORS[6], MUTED), strict=True))
    figure.for_each_trace(lambda bar: bar.update(marker_color=shades[bar.name], offsetgroup="all"))
    return figure.update_layout(barmode="stack", bargap=0.3, legend_traceorder="normal", height=520)


def fetch_distance() -> go.Figure:
    rows = both_families("step_errors").query(f"{FETCHING} and fault == 'wrong fetch'")
    rows = rows.dropna(subset="distance")
    y = Axis("Steps with a wrong fetch", rate=True)
    return lines(rows, "distance", "Steps back to the farthest operand", y, "model", "family")


def lengths() -> go.Figure:
    names = {"accuracy": "right answer", "under": "under-execution"}
    rates = read("lengths", "rates").query("by == 'num_steps' and measure in @names")
    rates = rates.assign(num_steps=rates["level"], series=rates["measure"].map(names))
    faults = read("lengths", "step_errors").dropna(subset="num_steps")
    rows = pd.concat(
        [rates.assign(of="Responses"), faults.assign(of="Written steps", series=faults["fault"])],
        ignore_index=True,
    ).astype({"num_steps": int})
    return lines(rows, "num_steps", "Length in steps", Axis("Share", rate=True), "series", "of")


def necessity() -> go.Figure:
    studies = (
        ("balanced", "arithmetic", 1),
        ("olmo", "arithmetic", 1),
        ("models_arithmetic", "arithmetic", 2),
        ("variables", "variables", 1),
        ("models_variables", "variables", 2),
    )
    scores = pd.concat(
        read(study, "graph_necessity").assign(family=family, seed=f", seed {seed}")
        for study, family, seed in studies
    ).query("outcome == 'edit_changed'")
    scores["model"] += scores["seed"]
    rows = beside_baseline(scores, "the model's own graph", "position and the text")
    x = Axis("AUROC for edits that change the answer", reference=0.5)
    return dots(rows, "model", "", x, "series", "family", ("position and the text",)).update_xaxes(
        range=AUROCS
    )


def early_warning() -> go.Figure:
    signals = {
        "activations": "activations",
        "attention": "attention",
        "no_internals": "settings and output probabilities",
    }
    rows = read("stops", "warning_scores").query("signal in @signals")
    rows["series"] = rows["signal"].map(signals)
    x = Axis("AUROC for stopping early, on test problems", reference=0.5)
    return dots(rows, "horizon", "Read at", x, "series", controls=(signals["no_internals"],))


def value_origins() -> go.Figure:
    roles = {"operand": "Restated operands", "computed": "Computed values", "answer": "Answers"}
    parts = {"attention": "heads", "mlp": "MLPs"}
    rows = read("balanced", "value_origins").query(
        "role in @roles and part in @parts and layer >= 0"
    )
    rows = rows.assign(role=rows["role"].map(roles), part=rows["part"].map(parts))
    return lines(rows, "layer", "Layer", Axis("Logits added to the lead"), "part", "role")


FIGURES: dict[str, Callable[[], go.Figure]] = {
    "balanced_dependency_graph": dependency_graph,
    "fetch_depth": fetch_depth,
    "barring": barring,
    "used_graph": used_graph,
    "losses": losses,
    "fetch_distance": fetch_distance,
    "lengths": lengths,
    "necessity": necessity,
    "early_warning": early_warning,
    "value_origins": value_origins,
}

if __name__ == "__main__":
    for name, draw in FIGURES.items():
        draw().write_image(ROOT / f"docs/figures/{name}.png", width=900, scale=1.5)
