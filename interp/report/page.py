"""One run as one HTML file that works offline."""

from collections.abc import Mapping
from typing import Any

from interp.analyses import registry
from interp.analyses.framework.associations import SECTION
from interp.charts.arcs import EDGES
from interp.charts.sampling import sample_filter
from interp.report.explorer import MAX_STEPS as EXPLORER_STEPS
from interp.report.explorer import explorer_sample
from interp.report.figures import available
from interp.report.layout import render, settings
from interp.report.terminal import run_title
from interp.stats.tables import Tables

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
        pooled_seeds=tables.info.get("pooled_seeds"),
        notices=[
            *tables.info.get("notices", ()),
            *[_ESTIMATED_AGAIN] * ("estimated_again" in summary),
        ],
        across_problems=[registry.NAMES[0], SECTION],
        summary=summary,
        model=tables.model,
        seed=tables.seed,
        sample=sample,
        explorer_steps=EXPLORER_STEPS,
        signal_sample=sample_filter(tables).get("problem_id"),
        rates=tables.read("rates").to_dict("records") if "rates" in tables else [],
        settings=settings(tables.info),
    )
