"""The heads that fetch, ranked by what their attention to earlier steps is worth."""

import random
from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.head_hooks import Head, matched_random_heads
from interp.stats.intervals import NotEstimable
from interp.stats.responses import require, responses
from interp.stats.result import Result
from interp.stats.tables import FLOAT, INT, Row, Tables
from interp.stats.wording import counted, number

TOP_HEADS = 8


def fetch_heads(tables: Tables) -> Iterator[Row]:
    """Every head, by its mean effect on the dev problems. No truth goes into the ranking."""
    require(tables, "head_effects")
    known = responses(tables)
    dev, test = (
        _mean_effects(tables, known.index[known["split"] == split]) for split in ("dev", "test")
    )
    if dev.empty:
        raise NotEstimable("no dev problem has a step that could read another")
    heads = dev.sort_values("mean", ascending=False, kind="stable")
    shares = [own["mean"] / own["mean"].clip(lower=0).sum() for own in (heads, test)]
    for rank, ((layer, head), row) in enumerate(heads.iterrows(), 1):
        yield {"layer": layer, "head": head, "rank": rank, "effect": row["mean"]} | {
            "share": shares[0][layer, head],
            "test_share": shares[1].get((layer, head)),
            "problems": int(row["size"]),
        }


def _mean_effects(tables: Tables, ids: pd.Index) -> pd.DataFrame:
    rows = tables.read("head_effects", ["layer", "head", "effect"], problem_id=ids)
    return rows.astype({"effect": float}).groupby(["layer", "head"])["effect"].agg(["mean", "size"])


def ranked_heads(tables: Tables) -> list[Head]:
    """Every head, best first, or none if there is no ranking."""
    try:
        return [(int(row["layer"]), int(row["head"])) for row in fetch_heads(tables)]
    except NotEstimable:
        return []


def top_count(heads: int) -> int:
    """How many of a model's heads count as its top ones. Most are left, to compare them with."""
    return max(1, min(TOP_HEADS, heads // 8))


def other_heads(chosen: Sequence[Head], every: Sequence[Head], rng: random.Random) -> list[Head]:
    """As many random other heads: of the same layers, and of any where those have too few."""
    drawn = matched_random_heads(chosen, 1 + max(head for _, head in every), rng)
    left = sorted({*every} - {*chosen, *drawn})
    return drawn + rng.sample(left, min(len(left), len(chosen) - len(drawn)))


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    if table["rank"].isna().all():
        yield f"The heads that fetch could not be ranked: {table['reason'].iloc[0]}."
        return
    top = table.head(top_count(len(table)))
    names = ", ".join(f"{row.layer}.{row.head} ({row.share:z.0%})" for row in top.itertuples())
    yield (
        f"Of {len(table)} heads, these fetch most from earlier steps (layer.head, with its share "
        f"of the effect in {counted(top['problems'].max(), 'dev responses')}): {names}. Their "
        f"share on the test problems is {number(top['test_share'].sum(min_count=1), '.0%')}."
    )


_SCHEMA = pa.schema(
    [
        *((name, INT) for name in ("layer", "head", "rank")),
        *((name, FLOAT) for name in ("effect", "share", "test_share")),
        ("problems", INT),
    ]
)
FETCH_HEADS = Result("fetch_heads", _SCHEMA, fetch_heads, _sentences)
