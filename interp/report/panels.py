"""Every analysis's panels, as the explorer's script takes them."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from interp.analyses import registry
from interp.analyses.framework import catalog
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.custom import blamed_on
from interp.analyses.framework.selection import works_of
from interp.charts.records import clipped, plain
from interp.stats.tables import Row, Tables

MAX_ROWS = 200  # of one table or set of bars
MAX_CELL = 2_000  # characters
_EXCERPT = ["problem_id", "step", "text", "mark", "order"]


def panel_list(tables: Tables, analyses: Sequence[Analysis]) -> list[Row]:
    """Their panels, one for each title, with what the page needs to say why one is empty."""
    unasked = {*registry.NAMES} - {analysis.name for analysis in catalog.asked_for(tables)}
    limits = tables.info.get("study", {}).get("limits", {})
    listed: dict[str, Row] = {}
    for analysis in analyses:
        for panel in analysis.panels:
            entry: Row = {"heading": panel.title, "view": panel.view, "note": panel.note}
            entry = listed.setdefault(
                panel.title, entry | {"analysis": analysis.name, "asked": False}
            )
            entry["asked"] |= analysis.name not in unasked or panel.table in tables
            for work in works_of(analysis):
                if panel.table in work.tables and work.limit_name in limits:
                    entry["limit"] = work.limit_name
    return list(listed.values())


def panel_rows(
    tables: Tables, analyses: Sequence[Analysis], ids: Sequence[str], last_step: int
) -> Iterator[tuple[str, str, str, Row]]:
    """A problem, a panel's title, a step's number or "answer", and the columns to show for them."""
    for analysis, panel in ((a, panel) for a in analyses for panel in a.panels):
        with blamed_on(analysis, f"panel {panel.title!r}"):
            rows = panel.rows(tables, ids)
            if panel.view == "text" and len(rows):
                rows = pd.DataFrame(_excerpts(tables, rows), columns=_EXCERPT)
                rows = rows.astype({"step": "Int64"})
        rows = rows[(rows["step"] <= last_step).fillna(True)]
        names = rows.columns.drop(["problem_id", "step"]).tolist()
        columns = [list(map(cell, plain(rows[name]))) for name in names]
        groups = rows.groupby([rows["problem_id"], rows["step"].fillna(-1)], sort=False).indices
        for (problem_id, step), places in groups.items():
            kept = places[:MAX_ROWS] if panel.view in ("table", "bars") else places
            cells = [[column[place] for place in kept] for column in columns]
            shown = {"names": names, "columns": list(map(_packed, cells)), "rows": len(places)}
            shown["table"] = panel.table
            yield problem_id, panel.title, "answer" if step < 0 else str(step), shown


def mark(text: str, spans: Sequence[tuple[int | None, int | None, Row]]) -> list[Row]:
    """Cut `text` into pieces, each with the marks of the spans that cover it.

    Offsets count code points and JavaScript counts UTF-16 units, so the page never sees one.
    """
    known = [(a, min(b, len(text)), marks) for a, b, marks in spans if a is not None and b]
    known = [(a, b, marks) for a, b, marks in known if a < b]
    cuts = sorted({0, len(text), *(edge for a, b, _ in known for edge in (a, b))})
    pieces = [{"text": text[start:end]} for start, end in pairwise(cuts)]
    for start, end, marks in known:
        for piece in pieces[bisect_left(cuts, start) : bisect_left(cuts, end)]:
            piece |= marks
    return pieces


def _excerpts(tables: Tables, rows: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """The marked lines and those next to them, in pieces. A later row's mark covers an earlier."""
    ids = rows["problem_id"].unique()
    texts = tables.read("problems", ["problem_id", "prompt", "response"], problem_id=ids)
    texts = texts.set_index("problem_id").fillna("")
    rows = rows.dropna(subset=["start", "end", "mark"])
    for (problem_id, step), marks in rows.groupby(["problem_id", "step"], dropna=False):
        origin = len(prompt := texts.at[problem_id, "prompt"])
        text, labels = prompt + texts.at[problem_id, "response"], list(marks["mark"].unique())
        spans = [
            (max(0, origin + int(start)), origin + int(end), {"order": labels.index(label)})
            for start, end, label in marks[["start", "end", "mark"]].head(MAX_ROWS).to_numpy()
        ]
        pieces = mark(text, spans)
        for place, piece in enumerate(pieces):
            if (order := piece.get("order")) is not None:
                yield problem_id, step, piece["text"], labels[order], order
                continue
            lines = re.split(r"(?<=\n)", piece["text"])
            first, last = 3 * (place > 0), 3 * (place < len(pieces) - 1)
            if len(lines) > first + last + 1:
                lines[first : len(lines) - last] = ["⋯\n"]
            yield problem_id, step, "".join(lines), None, None
        # A mark that covers nothing, as at the end of the text, is still in the legend.
        yield from ((problem_id, step, "", label, order) for order, label in enumerate(labels))


def cell(value: Any) -> Any:
    """A value that JSON can hold: a list as its items' text, and any other object as its own."""
    if value is None or isinstance(value, int | float):
        return value if value is not None and math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [clipped(str(item), MAX_CELL) for item in value[:MAX_ROWS]]
    return clipped(str(value), MAX_CELL)


def _packed(cells: list[Any]) -> list[Any] | Row:
    """A column that repeats a few texts, as the names of lines do, holds each of them once."""
    if len(cells) < 8 or not all(isinstance(text, str) for text in cells):
        return cells
    texts = {text: place for place, text in enumerate(dict.fromkeys(cells))}
    return {"texts": list(texts), "places": [texts[text] for text in cells]}
