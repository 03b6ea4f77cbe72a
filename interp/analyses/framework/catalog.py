"""What all the built-in analyses declare, gathered for the tables and pages that join them."""

from typing import Any

from interp.analyses import registry
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.builtin import Builtin
from interp.stats.rates import Measure
from interp.stats.tables import Tables


def analyses() -> list[Analysis]:
    return [registry.load(name) for name in registry.NAMES]


def builtins() -> list[Builtin]:
    return [analysis for analysis in analyses() if isinstance(analysis, Builtin)]


def declared(field: str) -> list[Any]:
    """The items of one of `Builtin`'s tuples, from every analysis in turn."""
    return [item for analysis in builtins() for item in getattr(analysis, field)]


def merged(field: str) -> dict[str, Any]:
    """One of `Builtin`'s mappings, from every analysis."""
    return {key: item for analysis in builtins() for key, item in getattr(analysis, field).items()}


def asked_for(tables: Tables) -> list[Analysis]:
    """The built-in analyses that a run's study names."""
    names = tables.info.get("study", {}).get("analyses", ())
    return [analysis for analysis in analyses() if analysis.name in names]


def measures() -> dict[str, Measure]:
    """Every measure of `rates`, by name."""
    return {name: m for observed in declared("rates") for name, m in observed.measures.items()}


def section_of(analysis: Analysis) -> str:
    return getattr(analysis, "section", None) or analysis.name


def derived_names() -> set[str]:
    """The tables that built-in analyses derive, and those that join them."""
    own = {*merged("derived"), *(result.name for result in declared("results"))}
    return own | {"rates", "associations", "findings", "verdicts"}
