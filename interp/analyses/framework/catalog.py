"""What all the built-in analyses declare, gathered for the tables and pages that join them."""

from collections.abc import Iterable

from interp.analyses import registry
from interp.analyses.framework.analysis import Analysis
from interp.stats.rates import Measure
from interp.stats.tables import Tables

#: The tables to which every analysis can add rows or columns.
JOINED = ("rates", "associations", "findings", "verdicts")


def analyses() -> list[Analysis]:
    return [registry.load(name) for name in registry.NAMES]


def asked_for(tables: Tables) -> list[Analysis]:
    """The built-in analyses that a run's study names, and the first, which every run has."""
    names = {registry.NAMES[0], *tables.info.get("study", {}).get("analyses", ())}
    return [analysis for analysis in analyses() if analysis.name in names]


def measures(extra: Iterable[Analysis] = ()) -> dict[str, Measure]:
    """Every measure of `rates`, by name."""
    observed = (rates for analysis in (*analyses(), *extra) for rates in analysis.rates)
    return {name: measure for rates in observed for name, measure in rates.measures.items()}
