"""The other columns of a user's file, as a table of the run.

It is written anew by every command, so a column that is added or corrected needs no measuring.
"""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from interp.analyses.framework import catalog
from interp.analyses.framework.curves import RESULT_COLUMNS
from interp.analyses.framework.responses import PROBLEMS, STEPS

_TAKEN = {*PROBLEMS.names, *STEPS.names, *RESULT_COLUMNS, "position", "layer", "run"}


def file_columns(rows: Mapping[str, Mapping[str, Any]]) -> pa.Table | None:
    """From each problem's cells by its id. A name that is one of ours starts with `file_`."""
    names = dict.fromkeys(name for cells in rows.values() for name in cells)
    columns = {"problem_id": pa.array(list(rows), pa.string())}
    taken = _TAKEN | {s.name for analysis in catalog.analyses() for s in analysis.signals}
    for name in names:
        cells, stored = [cells.get(name) for cells in rows.values()], name
        while stored in taken or stored in columns or (stored != name and stored in names):
            stored = f"file_{stored}"
        try:
            columns[stored] = pa.array(cells)
        except (pa.ArrowException, OverflowError):
            columns[stored] = pa.array([cell if cell is None else str(cell) for cell in cells])
    return pa.table(columns) if names else None
