"""Two summaries of attention: the answer's drop with depth, and the best operand head."""

import numpy as np
import pandas as pd

from interp.stats.layers import band_means, by_layer
from interp.stats.responses import responses, written_steps
from interp.stats.tables import Tables

# A column per head is hundreds of times a step's other numbers, so a large run is sampled.
MAX_HEAD_STEPS = 10_000


def attention_drops(tables: Tables) -> pd.DataFrame:
    """Per problem, the relative fall of answer-to-steps attention from early to late layers."""
    drops = {}
    for name, mass in {
        "attention_drop": "mass",
        "attention_drop_shuffled": "shuffled_mass",
    }.items():
        totals = by_layer(tables, "answer_attention", mass, ["problem_id"], how="sum")
        if totals.shape[1] >= 2:
            means = band_means(totals.astype(float))
            drops[name] = 1 - means["late"] / means["early"].where(means["early"] > 0)
    return pd.DataFrame(drops, columns=["attention_drop", "attention_drop_shuffled"], dtype=float)


def by_head(tables: Tables, span: str, split: str | None = None) -> pd.DataFrame:
    """Each step's mass on `span`, with a column per layer and head, for a sample of problems."""
    if "head_attention" not in tables:
        return pd.DataFrame()
    rows = responses(tables, "steps_executed").sort_index()
    rows = rows if split is None else rows[rows["split"].isin([split])]
    sizes = rows["steps_executed"].astype(float).fillna(1)
    sizes = sizes.iloc[np.random.default_rng(tables.seed).permutation(len(sizes))]
    sample = sizes.index[sizes.cumsum() <= MAX_HEAD_STEPS]
    columns = ["layer", "head"]
    return by_layer(
        tables, "head_attention", span, columns=columns, query=["step"], problem_id=sample
    )


def operand_attention(tables: Tables) -> pd.DataFrame:
    """On `test` steps that read earlier steps, the mass that one head puts on those steps.

    The head is the one whose mass on operands most exceeds that on other steps, on `dev`.
    """
    operands = by_head(tables, "operands", "dev")
    if operands.empty or "steps" not in tables:
        return pd.DataFrame()
    steps = written_steps(tables, "operands").dropna(subset="operands")
    steps = steps.loc[steps["operands"].map(len) > 0, ["problem_id", "step"]]
    others = by_head(tables, "other_steps", "dev").reindex_like(operands)
    lead = (operands - others).reindex(pd.MultiIndex.from_frame(steps)).mean().dropna()
    if lead.empty:
        return pd.DataFrame()
    layer, head = lead.idxmax()
    rows = responses(tables)
    mass = tables.read(
        "head_attention",
        ["problem_id", "step", "operands"],
        query=["step"],
        layer=[layer],
        head=[head],
        problem_id=rows.index[rows["split"].isin(["test"])],
    )
    mass = mass.rename(columns={"operands": "operand_attention"})
    return steps.merge(mass).assign(head=f"{layer}.{head}")
