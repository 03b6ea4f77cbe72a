"""Several runs side by side. Layers are shown as relative depth, since their counts differ."""

from collections.abc import Callable

import pandas as pd
import plotly.graph_objects as go

from interp.charts.chart import Chart, Runs
from interp.charts.frames import means, stack
from interp.charts.theme import Axis, dots, lines
from interp.report.figures import attention, lens, necessity
from interp.stats.comparison import paired_differences, run_measures
from interp.stats.tables import Tables

DEPTH = "Relative depth (0 is the embedding, 1 the last layer)"
MEASURES = {
    "accuracy": ("Accuracy", Axis("Share of responses", rate=True)),
    "under": ("Under-execution", Axis("Share of responses", rate=True)),
    "necessity": ("Necessity by deletion", Axis("Share of steps", rate=True)),
    "edit_follows_executor": ("Edits followed exactly", Axis("Share of edits", rate=True)),
    "formation_depth": ("Where values form", Axis("Relative depth")),
    "attention_drop": ("Attention drop", Axis("Relative drop", reference=0)),
    "operand_attention": ("Best operand head", attention.MASS),
}
AXES = dict(MEASURES.values())
ALL_LENGTHS = "all lengths"


def _named(numbers: pd.DataFrame) -> pd.DataFrame:
    """With each measure's title, in the order of `MEASURES`."""
    parts = {title: numbers[numbers["measure"] == name] for name, (title, _) in MEASURES.items()}
    return stack(parts, "measure")


def _overall(runs: Runs) -> pd.DataFrame:
    rows = run_measures(runs)
    return _named(rows[rows["num_steps"].isna()].drop(columns="num_steps"))


def _by_length(runs: Runs) -> pd.DataFrame:
    return _named(run_measures(runs).dropna(subset="num_steps"))


def _training(runs: Runs) -> pd.DataFrame:
    steps = {name: _model(tables, "training_step") for name, tables in runs.items()}
    if len(set(steps.values()) - {None}) < 2:
        return pd.DataFrame()
    rows = run_measures({name: runs[name] for name, step in steps.items() if step is not None})
    rows = rows.sort_values(["num_steps", "training_step"], na_position="first")
    lengths = (rows["num_steps"].astype("string") + " steps").fillna(ALL_LENGTHS)
    return _named(rows.assign(length=lengths))


def _draw_differences(numbers: pd.DataFrame) -> go.Figure:
    axes = dict.fromkeys(AXES, Axis("Difference", reference=0))
    return dots(numbers, "run", "Run", axes, panel="measure")


def _each(runs: Runs, numbers: Callable[[Tables], pd.DataFrame]) -> pd.DataFrame:
    return stack({name: numbers(tables) for name, tables in runs.items()}, "run")


def _by_depth(runs: Runs, numbers: Callable[[Tables], pd.DataFrame]) -> pd.DataFrame:
    def with_depth(tables: Tables) -> pd.DataFrame:
        rows = numbers(tables)
        if rows.empty:
            return rows
        layers = _model(tables, "layers") or rows["layer"].max() + 1
        return rows.assign(depth=((rows["layer"] + 1) / layers).astype(float).round(4))

    return _each(runs, with_depth)


def _formation(tables: Tables) -> pd.DataFrame:
    parts = {}
    for title, name in {"Step values": "lens", "The answer": "answer_lens"}.items():
        if name in tables:
            rows = lens.readings(
                tables, name, lens=lens.main_lens(tables, name), target=["written"]
            )
            parts[title] = means(rows, {title: "top1"}, ["layer"])
    return stack(parts, "measure")


def _model(tables: Tables, key: str) -> int | None:
    return (tables.info.get("model") or {}).get(key)


FIGURES: list[Chart[Runs]] = [
    Chart(
        "compare_measures",
        "measures",
        "Each run's measures",
        "Each run on its own problems. Where the problems differ, so may the measures.",
        ("problems",),
        _overall,
        lambda numbers: dots(numbers, "run", "Run", AXES, panel="measure"),
    ),
    Chart(
        "compare_paired",
        "measures",
        "Paired differences from the first run",
        "Each run minus the first, on the problems that both have. Pairing removes the variation "
        "between problems, so judge a difference here rather than by overlapping intervals.",
        ("problems",),
        lambda runs: _named(paired_differences(runs)),
        _draw_differences,
    ),
    Chart(
        "compare_lengths",
        "measures",
        "The measures by length",
        "Runs that agree on short procedures can part on long ones.",
        ("problems",),
        _by_length,
        lambda numbers: lines(
            numbers, "num_steps", "Steps in the procedure", AXES, "run", "measure"
        ),
    ),
    Chart(
        "compare_training",
        "training",
        "The measures over training",
        "Each checkpoint at its training step, by the length of the procedure. Lengths beyond "
        "those trained on show what generalizes.",
        ("problems",),
        _training,
        lambda numbers: lines(
            numbers, "training_step", "Training step", AXES, "length", "measure", (ALL_LENGTHS,)
        ),
    ),
    Chart(
        "compare_necessity",
        "necessity",
        "Necessity by position",
        "Deletion beside edit, over live and dead steps together. If deletion matters only at the "
        "last step, the answer is a copy of the last number.",
        ("steps",),
        lambda runs: _each(
            runs, lambda run: necessity.necessity_by_position(run, by_liveness=False)
        ),
        lambda numbers: necessity.draw_necessity(numbers, "run"),
    ),
    Chart(
        "compare_formation",
        "lens",
        "Where values form",
        "The share of written values that are the lens's top choice from this depth on.",
        ("formation",),
        lambda runs: _by_depth(runs, _formation),
        lambda numbers: lines(
            numbers, "depth", DEPTH, Axis("Share formed", rate=True), "run", "measure"
        ),
    ),
    Chart(
        "compare_attention",
        "attention",
        "The answer's attention to the steps",
        "The mass on all steps together, averaged over heads, beside the shuffled baseline.",
        ("answer_attention",),
        lambda runs: _by_depth(runs, attention.attention_by_layer),
        lambda numbers: lines(numbers, "depth", DEPTH, attention.MASS, "run", "measure"),
    ),
]
