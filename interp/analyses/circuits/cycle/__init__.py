"""The execution cycle: at which stage a model's runs fail, and through which heads."""

from collections.abc import Iterator

from interp.analyses.circuits.cycle import causes, stop_results, stops, trials
from interp.analyses.circuits.cycle.figures import CHARTS
from interp.analyses.circuits.cycle.ranking import STAGE_RANKING, cycle_heads
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.stats.result import tables_of
from interp.stats.tables import Tables


def claims(tables: Tables) -> Iterator[Claim]:
    if "stage_effects" in tables or "absent_stages" in tables:
        yield from causes.claims(tables)
        yield from trials.stage_claims(tables, list(trials.CHOICES))
    yield from stop_results.claims(tables)


ANALYSIS = Analysis(
    "cycle",
    [STAGE_RANKING, trials.BARRING, trials.POINTING, *stops.WORKS, causes.STAGE_ATTENTION],
    requires=["internals", "truth"],
    summarize=tables_of(
        cycle_heads,
        causes.first_errors,
        *trials.CURVES.values(),
        trials.pointing_effects,
        *stop_results.RESULTS,
    ),
    signals=stop_results.SIGNALS,
    claims=claims,
    figures={chart.name: chart for chart in (*CHARTS, *stop_results.CHARTS)},
    panels=[causes.PANEL],
)
