"""The trace explorer's data: a varied sample of problems, each with all that was measured on it."""

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import pandas as pd

from interp.analyses.framework import catalog
from interp.charts.records import clipped, records
from interp.charts.sampling import varied_order
from interp.stats.tables import Row, Tables

MAX_PROBLEMS = 500
MAX_BYTES = 7_000_000
MAX_TEXT = 50_000  # characters of one response or prompt
MAX_STEPS = 300  # of one problem
MAX_SOURCES = 12  # most attended earlier steps, beside the operands
KINDS = ("correct", "execution", "under_cause", "first_error", "finish_reason", "num_steps")


@dataclass(frozen=True)
class Sample:
    problems: list[Row]
    total: int


def explorer_sample(tables: Tables, featured: str | None = None) -> Sample:
    """As many problems as fit the limits, in the run's order, with rare kinds kept."""
    if "problems" not in tables:
        return Sample([], 0)
    index = tables.read("problems", ["problem_id", "steps_executed", *KINDS])
    order = varied_order(index, KINDS, tables.seed)
    order = order.sort_values("problem_id", key=lambda ids: ids != featured, kind="stable")
    order = order[:MAX_PROBLEMS]
    # Reading is the slow part, so stop at about the number of steps that can be kept.
    layers = tables.model.get("layers") or 0
    step_bytes = 550 + 50 * layers * ("lens" in tables) + 1200 * ("interventions" in tables)
    sizes = order["steps_executed"].fillna(0).clip(upper=MAX_STEPS) * step_bytes
    chosen = order["problem_id"][sizes.cumsum() - sizes < MAX_BYTES].tolist()

    details, used = _details(tables, chosen), 0
    kept: set[str] = set()
    for problem_id in chosen:
        used += len(to_json(details[problem_id]))
        if kept and used > MAX_BYTES:
            break
        kept.add(problem_id)
    return Sample([details[name] for name in index["problem_id"] if name in kept], len(index))


def panel_sources(tables: Tables) -> dict[str, Row]:
    """What the page needs in order to say why a step lacks something, by the thing's key."""
    asked, limits = catalog.asked_for(tables), tables.info.get("study", {}).get("limits", {})
    sources: dict[str, Row] = {}
    for analysis in catalog.analyses():
        for panel in analysis.panels:
            limit = next((w.limit_name for w in analysis.work if panel.table in w.tables), None)
            source = sources.setdefault(panel.key, {"analysis": analysis.name, "tables": []})
            source["tables"].append(panel.table)
            source["asked"] = source.get("asked") or analysis in asked or panel.table in tables
            source["limit"] = limit if limit in limits else None
    return sources


def invented_lines(text: str, steps: Sequence[Row], count: int) -> list[tuple[int, int]]:
    """Invented steps have no rows, so they are taken as the other lines most like a step."""
    if not count:
        return []
    last = text[steps[-1]["start"] : steps[-1]["end"]][:200]
    lines = [
        line
        for line in re.finditer(r"\S[^\n]*", text)
        if not any(step["start"] < line.end() and line.start() < step["end"] for step in steps)
    ]
    lines.sort(key=lambda line: -SequenceMatcher(None, last, line[0][:200]).quick_ratio())
    return [line.span() for line in lines[:count]]


def to_json(value: Any) -> str:
    """JSON that cannot end or disturb the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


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


def _details(tables: Tables, ids: list[str]) -> dict[str, Row]:
    rows = tables.read("problems", problem_id=ids).drop(columns="response_ids")
    problems: dict[str, Row] = {
        row["problem_id"]: row | {"steps": {}, "answer": {}, "tables": ["problems"]}
        for row in records(rows)
    }

    def read(name: str) -> pd.DataFrame:
        """The sample's rows. Each problem notes the tables that it is in."""
        rows = tables.read(name, problem_id=ids)
        for problem_id in rows["problem_id"].unique():
            problems[problem_id]["tables"].append(name)
        return rows[(rows["step"] <= MAX_STEPS).fillna(True)] if "step" in rows else rows

    for row in records(read("steps")) if "steps" in tables else ():
        problems[row.pop("problem_id")]["steps"][row["step"]] = row
    for row in records(read("verdicts")) if "verdicts" in tables else ():
        if "verdict" in row:
            problems[row["problem_id"]]["verdict"] = row["verdict"]
    for panel in (panel for analysis in catalog.analyses() for panel in analysis.panels):
        if panel.table not in tables:
            continue
        for problem_id, step, value in panel.attach(tables, read(panel.table)):
            # What belongs to no step of the problem is shown with its answer.
            problem = problems[problem_id]
            problem["steps"].get(step, problem["answer"]).setdefault(panel.key, []).append(value)
    return {name: _finish(problem) for name, problem in problems.items()}


def _finish(problem: Row) -> Row:
    steps = sorted(problem["steps"].values(), key=lambda step: step["step"])
    spans = [(problem.get("answer_start"), problem.get("answer_end"), {"answer": True})]
    for step in steps:
        spans.append((step.get("start"), step.get("end"), {"step": step["step"]}))
        spans.append((step.get("value_start"), step.get("value_end"), {"value": True}))
        ranked = sorted(step.pop("attends", []), key=lambda pair: -pair[1])
        operands = step.get("operands", [])
        extra = [pair for pair in ranked[MAX_SOURCES:] if pair[0] in operands]
        step["attends"] = sorted(ranked[:MAX_SOURCES] + extra)
    response = problem.pop("response", "")
    written = [step for step in steps if "start" in step and "end" in step]
    if "execution" in problem and written and len(steps) < MAX_STEPS:
        problem["invented"] = max(0, problem.get("steps_executed", 0) - len(written))
        lines = invented_lines(response[:MAX_TEXT], written, problem["invented"])
        answer = problem.get("answer_start", -1)
        spans += [(a, b, {"invented": True}) for a, b in lines if not a <= answer < b]
    texts = {
        key: clipped(problem[key], MAX_TEXT) for key in ("prompt", "question") if key in problem
    }
    shown = {"pieces": mark(response[:MAX_TEXT], spans), "hidden": len(response[MAX_TEXT:])}
    return problem | texts | shown | {"steps": steps}
