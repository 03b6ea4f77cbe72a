"""One run as one HTML file that works offline."""

from collections.abc import Mapping
from typing import Any

from interp.analyses import registry
from interp.analyses.framework.associations import SECTION, not_estimable
from interp.charts.arcs import EDGES
from interp.charts.chart import FEATURED
from interp.charts.sampling import sample_filter
from interp.report.explorer import MAX_STEPS as EXPLORER_STEPS
from interp.report.explorer import explorer_sample
from interp.report.figures import available
from interp.report.layout import render, settings
from interp.report.terminal import run_title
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
_LEVELS = {"num_steps": "length {}", "look_back": "look-back {}"}
_MOST_KINDS = 5
_ESTIMATED_AGAIN = (
    "An earlier version stored this run. These estimates were made again from its measurements, "
    "and can differ from those in its folder."
)


def render_report(tables: Tables, summary: Mapping[str, Any]) -> str:
    """The conclusion, findings, figures, explorer and settings. One problem opens on itself."""
    sample = explorer_sample(tables)
    return render(
        "report.html",
        [tables],
        list(available(tables)),
        {
            "problems": sample.problems,
            "featured": sample.featured,
            "edges": {
                kind: {"side": side, "words": words} for kind, (side, words, _) in EDGES.items()
            },
            "panels": sample.panels,
        },
        name=run_title(summary),
        families=_kinds(tables),
        pooled_seeds=tables.info.get("pooled_seeds"),
        notices=[
            *tables.info.get("notices", ()),
            *[_ESTIMATED_AGAIN] * ("estimated_again" in summary),
        ],
        featured_section=FEATURED,
        # Figures that compare problems say nothing of a single one.
        across_problems=[registry.NAMES[0], SECTION],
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


def _kinds(tables: Tables) -> list[str]:
    """The problems' families, or their tasks where they have none."""
    rows = tables.read("problems", ["family", "task"])
    return rows["family"].fillna(rows["task"]).dropna().unique().tolist()[:_MOST_KINDS]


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
            level = _LEVELS.get(by, "{}").format(row["level"])
            level = {"True": "live steps", "False": "dead steps"}[level] if by == "live" else level
            columns.setdefault((level, row["subset"]), {})[row["measure"]] = row
        if rates["level"].nunique() > (by != "all"):
            measures = rates["measure"].unique().tolist()
            breakdowns.append({"title": title, "measures": measures, "columns": columns})
    return breakdowns
