"""One run as one HTML file that works offline."""

from collections.abc import Mapping
from typing import Any

from interp.report.explorer import MAX_STEPS as EXPLORER_STEPS
from interp.report.explorer import explorer_sample
from interp.report.figures.associations import not_estimable
from interp.report.figures.execution import ANSWERS
from interp.report.layout import render, settings
from interp.report.sampling import signal_sample
from interp.stats.tables import Tables


def render_report(tables: Tables, summary: Mapping[str, Any]) -> str:
    """Findings, figures, the trace explorer and the settings. One problem opens on itself."""
    sample = explorer_sample(tables)
    return render(
        "report.html",
        tables,
        {"problems": sample.problems, "flags": ANSWERS},
        summary=summary,
        model=tables.info.get("model") or {},
        seed=tables.seed,
        sample=sample,
        explorer_steps=EXPLORER_STEPS,
        signal_sample=signal_sample(tables),
        breakdowns=_breakdowns(tables),
        not_estimable=not_estimable(tables),
        settings=settings(tables.info),
    )


def _breakdowns(tables: Tables) -> list[dict[str, Any]]:
    """For each way to group the problems, a table of its levels against the measures."""
    if "rates" not in tables:
        return []
    breakdowns = []
    for by, rates in tables.read("rates").groupby("by", sort=False, dropna=False):
        groups = rates.fillna({"level": "all"}).groupby(["level", "subset"], sort=False)
        rows = {key: cells.set_index("measure").to_dict("index") for key, cells in groups}
        breakdowns.append(
            {
                "by": by if isinstance(by, str) else "all",
                "measures": rates["measure"].unique().tolist(),
                "subsets": rates["subset"].nunique() > 1,
                "rows": rows,
            }
        )
    return breakdowns
