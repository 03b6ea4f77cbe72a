"""From stored tables to derived tables, a summary and a report. No model is needed."""

import pyarrow as pa

from interp.analyses.results import analyze
from interp.report.page import render_report
from interp.runs.atomic import write_atomically
from interp.runs.folder import RunFolder, write_json, write_parquet


def write_results(folder: RunFolder) -> None:
    derived, summary = analyze(folder.tables)
    for name, frame in derived.items():
        write_parquet(
            folder.path / f"{name}.parquet", pa.Table.from_pandas(frame, preserve_index=False)
        )
    write_json(folder.path / "summary.json", summary | {"usage": folder.usage})
    write_atomically(folder.path / "report.html", render_report(folder.tables, summary))
