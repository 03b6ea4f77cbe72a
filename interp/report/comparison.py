"""Several runs as one HTML file that works offline."""

from collections.abc import Mapping
from typing import Any

from interp.analyses.framework.comparison import conclude_comparison
from interp.charts.chart import Runs
from interp.report.figures import available
from interp.report.layout import render, settings
from interp.stats.tables import Row


def comparison_conclusion(runs: Runs, summaries: Mapping[str, Mapping[str, Any]]) -> list[Row]:
    """What spoils any of the runs, and then how each differs from the first."""
    cautions = [
        row | {"text": f"{name}: {row['text']}"}
        for name in runs
        for row in summaries[name]["conclusion"]
        if row["topic"] == "caution"
    ]
    return cautions + conclude_comparison(runs)


def render_comparison(runs: Runs, summaries: Mapping[str, Mapping[str, Any]]) -> str:
    """Runs side by side, in the given order. Differences are taken from the first."""
    return render(
        "comparison.html",
        runs.values(),
        available(runs),
        {},
        conclusion=comparison_conclusion(runs, summaries),
        summaries={name: summaries[name] for name in runs},
        models={name: tables.model for name, tables in runs.items()},
        settings=[settings(tables.info) for tables in runs.values()],
    )
