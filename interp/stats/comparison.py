"""Several runs side by side: each one's measures, and paired differences on shared problems."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from interp.stats import measures
from interp.stats.attention import attention_drops, operand_attention
from interp.stats.formation import formation_table
from interp.stats.intervals import INTERVAL, floats, group_intervals, kind_of, mean_interval
from interp.stats.responses import responses
from interp.stats.tables import Tables

_NUMBERS = dict.fromkeys(INTERVAL, "float") | {"n": "Int64"}


def run_measures(runs: Mapping[str, Tables]) -> pd.DataFrame:
    """Each run's measures on its greedy responses: overall (null `num_steps`) and by length."""
    rows = []
    for run, tables in runs.items():
        step = (tables.info.get("model") or {}).get("training_step")
        for measure, observed in _observations(tables):
            for by in ([], ["num_steps"]):
                found = mean_interval(observed, "value", by, cluster="source_id")
                found = found.assign(run=run, training_step=step, measure=measure)
                rows += found.to_dict("records")
    keys = {"run": "string", "training_step": "Int64", "measure": "string", "num_steps": "Int64"}
    return _table(rows, keys | _NUMBERS)


def paired_differences(runs: Mapping[str, Tables]) -> pd.DataFrame:
    """Each run minus the first, over the `n` questions for which both have the measure."""
    rows = []
    observed = {run: dict(_observations(tables)) for run, tables in runs.items()}
    for run in list(runs)[1:]:
        reference = next(iter(runs))
        for measure, theirs in observed[reference].items():
            if (ours := observed[run].get(measure)) is None:
                continue
            differences = floats((_by_question(ours) - _by_question(theirs)).dropna())
            kind = kind_of(ours["value"])
            each = np.arange(len(differences))
            found = group_intervals(
                differences, 0 * each, each, "rate_difference" if kind == "rate" else kind
            )
            names = {"run": run, "reference": reference, "measure": measure}
            rows += pd.DataFrame(found).assign(**names).to_dict("records")
    return _table(rows, dict.fromkeys(["run", "reference", "measure"], "string") | _NUMBERS)


def _observations(tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each measure that the run has, as rows of `value` with their problem's columns."""
    sources = {
        "accuracy": measures.answers(tables),
        "under": measures.execution(tables),
        "necessity": measures.steps(tables),
        "edit_follows_executor": measures.step_prefills(tables),
        "formation_depth": _formation_depth(tables),
        "attention_drop": attention_drops(tables).reset_index(names="problem_id"),
        "operand_attention": operand_attention(tables),
    }
    problems = responses(tables, "question", "num_steps")
    for measure, rows in sources.items():
        if not rows.empty:
            rows = rows[["problem_id"]].assign(value=rows[measure]).dropna()
            yield measure, rows.join(problems[problems["greedy"]], on="problem_id", how="inner")


def _formation_depth(tables: Tables) -> pd.DataFrame:
    """The share of the blocks that a written value passes before it stays the top choice."""
    layers = (tables.info.get("model") or {}).get("layers")
    rows = tables.read("formation") if "formation" in tables else formation_table(tables)
    if rows.empty or not layers:
        return pd.DataFrame()
    rows = rows[(rows["lens"] == "logit") & (rows["target"] == "written") & rows["step"].notna()]
    return rows.assign(formation_depth=(floats(rows["layer_top1"]) + 1) / layers)


def _by_question(rows: pd.DataFrame) -> pd.Series:
    return rows["value"].astype(float).groupby(rows["question"]).mean()


def _table(rows: list[dict[str, Any]], types: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(types)).astype(types)
