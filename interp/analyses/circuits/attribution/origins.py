"""Where copied and computed values are made: in heads or MLPs, and at what depth."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from interp.charts.sampling import read_sampled
from interp.stats.intervals import NATS, mean_interval
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, Result, estimated
from interp.stats.tables import INT, TEXT, Row, Tables
from interp.stats.wording import why_missing

PARTS = {"attention": "heads", "mlp": "MLPs", "other": "all else"}
ROLES = {
    "operand": "restated operands",
    "copied": "values that a step copies",
    "computed": "computed values",
    "number": "sentences' last numbers",
    "answer": "answers",
}


def value_origins(tables: Tables) -> Iterator[Row]:
    """The mean part of a value's margin, by role and layer. A null layer is the sum of all."""
    require(tables, "logit_attribution")
    columns = ["start", "role", "layer", *PARTS]
    rows = read_sampled(tables, "logit_attribution", columns, target=["margin"])
    rows = with_response(rows, tables)
    totals = rows.groupby(["source_id", "problem_id", "start", "role"])[list(PARTS)].sum()
    # Before the first block and after the last there are no heads and no MLP.
    blocks = rows[rows["layer"].between(0, rows["layer"].max() - 1)]
    for part in PARTS:
        by_layer = rows if part == "other" else blocks
        for frame, keys in ((totals.reset_index(), ["role"]), (by_layer, ["role", "layer"])):
            means = mean_interval(frame, part, keys, "source_id", NATS)
            yield from means.assign(part=part).to_dict("records")


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("Where values are made", table)
    clauses = []
    for role, words in ROLES.items():
        if (rows := estimated(table, role=role)).empty:
            continue
        totals = rows[rows["layer"].isna()].set_index("part")["estimate"]
        layers = rows[rows["layer"].notna() & (rows["part"] != "other")]
        most = layers.sort_values("estimate").iloc[-1]
        clauses.append(
            f"{totals['attention']:+z.1f} and {totals['mlp']:+z.1f} for {words} "
            f"(n = {most['n']:,}; "
            f"most from the {'MLP' if most['part'] == 'mlp' else 'heads'} of layer {most['layer']})"
        )
    if clauses:
        yield (
            "To a written value's lead over the next best tokens, in logits, heads and MLPs "
            f"directly add {'; '.join(clauses)}."
        )


_SCHEMA = pa.schema([("role", TEXT), ("part", TEXT), ("layer", INT), *ESTIMATE])
ORIGINS = Result("value_origins", _SCHEMA, value_origins, _sentences)
