"""One run as one HTML file that works offline."""

from collections.abc import Mapping
from typing import Any

from interp.analyses.associations import not_estimable
from interp.charts.sampling import sample_filter
from interp.report.explorer import MAX_STEPS as EXPLORER_STEPS
from interp.report.explorer import explorer_sample
from interp.report.figures import FIGURES
from interp.report.layout import render, settings
from interp.stats.tables import Tables

BREAKDOWNS = {
    "all": "All problems",
    "num_steps": "By length",
    "look_back": "By look-back",
    "operation": "By operation",
    "range": "By input range",
    "number_type": "By number type",
    "decoding": "Greedy and sampled",
    "live": "By whether the step is live",
    "verdict": "By verdict",
}


def render_report(tables: Tables, summary: Mapping[str, Any]) -> str:
    """Findings, figures, the trace explorer and the settings. One problem opens on itself."""
    sample = explorer_sample(tables)
    flags = {label: name for chart in FIGURES.values() for label, name in chart.flags.items()}
    return render(
        "report.html",
        tables,
        {"problems": sample.problems, "flags": flags},
        summary=summary,
        model=tables.model,
        seed=tables.seed,
        sample=sample,
        explorer_steps=EXPLORER_STEPS,
        signal_sample=sample_filter(tables).get("problem_id"),
        breakdowns=_breakdowns(tables),
        not_estimable=not_estimable(tables),
        settings=settings(tables.info),
    )


def _breakdowns(tables: Tables) -> list[dict[str, Any]]:
    """For each grouping that tells problems apart, a table of the measures by its levels."""
    if "rates" not in tables:
        return []
    breakdowns = []
    everything = tables.read("rates", by=BREAKDOWNS)
    for by, title in BREAKDOWNS.items():
        columns: dict[tuple[str, str], dict[str, Any]] = {}
        rates = everything[everything["by"] == by]
        for row in rates.to_dict("records"):
            columns.setdefault((row["level"], row["subset"]), {})[row["measure"]] = row
        if rates["level"].nunique() > (by != "all"):
            measures = rates["measure"].unique().tolist()
            breakdowns.append({"title": title, "measures": measures, "columns": columns})
    return breakdowns
