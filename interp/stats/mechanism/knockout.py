"""How much a step's text depends on attention to each span, by layer band and set of heads."""

from collections.abc import Iterator

import numpy as np

from interp.stats.intervals import floats
from interp.stats.mechanism.edges import label_edges
from interp.stats.mechanism.holdout import read_problems, require
from interp.stats.mechanism.result import Result, Row
from interp.stats.mechanism.scoring import Resamples
from interp.stats.tables import Tables

_KEYS = ["span", "band", "head_set"]


def knockout_effects(tables: Tables) -> Iterator[Row]:
    require(tables, "knockout")
    rows = tables.read("knockout").dropna(subset="logprob_change")
    edges = label_edges(tables, rows[rows["span"] == "step"])
    edges["span"] = np.where(edges["operand"], "operand_step", "other_step")
    for part in (rows[rows["span"] != "step"].merge(read_problems(tables)), edges):
        # The top heads were chosen on dev, so they and their control are measured on test.
        fair = part[(part["head_set"] == "all") | (part["split"] == "test")]
        for key, group in fair.groupby(_KEYS):
            draws = Resamples(group["source_id"], tables.seed)
            change = draws.ratio(floats(group["logprob_change"]))
            yield dict(zip(_KEYS, key, strict=True)) | draws.summary(change)


RESULTS = (Result("knockout_effects", " ".join(_KEYS), knockout_effects),)
