"""From stored tables to derived tables, a summary and a report. No model is needed."""

from typing import Any

import pandas as pd
import pyarrow as pa

from interp.report.page import render_report
from interp.runs.atomic import write_atomically
from interp.runs.folder import RunFolder, write_json, write_parquet
from interp.stats import summary as core
from interp.stats.mechanism import results as mechanism
from interp.stats.tables import Tables


def analyze(tables: Tables) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The derived tables, and the contents of `summary.json`."""
    derived = core.derive(tables)
    derived |= mechanism.derive(tables.including(derived), tables.info["study"].get("analyses", ()))
    tables = tables.including(derived)
    summary = core.summarize(tables)
    summary["findings"] += mechanism.sentences(tables)
    return derived, summary


def write_results(folder: RunFolder) -> None:
    derived, summary = analyze(folder.tables)
    for name, frame in derived.items():
        write_parquet(
            folder.path / f"{name}.parquet", pa.Table.from_pandas(frame, preserve_index=False)
        )
    write_json(folder.path / "summary.json", summary | {"usage": folder.usage})
    write_atomically(folder.path / "report.html", render_report(folder.tables, summary))
