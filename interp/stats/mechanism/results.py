"""The mechanism analyses by name. To add one, write its `RESULTS` and list them here."""

from collections.abc import Collection

import pandas as pd

from interp.stats.mechanism import graph, knockout, patching, prediction, probes, repair, warning
from interp.stats.mechanism.wording import WRITERS
from interp.stats.tables import Tables

ANALYSES = {
    "probes": probes.RESULTS,
    "knockout": knockout.RESULTS,
    "patching": patching.RESULTS,
    "graph": graph.RESULTS,
    "prediction": prediction.RESULTS,
    "warning": warning.RESULTS,
    "repair": repair.RESULTS,
}
_FINDING = ["measure", "estimate", "low", "high", "baseline", "n", "reason"]


def derive(tables: Tables, analyses: Collection[str]) -> dict[str, pd.DataFrame]:
    """The result tables of the named analyses, and `findings` if any of them has a headline."""
    results = [result for name in ANALYSES if name in analyses for result in ANALYSES[name]]
    derived = {result.name: result.table(tables) for result in results}
    findings = [
        # A table that is not estimable as a whole has no headline, only its one row's reason.
        derived[result.name].sort_values("headline").tail(1).assign(measure=result.finding)
        for result in results
        if result.finding
    ]
    if findings:
        derived["findings"] = pd.concat([row[_FINDING] for row in findings], ignore_index=True)
    return derived


def sentences(tables: Tables) -> list[dict[str, str]]:
    """The derived tables among `tables`, in plain words."""
    return [
        {"section": "mechanism", "text": text}
        for name, write in WRITERS.items()
        if name in tables
        for text in write(tables.read(name))
    ]
