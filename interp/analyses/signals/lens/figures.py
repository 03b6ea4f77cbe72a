"""The figures of the lens, and its panels in the trace explorer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from interp.analyses.framework.curves import CurveSpec, curve_chart
from interp.analyses.framework.panels import Panel
from interp.analyses.signals.lens.summary import answer_chances
from interp.charts.chart import Chart
from interp.charts.frames import POSITION, STEPS_SHOWN, means, with_position
from interp.charts.plots import heatmaps, lines
from interp.charts.sampling import read_sampled
from interp.charts.theme import Axis
from interp.stats.intervals import LOGPROB, PROBABILITY
from interp.stats.responses import STEP
from interp.stats.tables import Tables

# A sum over tokens favors short values, so only these two, which are equally long, share a plot.
_PAIR = ["written", "decoy"]
_NATS, _LEADS = Axis("Mean log-probability"), Axis("Share that lead their rivals", rate=True)
_FORMING = {"Log-probability": _NATS, "The top choice": Axis("Share of values", rate=True)}
_ANSWER = {"lens": "logit", "step": None}
_BY_STEP = {"lens": "logit", "target": _PAIR, "step": range(STEPS_SHOWN + 1)}
_CHANCE = Axis("Mean probability", rate=True)


def _nats(measure: Any, *by: str, **filters: Any) -> CurveSpec:
    """Without the embedding, which can read a hundred nats below any block and flatten a curve."""
    return CurveSpec(measure, by, (), {"layer": lambda layer: layer >= 0, **filters}, unit=LOGPROB)


def _on_top(measure: Any, *by: str, **filters: Any) -> CurveSpec:
    return CurveSpec(measure, by, (), filters, transform=lambda rank: rank == 0)


def _leads(*by: str, **filters: Any) -> CurveSpec:
    return CurveSpec("stage_lens.leads", by, (), filters)


def _forming(table: str, **filters: Any) -> dict[str, CurveSpec]:
    return {
        "Log-probability": _nats(f"{table}.logprob", "target", target=_PAIR, **filters),
        "The top choice": _on_top(f"{table}.rank", "target", **filters),
    }


def _under_every_lens(column: str, tables: Tables) -> pd.DataFrame:
    rows = read_sampled(tables, "lens", ["step", "layer", "lens", column], target=["written"])
    lenses = rows.groupby("problem_id")["lens"].transform("nunique")
    return rows[(lenses == lenses.max()) & (lenses > 1)].rename(columns={column: "value"})


def _answer_by_step(tables: Tables) -> pd.DataFrame:
    rows = with_position(answer_chances(tables), tables)
    return means(rows, {name: name for name in _PAIR}, ["position"], "target", PROBABILITY)


_diverging = partial(_nats, target=["written", "expected"])
CHARTS: tuple[Chart[Any], ...] = (
    curve_chart(
        "stage_formation",
        "Where operands arrive and results form",
        "How often the token that is about to be written leads its rivals in the logit lens. A "
        "digit's rivals are the other eight. A fetch's [decoy] is one of them, and shows chance.",
        {
            "a fetched operand": _leads(stage="fetch", target="written"),
            "a computed result": _leads(stage="result", target="written"),
            "decoy": _leads(stage="fetch", target="decoy"),
        },
        _LEADS,
        needs=("stage_lens",),
    ),
    curve_chart(
        "instruction_and_stop",
        "Where the instruction is found, and the stop is chosen",
        "The logit lens at a copied [instruction], whose rivals are the other steps'. At a [stop], "
        "the rival is the other choice. With so few rivals, one may lead by habit in early layers.",
        {stage: _leads("target", stage=stage, target=_PAIR) for stage in ("instruction", "stop")},
        _LEADS,
        needs=("stage_lens",),
    ),
    curve_chart(
        "due_or_written",
        "The operand that was due, and the one that was written",
        "A [wrong fetch] is read at the first token at which it departs from the due value. If the "
        "[due] value stays level with the decoy, no layer's lens shows that the model had it.",
        {
            "Right fetches": _leads("target", stage="fetch", right=True, target=_PAIR),
            "Wrong fetches": _leads("target", stage="fetch", right=False, target=[*_PAIR, "due"]),
        },
        _LEADS,
        needs=("stage_lens",),
    ),
    replace(
        curve_chart(
            "lens_by_step",
            "Each step's value, layer by layer",
            "The lens just before a value is written, for that value and for a decoy of the same "
            "length. Only what exceeds the decoy is knowledge of the value.",
            {"Log-probability": _nats("lens.logprob", "target", "step", **_BY_STEP)},
            _NATS,
            needs=("lens",),
        ),
        draw=lambda numbers: heatmaps(numbers, "step", "Step", "layer", "Layer", _NATS, "target"),
    ),
    curve_chart(
        "value_formation",
        "Where step values form",
        "The lens just before a step's value, over all of its tokens: for the value that the model "
        "wrote, the true one and a decoy.",
        _forming("lens", lens="logit"),
        _FORMING,
        needs=("lens",),
    ),
    curve_chart(
        "answer_formation",
        "Where the answer forms",
        "The lens just before the final answer.",
        _forming("answer_lens", **_ANSWER),
        _FORMING,
        needs=("answer_lens",),
    ),
    curve_chart(
        "written_or_true",
        "Did it know better?",
        "Wrong values against the truth, at the first token at which they differ, so length favors "
        "neither. Under greedy decoding the written token leads at the last layer by construction.",
        {
            "Step values": _diverging("lens.diverging_logprob", "target", lens="logit"),
            "The answer": _diverging("answer_lens.diverging_logprob", "target", **_ANSWER),
        },
        _NATS,
    ),
    Chart(
        "answer_by_step",
        "Is the answer known before the work is done?",
        "The model is asked for its answer after each step. If its final answer stands above the "
        "decoy before the last step, it was at least partly known. Earlier steps with the "
        "answer's own value are left out, as a copy would pass.",
        ("answer_lens", "steps"),
        _answer_by_step,
        lambda rows: lines(rows, "position", POSITION, _CHANCE, "target", controls=("decoy",)),
    ),
    curve_chart(
        "lens_comparison",
        "The lenses compared",
        "Written values under each lens, on the same problems. One that reads a value earlier "
        "finds what the others miss, so a formation layer is an upper bound.",
        {
            "Log-probability": _nats(partial(_under_every_lens, "logprob"), "lens"),
            "The top choice": _on_top(partial(_under_every_lens, "rank"), "lens"),
        },
        _FORMING,
        needs=("lens",),
    ),
    curve_chart(
        "compare_formation",
        "Where values form",
        "The share of written values that are the logit lens's top choice.",
        {
            "Step values": _on_top("lens.rank", target="written", lens="logit"),
            "The answer": _on_top("answer_lens.rank", target="written", **_ANSWER),
        },
        _FORMING["The top choice"],
        compares=True,
    ),
)


def _lines(
    table: str, text: str, logprob: str, tables: Tables, rows: pd.DataFrame, **where: Any
) -> pd.DataFrame:
    """For the explorer: a line for each target's `text` under each lens."""
    columns = [*STEP, "layer", logprob, "target", text, "lens"]
    rows = tables.read(table, columns, problem_id=rows["problem_id"].unique(), **where)
    rows = rows[rows[logprob].notna() & (rows["layer"] >= 0)].sort_values("layer", kind="stable")
    labels = rows[columns[-3:]].astype("string").fillna("").itertuples(index=False)
    series = [f"{target} {shown[:12]!r} ({lens})" for target, shown, lens in labels]
    names = {"layer": "Layer", logprob: "Log-probability"}
    return rows[columns[:4]].rename(columns=names).assign(series=series)


def _top_tokens(table: str, tables: Tables, rows: pd.DataFrame, **where: Any) -> pd.DataFrame:
    names = {"lens": "Lens", "layer": "Layer", "rank": "Rank", "top_tokens": "Top tokens"}
    rows = tables.read(table, [*STEP, *names], problem_id=rows["problem_id"].unique(), **where)
    rows = rows.dropna(subset="top_tokens").sort_values(["lens", "layer"], ascending=[True, False])
    return rows.rename(columns=names)


def _panels(table: str, **where: Any) -> Iterator[Panel]:
    whole = partial(_lines, table, "text", "logprob", target=_PAIR, **where)
    yield Panel("Lens by layer", table, "lines", shape=whole)
    diverging = partial(_lines, table, "diverging_token", "diverging_logprob", **where)
    note = "The written value and the true one, at the first token at which they differ."
    yield Panel("Written against true", table, "lines", shape=diverging, note=note)
    top = partial(_top_tokens, table, **where)
    yield Panel("Top tokens by layer", table, shape=top, note="The best rank is 0.")


PANELS = (*_panels("lens"), *_panels("answer_lens", step=[None]))
