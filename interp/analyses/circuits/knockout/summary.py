"""The mean effect of each knockout, by layer band and set of heads."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.edges import label_edges
from interp.charts.chart import result_chart
from interp.charts.frames import labelled, words
from interp.charts.theme import Axis, dots
from interp.stats.intervals import floats
from interp.stats.resamples import Resamples
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, Result, first_estimated
from interp.stats.tables import TEXT, Row, Tables
from interp.stats.wording import DECIMAL, quoted, why_missing

_KEYS = ["span", "band", "head_set"]


def _knockouts(tables: Tables) -> pd.DataFrame:
    require(tables, "knockout")
    rows = tables.read("knockout").dropna(subset="logprob_change")
    edges = label_edges(tables, rows[rows["span"] == "step"])
    edges["span"] = np.where(edges["operand"], "operand_step", "other_step")
    rows = pd.concat([with_response(rows[rows["span"] != "step"], tables), edges])
    # The top heads were chosen on dev, so they and their control are measured on test.
    return rows[(rows["head_set"] == "all") | (rows["split"] == "test")]


def knockout_effects(tables: Tables) -> Iterator[Row]:
    for key, group in _knockouts(tables).groupby(_KEYS):
        draws = Resamples(group["source_id"], tables.seed)
        change = draws.ratio(floats(group["logprob_change"]))
        yield dict(zip(_KEYS, key, strict=True)) | draws.summary(change)


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("The effect of attention knockout", table)
    cases = {
        ("operands", "all"): "to its operands' steps",
        ("operands", "top"): "to its operands' steps in the top heads only",
        ("operands", "random"): "to its operands' steps in random heads",
        ("other_step", "all"): "to an earlier step that it does not use",
        ("instruction", "all"): "to its instruction",
        ("none", "all"): "to an empty span (the control)",
    }
    parts = [
        f"{what} by {quoted(row, 'knockouts', DECIMAL)}"
        for (span, head_set), what in cases.items()
        if (row := first_estimated(table, span=span, band="all", head_set=head_set))
    ]
    if parts:
        yield f"A step's log-probability changes, in nats, without attention {'; '.join(parts)}."


def _shape(rows: pd.DataFrame) -> pd.DataFrame:
    order = {"all": 0, "early": 1, "middle": 2, "late": 3}
    rows = rows.sort_values("band", key=lambda bands: bands.map(order), kind="stable")
    heads = (", " + rows["head_set"] + " heads").where(rows["head_set"] != "all", "")
    return labelled(rows, blocked=words(rows["span"]) + heads, layers=rows["band"] + " layers")


RESULTS = (
    Result(
        "knockout_effects",
        pa.schema([*((key, TEXT) for key in _KEYS), *ESTIMATE]),
        knockout_effects,
        _sentences,
    ),
)


CHARTS = (
    result_chart(
        "knockout",
        "knockout_effects",
        "Attention knockout by span, layer band and heads",
        "How a step's log-probability changes when its tokens cannot attend to a span. Blocking "
        "none is the control, and should give zero.",
        _shape,
        lambda frame: dots(
            frame, "blocked", "Hidden span", Axis("Change in nats", reference=0), "layers"
        ),
        behind=lambda tables: _knockouts(tables)[["problem_id", "step", *_KEYS]],
    ),
)
