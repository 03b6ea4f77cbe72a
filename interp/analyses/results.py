"""From a run's measured tables to its derived tables and its summary. No model is needed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from interp.analyses.analysis import Analysis
from interp.stats import summary as core
from interp.stats.mechanism import results as mechanism
from interp.stats.tables import Tables


def analyze(
    tables: Tables, extra: Sequence[Analysis] = ()
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The derived tables, and the contents of `summary.json`. `extra` are users' analyses."""
    derived = core.derive(tables)
    derived |= mechanism.derive(tables.including(derived), tables.info["study"].get("analyses", ()))
    for analysis in extra:
        if analysis.summarize:
            derived |= analysis.summarize(tables.including(derived))
    tables = tables.including(derived)
    summary = core.summarize(tables)
    summary["findings"] += mechanism.sentences(tables)
    for analysis in extra:
        for text in analysis.sentences(tables) if analysis.sentences else ():
            summary["findings"].append({"section": analysis.name, "text": text})
    return derived, summary
