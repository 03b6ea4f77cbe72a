"""The trace explorer's data: a varied sample of problems, each with all that was measured on it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from interp.analyses.framework import catalog
from interp.analyses.framework.analysis import Analysis
from interp.charts.records import clipped, records
from interp.charts.sampling import varied_order
from interp.report.figures import featured_problem
from interp.report.panels import mark, panel_list, panel_rows
from interp.report.stored import stored_views
from interp.stats.tables import Row, Tables

MAX_PROBLEMS = 500
MAX_BYTES = 7_000_000
MAX_TEXT = 50_000  # characters of one response or prompt
MAX_STEPS = 300  # of one problem
FIRST_READ = 40  # problems, from which the size of the others is estimated
KINDS = ("correct", "execution", "under_cause", "first_error", "finish_reason", "num_steps")


@dataclass(frozen=True)
class Sample:
    """Some of a run's `total` problems, the panels that they may have, and the one to open with."""

    problems: list[Row]
    panels: list[Row]
    featured: str | None
    total: int


def explorer_sample(tables: Tables, custom: Sequence[Analysis] = ()) -> Sample:
    """As many problems as fit the limits, in the run's order, with rare kinds kept.

    It has the panels that are stored in the run, and those of the users' analyses in `custom`.
    """
    analyses, stored = [*catalog.analyses(), *custom], stored_views(tables)[1]
    index, featured = tables.read("problems", ["problem_id", *KINDS]), featured_problem(tables)
    varied = varied_order(index, KINDS, tables.seed)["problem_id"]
    waiting = sorted(varied, key=lambda name: name != featured)[:MAX_PROBLEMS]
    kept: dict[str, Row] = {}
    size = 0
    while waiting and size <= MAX_BYTES:
        # Reading is the slow part, so read only a few more problems than there is room for.
        count = FIRST_READ + (len(kept) * (MAX_BYTES - size) // size if kept else 0)
        batch, waiting = _details(tables, analyses, waiting[:count]), waiting[count:]
        for name, problem in batch.items():
            problem["panels"] |= {
                p["heading"]: p["rows"][name] for p in stored if name in p["rows"]
            }
            size += len(to_json(problem))
            if size <= MAX_BYTES or not kept:
                kept[name] = problem
    panels = [*panel_list(tables, analyses), *(panel | {"rows": None} for panel in stored)]
    problems = [kept[name] for name in index["problem_id"] if name in kept]
    return Sample(problems, panels, featured, len(index))


def to_json(value: Any) -> str:
    """JSON that cannot end or disturb the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _details(tables: Tables, analyses: Sequence[Analysis], ids: list[str]) -> dict[str, Row]:
    """Each problem's row, with its steps, verdicts and reruns, and the rows of its panels."""
    problems: dict[str, Row] = {name: {"steps": [], "verdicts": {}, "panels": {}} for name in ids}
    rows = tables.read("problems", problem_id=ids)
    for row in records(rows.drop(columns=["response_ids", "definition"], errors="ignore")):
        problems[row["problem_id"]] |= row
    if "steps" in tables:
        steps = tables.read("steps", problem_id=ids, step=range(MAX_STEPS + 1))
        for row in records(steps.sort_values("step")):
            problems[row.pop("problem_id")]["steps"].append(row)
    for row in records(tables.read("verdicts", problem_id=ids)) if "verdicts" in tables else ():
        problem = problems[row.pop("problem_id")]
        problem["verdicts"] = {name: word for name, word in row.items() if isinstance(word, str)}
    for row in records(tables.read("reruns", problem_id=ids)) if "reruns" in tables else ():
        row["response"] = clipped(row.get("response", ""), MAX_TEXT)
        problems[row.pop("problem_id")].setdefault("reruns", []).append(row)
    for problem_id, title, step, shown in panel_rows(tables, analyses, ids, MAX_STEPS):
        problems[problem_id]["panels"].setdefault(title, {}).setdefault(step, shown)
    return {name: _with_marked_text(problem) for name, problem in problems.items()}


def _with_marked_text(problem: Row) -> Row:
    steps = problem["steps"]
    spans = [(problem.get("answer_start"), problem.get("answer_end"), {"answer": True})]
    for step in steps:
        spans.append((step.get("start"), step.get("end"), {"step": step["step"]}))
        spans.append((step.get("value_start"), step.get("value_end"), {"value": True}))
    response = problem.pop("response", "")
    written = [step for step in steps if "start" in step and "end" in step]
    if "execution" in problem and written and len(steps) < MAX_STEPS:
        problem["invented"] = max(0, problem.get("steps_executed", 0) - len(written))
    texts = {
        key: clipped(problem[key], MAX_TEXT) for key in ("prompt", "question") if key in problem
    }
    shown = {"pieces": mark(response[:MAX_TEXT], spans), "hidden": len(response[MAX_TEXT:])}
    return problem | texts | shown
