"""From a run's measured tables to its derived tables, and from those to `summary.json`."""

import math
from typing import Any

import pandas as pd

from interp.stats.associations import association_table
from interp.stats.estimates import Rates
from interp.stats.findings import findings
from interp.stats.formation import formation_table
from interp.stats.rates import rate_table
from interp.stats.responses import exclusions, problem_of
from interp.stats.tables import Tables
from interp.stats.verdicts import verdict_table


def derive(tables: Tables) -> dict[str, pd.DataFrame]:
    """`formation`, `verdicts`, `rates` and `associations`, apart from any that has no row."""
    derived = {"formation": formation_table(tables), "verdicts": verdict_table(tables)}
    tables = tables.including(derived)
    derived |= {"rates": rate_table(tables), "associations": association_table(tables)}
    return {name: table for name, table in derived.items() if not table.empty}


def summarize(tables: Tables) -> dict[str, Any]:
    """The contents of `summary.json`, from tables that include the derived ones."""
    rates = Rates(tables)
    headline = rates.measures()
    sampled = rates.measures("decoding", "sampled")
    headline |= {f"{name}_sampled": estimate for name, estimate in sampled.items()}
    rows = tables.read("problems", ["problem_id", "source_id"])
    return {
        "model": (tables.info.get("model") or {}).get("name"),
        "problems": problem_of(rows).nunique(),
        "responses": len(rows),
        "excluded": exclusions(tables),
        "verdict": rates.verdict(),
        "headline": {
            name: {key: None if math.isnan(number) else number for key, number in vars(e).items()}
            for name, e in headline.items()
        },
        "findings": findings(tables, rates),
    }
