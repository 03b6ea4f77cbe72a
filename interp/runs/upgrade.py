"""The one conversion by which a run of an earlier format is read like one of today's.

Nothing on disk changes, and no stored value does. A column that cannot be worked out from the
stored ones reads as missing in every row, and that is all that format 2 needs.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from interp.families.registry import load_family
from interp.stats.tables import Tables


def is_first_format(info: Mapping[str, Any]) -> bool:
    return info["format_version"] == 1


def upgraded_tables(tables: Tables) -> Tables:
    """Format 1 knew only arithmetic, so it named no `family`, `inputs` or `operand_values`."""
    if not is_first_format(tables.info) or "problems" not in tables:
        return tables
    problems = tables.read("problems")
    procedures = problems[problems["algorithm"].notna()]
    problems["family"] = pd.Series("arithmetic", procedures.index)
    problems["inputs"] = pd.Series(procedures[["x", "y"]].to_numpy().tolist(), procedures.index)
    if procedures.empty or "steps" not in tables:
        return tables.including({"problems": problems})

    steps, operand_values = tables.read("steps"), {}
    arithmetic, by_id = load_family("arithmetic", {}), procedures.set_index("problem_id")
    for problem_id, rows in steps[steps["problem_id"].isin(by_id.index)].groupby("problem_id"):
        problem = arithmetic.parse(by_id.at[problem_id, "question"])
        values: dict[str, str | None] = {name: str(value) for name, value in problem.inputs.items()}
        for index, number, written in rows[["step", "written"]].itertuples():
            step = problem.steps[number - 1]
            operand_values[index] = [values.get(name) for name in step.reads]
            values[step.name] = None if pd.isna(written) else written
    steps["operand_values"] = pd.Series(operand_values)
    return tables.including({"problems": problems, "steps": steps})
