"""The share of a changed input's effect that the residual stream at one span and layer carries."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from interp.charts.chart import result_chart
from interp.charts.frames import LAYERS, labelled, words
from interp.charts.theme import Axis, lines
from interp.stats.intervals import floats
from interp.stats.resamples import Resamples
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, Result, estimated, first_estimated
from interp.stats.tables import FLOAT, INT, TEXT, Row, Tables
from interp.stats.wording import PERCENT, number, quoted, why_missing

_SPANS = {
    "input": "the inputs",
    "operand_step": "the step that wrote the operand",
    "other_step": "another step",
}


def _patches(tables: Tables) -> pd.DataFrame:
    require(tables, "patching")
    rows = tables.read("patching").dropna(subset=["logprob_change", "full_effect"])
    return with_response(rows, tables)


def patching_effects(tables: Tables) -> Iterator[Row]:
    for (kind, span, layer), group in _patches(tables).groupby(["kind", "span", "layer"]):
        draws = Resamples(group["source_id"], tables.seed)
        change, full = floats(group["logprob_change"]), floats(group["full_effect"])
        means = {"logprob_change": change.mean(), "full_effect": full.mean()}
        # A mean of ratios would be ruled by the problems whose full effect is near zero.
        share = draws.summary(draws.ratio(change, full))
        yield {"kind": kind, "span": span, "layer": layer} | share | means


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("The effect of patching", table)
    for span, rows in estimated(table, kind="counterfactual").groupby("span"):
        first, last = (
            first_estimated(rows, layer=rows["layer"].min()),
            first_estimated(rows, layer=rows["layer"].max()),
        )
        control = estimated(table, kind="identity")["estimate"].abs().max()
        yield (
            f"Patching {_SPANS[span]} carries {quoted(first, 'patches')} of a changed "
            f"input's effect at layer {first.layer}, and {quoted(last, 'patches')} at "
            f"layer {last.layer}; the identity patch's largest share is {number(control, PERCENT)}."
        )


def _shape(rows: pd.DataFrame) -> pd.DataFrame:
    return labelled(rows, span=words(rows["span"]), kind=rows["kind"], layer=rows["layer"])


_KEYS = [("kind", TEXT), ("span", TEXT), ("layer", INT)]
_SCHEMA = pa.schema([*_KEYS, *ESTIMATE, ("logprob_change", FLOAT), ("full_effect", FLOAT)])
RESULTS = (Result("patching_effects", _SCHEMA, patching_effects, _sentences),)


CHARTS = (
    result_chart(
        "patching",
        "patching_effects",
        "Activation patching by layer and span",
        "A span's residual stream is taken from a twin procedure with another input. At 1, that "
        "moves the model as far towards the executor's counterfactual value as the twin itself.",
        _shape,
        lambda frame: lines(
            frame,
            "layer",
            LAYERS,
            Axis("Share of the full effect", reference=1),
            "kind",
            "span",
            ("identity",),
        ),
        behind=lambda tables: _patches(tables)[["problem_id", "step", "kind", "span", "layer"]],
    ),
)
