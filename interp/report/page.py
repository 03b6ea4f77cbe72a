"""One run as one HTML file that works offline."""

from collections.abc import Mapping
from typing import Any

from interp.analyses import registry
from interp.analyses.framework.associations import SECTION
from interp.charts.arcs import EDGES
from interp.charts.sampling import sample_filter
from interp.report.explorer import MAX_STEPS, explorer_sample
from interp.report.figures import available
from interp.report.layout import render, settings
from interp.stats.tables import Tables


def render_report(tables: Tables, summary: Mapping[str, Any]) -> str:
    """The conclusion, findings, figures, explorer and settings. One problem opens on itself."""
    sample = explorer_sample(tables)
    edges = {kind: {"side": side, "words": words} for kind, (side, words, _) in EDGES.items()}
    return render(
        "report.html",
        [tables],
        available(tables),
        vars(sample) | {"edges": edges},
        info=tables.info,
        seed=tables.seed,
        summary=summary,
        sample=sample,
        explorer_steps=MAX_STEPS,
        across_problems=[registry.NAMES[0], SECTION],
        signal_sample=sample_filter(tables).get("problem_id"),
        rates=tables.read("rates").to_dict("records") if "rates" in tables else [],
        settings=settings(tables.info),
    )
