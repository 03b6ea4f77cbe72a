"""The one ranking of heads: by what their attention to earlier steps is worth on `dev`."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from interp.analyses.circuits.edges import ATTRIBUTION, HEAD_EFFECTS, Head, attribute_steps
from interp.analyses.framework.work import FollowUp, Output, Settings, Work
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.intervals import NotEstimable
from interp.stats.responses import require, with_response
from interp.stats.result import result
from interp.stats.tables import Row, Tables

_TOP_HEADS = 8
#: Heads whose attention to earlier steps is worth less than this, in nats a response, do not fetch.
LEAST_EFFECT = 1.0


def rank_heads(effects: pd.DataFrame) -> pd.DataFrame:
    """Every head, best first, by its mean `effect` in the rows whose `split` is dev."""
    effects = effects.astype({"effect": float})
    dev, test = (
        effects[effects["split"] == split].groupby(["layer", "head"])["effect"]
        for split in ("dev", "test")
    )
    if not dev.ngroups:
        raise NotEstimable("no dev problem has a step that could read another")
    dev_share, test_share = (
        means / means.clip(lower=0).sum() for means in (dev.mean(), test.mean())
    )
    heads = dev.agg(effect="mean", problems="size").assign(share=dev_share, test_share=test_share)
    heads = heads.sort_values("effect", ascending=False, kind="stable").reset_index()
    return heads.assign(rank=heads.index + 1)


@result(layer=int, head=int, rank=int, effect=float, share=float, test_share=float, problems=int)
def fetch_heads(tables: Tables) -> Iterator[Row]:
    """By true solutions where `cycle` has read them, and else by the model's own text."""
    only_dev = "head_effects" not in tables and "dev_head_effects" in tables
    table = "dev_head_effects" if only_dev else "head_effects"
    if (solved := stage_effects(tables, "fetch")).empty:
        require(tables, table)
    effects = with_response(tables.read(table), tables) if table in tables else solved
    if len(solved):
        effects = pd.concat([solved, effects[effects["split"] == "test"]])
    yield from rank_heads(effects).to_dict("records")


def stage_effects(tables: Tables, stage: str) -> pd.DataFrame:
    """Each head's effect on a stage of the cycle, in each problem that was measured."""
    if "stage_effects" in tables:
        return with_response(tables.read("stage_effects", stage=[stage]), tables)
    return pd.DataFrame()


def ranked_heads(tables: Tables) -> list[Head]:
    """Every head, best first, or none if there is no ranking."""
    try:
        return [(int(row["layer"]), int(row["head"])) for row in fetch_heads.compute(tables)]
    except NotEstimable:
        return []


def top_heads(ranked: Sequence[Head]) -> Sequence[Head]:
    """The first eight, or the first eighth. Most are left, to compare them with."""
    return ranked[: max(1, min(_TOP_HEADS, len(ranked) // 8))]


def other_heads(chosen: Sequence[Head], every: Sequence[Head], rng: random.Random) -> list[Head]:
    """As many random other heads: of the same layers, and of any where those have too few."""
    unchosen, drawn = sorted({*every} - {*chosen}), []
    for layer, count in Counter(layer for layer, _ in chosen).items():
        neighbors = [head for head in unchosen if head[0] == layer]
        drawn += rng.sample(neighbors, min(count, len(neighbors)))
    left = sorted({*unchosen} - {*drawn})
    return drawn + rng.sample(left, min(len(left), len(chosen) - len(drawn)))


def head_names(heads: Sequence[Head], separator: str = " ") -> str:
    """Each as layer.head."""
    return separator.join(f"{layer}.{head}" for layer, head in heads)


def _unranked(tables: Tables) -> bool:
    return "head_effects" not in tables and stage_effects(tables, "fetch").empty


def _rank_on_dev(model: Model, traces: Sequence[Trace], settings: Settings, needed: bool) -> Output:
    # Free text has no operands to look for, and all its tokens would take a backward pass.
    procedures = [trace for trace in traces if needed and trace.problem.steps]
    for table, rows in attribute_steps(model, procedures, settings, prompt=False):
        if table == "head_effects":
            yield "dev_head_effects", rows


#: For an analysis that needs the heads but no edges: a few problems, unless the run has them all.
RANKING = Work(
    "ranking",
    _rank_on_dev,
    {"dev_head_effects": HEAD_EFFECTS},
    ATTRIBUTION.cost,
    follow_up=FollowUp("dev", _unranked, limit=8),
    sites=ATTRIBUTION.sites,
)
