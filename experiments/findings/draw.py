"""Redraw every figure of docs/findings.md from the tables in data/findings alone.

python -m experiments.findings.draw

It needs the `export` extra, and neither a model nor a run.
"""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from statsmodels.stats.proportion import proportion_confint

from interp.charts.plots import lines
from interp.charts.theme import COLORS, SEQUENTIAL, Axis

ROOT = Path(__file__).parents[2]
DATA = ROOT / "data/findings"
MODELS = {
    "SmolLM2-360M-Instruct": "SmolLM2 360M",
    "SmolLM2-1.7B-Instruct": "SmolLM2 1.7B",
    "OLMo-2-0425-1B-Instruct": "OLMo-2 1B",
}
#: The length of the problems in the studies that also guide.
STUDIES = {"default": 5, "cycle": 10}


def accuracy() -> pd.DataFrame:
    """The right answers in each cell of responses.csv and those studies, with Wilson's interval."""
    cells = ["model", "family", "heads_from", "steps", "condition"]
    responses = pd.read_csv(DATA / "responses.csv")
    rows = responses.groupby(cells)["correct"].agg(right="sum", n="size").reset_index()
    rows = pd.concat([rows, *map(_in_study, STUDIES)]).sort_values(cells, ignore_index=True)
    low, high = proportion_confint(rows["right"], rows["n"], method="wilson")
    return rows.assign(estimate=rows["right"] / rows["n"], low=low, high=high)


def _in_study(study: str) -> pd.DataFrame:
    """The same for a study's `test` problems, whose heads were found on its `dev` ones."""
    effects = pd.read_csv(DATA / study / "repair_effects.csv")
    row = effects.query("measure == 'correct' and condition == 'guided'").iloc[0]
    rights = {"guided": row["estimate"] * row["n"], "unguided": row["original"] * row["n"]}
    cell = {"model": row["model"], "family": "arithmetic", "heads_from": "arithmetic"}
    cell |= {"steps": STUDIES[study], "n": int(row["n"])}
    return pd.DataFrame(cell | {"condition": c, "right": round(r)} for c, r in rights.items())


def guidance() -> go.Figure:
    titles = ["Balanced arithmetic", "360M's fetch heads, unguided", "The same, guided"]
    figure = make_subplots(
        cols=3, subplot_titles=titles, column_widths=[0.44, 0.28, 0.28], horizontal_spacing=0.07
    )
    rows = accuracy().query("family == 'arithmetic' and condition != 'random'")
    for (model, name), color, shift in zip(MODELS.items(), COLORS, (1, 1.02, 0.98), strict=False):
        for condition, cells in rows[rows["model"] == model].groupby("condition"):
            guided, shares = condition == "guided", cells["estimate"]
            whiskers = {"array": cells["high"] - shares, "arrayminus": shares - cells["low"]}
            figure.add_scatter(
                x=cells["steps"] * shift,
                y=shares,
                name=f"{name}, {condition}",
                line={"color": color, "dash": "solid" if guided else "dot"},
                marker={"size": 9, "symbol": "circle" if guided else "circle-open"},
                error_y=whiskers | {"width": 0, "thickness": 1},
            )
    lengths = sorted(rows["steps"].unique())
    figure.update_xaxes(title="Length in steps", type="log", tickvals=lengths, col=1)
    figure.update_yaxes(title="Right answers", tickformat=".0%", range=[-0.04, 1.04], col=1)
    looks = pd.read_csv(DATA / "looks.csv")
    for column, condition in enumerate(("unguided", "guided"), 2):
        _add_looks(figure, looks[looks["condition"] == condition], column)
    bar = {"title": {"text": "Attention", "side": "right"}, "tickformat": ".0%", "thickness": 12}
    return figure.update_layout(
        template="simple_white",
        height=470,
        margin={"l": 60, "r": 10, "t": 30},
        legend={"orientation": "h", "y": -0.22},
        coloraxis={"colorscale": SEQUENTIAL, "cmin": 0, "colorbar": bar},
    )


def _add_looks(figure: go.Figure, looks: pd.DataFrame, column: int) -> None:
    looks = looks.assign(fetch=looks["step"] + (looks["operand"] - 1.5) / 2)
    panel = {"row": 1, "col": column}
    figure.add_heatmap(
        x=looks["source"], y=looks["fetch"], z=looks["attention"], coloraxis="coloraxis", **panel
    )
    for right, due in looks[looks["due"]].groupby("right"):
        figure.add_scatter(
            x=due["source"],
            y=due["fetch"],
            mode="markers",
            name=f"the value that is due, {'fetched' if right else 'missed'}",
            marker={"symbol": "circle-open" if right else "x", "color": COLORS[3], "size": 8},
            showlegend=column == 2,
            **panel,
        )
    figure.update_xaxes(title="Value looked at", **panel)
    figure.update_yaxes(
        title="Step" * (column == 2), title_standoff=2, autorange="reversed", **panel
    )


def stage_formation() -> go.Figure:
    rows = pd.read_csv(DATA / "default/stage_formation.csv")
    y = Axis("The next digit leads the other eight", rate=True)
    return lines(rows, "layer", "Layer", y, "measure", controls=("decoy",))


FIGURES: dict[str, Callable[[], go.Figure]] = {
    "guidance": guidance,
    "stage_formation": stage_formation,
}

if __name__ == "__main__":
    print(accuracy().round(2).to_string(index=False))
    for name, draw in FIGURES.items():
        draw().write_image(ROOT / f"docs/figures/{name}.png", width=1000, scale=1.5)
