"""The trace explorer's data: a varied sample of problems, each with all that was measured on it."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd

from interp.charts.sampling import varied_order
from interp.stats.tables import Tables

Row = dict[str, Any]

MAX_PROBLEMS = 500
MAX_BYTES = 7_000_000
MAX_TEXT = 50_000  # characters of one response or prompt
MAX_STEPS = 300  # of one problem
MAX_SOURCES = 12  # most attended earlier steps, beside the operands
EXCERPT = 160  # characters of a prefill's end and of its continuation's start
KINDS = ("correct", "execution", "under_cause", "first_error", "finish_reason", "num_steps")


@dataclass(frozen=True)
class Sample:
    problems: list[Row]
    total: int


def explorer_sample(tables: Tables) -> Sample:
    """As many problems as fit the limits, in the run's order, with rare kinds kept."""
    if "problems" not in tables:
        return Sample([], 0)
    index = tables.read("problems", ["problem_id", "steps_executed", *KINDS])
    order = varied_order(index, KINDS, tables.seed)[:MAX_PROBLEMS]
    # Reading is the slow part, so stop at about the number of steps that can be kept.
    layers = (tables.info.get("model") or {}).get("layers") or 0
    step_bytes = 350 + 50 * layers * ("lens" in tables) + 1200 * ("interventions" in tables)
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
        for row in _records(rows)
    }

    def read(name: str) -> pd.DataFrame:
        """The sample's rows. Each problem notes the tables that it is in."""
        rows = tables.read(name, problem_id=ids)
        for problem_id in rows["problem_id"].unique():
            problems[problem_id]["tables"].append(name)
        return rows[(rows["step"] <= MAX_STEPS).fillna(True)] if "step" in rows else rows

    for row in _records(read("steps")) if "steps" in tables else ():
        problems[row.pop("problem_id")]["steps"][row["step"]] = row
    for row in _records(read("verdicts")) if "verdicts" in tables else ():
        if "verdict" in row:
            problems[row["problem_id"]]["verdict"] = row["verdict"]
    for name, attach in _ATTACH.items():
        for problem_id, step, key, value in attach(read(name)) if name in tables else ():
            # What belongs to no step of the problem is shown with its answer.
            problem = problems[problem_id]
            problem["steps"].get(step, problem["answer"]).setdefault(key, []).append(value)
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
    texts = {key: _clip(problem[key], MAX_TEXT) for key in ("prompt", "question") if key in problem}
    shown = {"pieces": mark(response[:MAX_TEXT], spans), "hidden": len(response[MAX_TEXT:])}
    return problem | texts | shown | {"steps": steps}


# A problem, a step (None for the answer), the name of one of its lists, and an item for that list.
Attached = Iterator[tuple[str, int | None, str, Any]]


def _prefills(rows: pd.DataFrame) -> Attached:
    for row in _records(rows):
        prefill = row.get("prefill", "")
        row["prefill"] = "…" * (len(prefill) > EXCERPT) + prefill[-EXCERPT:]
        row["continuation"] = _clip(row.get("continuation", ""), EXCERPT)
        yield row.pop("problem_id"), row.get("step"), "prefills", row


def _lens(rows: pd.DataFrame) -> Attached:
    keys = ["problem_id", "step", "lens", "target"]
    rows = rows.sort_values("layer", kind="stable")
    columns = {name: _plain(rows[name]) for name in rows}
    for places in rows.groupby(keys, dropna=False, sort=False).indices.values():
        first = {name: values[places[0]] for name, values in columns.items()}
        curve = {name: first[name] for name in ("lens", "target", "text")}
        curve |= {name: [columns[name][i] for i in places] for name in ("layer", "logprob", "rank")}
        if first["top_tokens"] is not None:
            curve["top"] = [columns["top_tokens"][i] for i in places]
        yield first["problem_id"], first["step"], "lens", curve


def _answer_lens(rows: pd.DataFrame) -> Attached:
    return _lens(rows[rows["step"].isna()])


def _step_attention(rows: pd.DataFrame) -> Attached:
    mass = rows.groupby(["problem_id", "step", "source"])["mass"].mean().dropna()
    for row in _records(mass.reset_index()):
        yield row["problem_id"], row["step"], "attends", [row["source"], row["mass"]]


def _answer_attention(rows: pd.DataFrame) -> Attached:
    mass = rows.groupby(["problem_id", "step"])["mass"].mean().dropna()
    for row in _records(mass.reset_index()):
        yield row["problem_id"], None, "attends", [row["step"], row["mass"]]


_ATTACH = {
    "interventions": _prefills,
    "lens": _lens,
    "answer_lens": _answer_lens,
    "step_attention": _step_attention,
    "answer_attention": _answer_attention,
}


def _records(rows: pd.DataFrame) -> list[Row]:
    """Plain rows, without their missing values."""
    columns = [_plain(rows[name]) for name in rows]
    return [
        {name: value for name, value in zip(rows.columns, values, strict=True) if value is not None}
        for values in zip(*columns, strict=True)
    ]


def _plain(values: pd.Series) -> list[Any]:
    """Values that JSON can hold, with floats at the precision that the page shows."""
    if pd.api.types.is_float_dtype(values):
        values = values.astype(float).round(4).where(values.abs() < float("inf"))
    items = values.astype(object).where(values.notna(), None).tolist()
    if values.dtype == object:
        return [item.tolist() if hasattr(item, "tolist") else item for item in items]
    return items


def _clip(text: str, limit: int) -> str:
    return text[:limit] + "…" * (len(text) > limit)
