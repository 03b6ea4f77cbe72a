"""A problem's true graph beside the one that the model used, and its first mistake.

The model's side comes from the operands that its steps restate. Where a run has `dependencies`,
attribution is drawn beneath that, and shows what the text leaves open.
"""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from interp.analyses.behavior.execution.mistakes import Review, review
from interp.analyses.behavior.execution.telling import telling_problem
from interp.analyses.framework.panels import Panel
from interp.charts.arcs import back_to_back
from interp.charts.chart import FEATURED, Chart
from interp.charts.frames import STEPS_SHOWN
from interp.charts.records import clipped, records
from interp.stats.tables import Row, Tables

#: Attribution, in nats, is drawn from this much, and from this share of the step's strongest.
LEAST_NATS, LEAST_SHARE = 0.5, 0.2
_COLUMNS = ["problem_id", "step", "source", "kind", "label", "weight", "note", "story"]
_PROBLEM = ["family", "question", "response", "expected", "first_answer", "correct", "num_steps"]


def _nodes_and_edges(tables: Tables, steps: pd.DataFrame) -> pd.DataFrame:
    """Each step's nodes and the edges that lead to it, and those of the answer.

    An edge from the prompt has the source 0, and a `label` that names an input or says where else.
    """
    ids = steps["problem_id"].unique()
    steps_of: dict[str, dict[int, Row]] = {name: {} for name in ids}
    for step in records(steps.sort_values("step")):
        steps_of[step["problem_id"]][step["step"]] = step
    attributed, rows = _attributed(tables, ids), []
    for problem in records(tables.read("problems", ["problem_id", *_PROBLEM], problem_id=ids)):
        name = problem["problem_id"]
        drawn = {*steps_of[name], None, 0}
        bands = [e for e in attributed.get(name, ()) if {e["source"], e.get("step")} <= drawn]
        # Free text has no true graph, and none of its own without attribution.
        if bands or any("operands" in step for step in steps_of[name].values()):
            rows += [{"problem_id": name, **row} for row in _graph(problem, steps_of[name], bands)]
    frame = pd.DataFrame(rows, columns=_COLUMNS).astype({"step": "Int64", "source": "Int64"})
    weight = frame["weight"].astype(float).fillna(1)
    return frame.assign(weight=weight.where(frame["source"].notna()))


def _attributed(tables: Tables, ids: Sequence[str]) -> dict[str, list[Row]]:
    """By problem, the edges that attribution finds strong enough to draw."""
    if "dependencies" not in tables:
        return {}
    where = {"method": ["attribution"], "problem_id": ids}
    rows = tables.read("dependencies", **where)
    if "prompt_dependencies" in tables:
        parts = tables.read("prompt_dependencies", stage=["fetch"], **where).sort_values("score")
        others = parts["example"].isna().map({True: "the question", False: "an example"})
        parts = parts.assign(source=0, label=parts["name"].fillna(others))
        parts = parts.drop_duplicates(["problem_id", "step", "label"], keep="last")
        rows = pd.concat([rows, parts], ignore_index=True)
    score = rows["score"].astype(float)
    strongest = score.groupby([rows["problem_id"], rows["step"]], dropna=False).transform("max")
    rows = rows.assign(weight=(score / (score + 3)).round(2), kind="attributed").filter(_COLUMNS)
    strong = rows[(score >= LEAST_NATS) & (score >= LEAST_SHARE * strongest)]
    return {str(name): records(edges) for name, edges in strong.groupby("problem_id")}


def _graph(problem: Row, steps: Mapping[int, Row], bands: Sequence[Row]) -> Iterator[Row]:
    reviews, inputs = review(problem, steps), dict[object, str]()
    first = next((number for number in steps if reviews[number].mistakes), None)
    for number, step in steps.items():
        if "operands" in step:
            kind = "dead" if step.get("live") is False else "live"
            yield {"step": number, "kind": kind, "label": _label(step, "expected")}
        made = reviews[number]
        node = {"step": number, "kind": _state(step, made), "label": _label(step, "written")}
        if made.mistakes:
            node["story"] = f"Step {number} {'; '.join(made.mistakes)}."
        if number == first:
            node["note"] = "first wrong fetch" if made.wrong_fetch else "first mistake"
        yield node
        # A step that the model invented has no node.
        edges = _edges(step, made.wrong_fetch)
        yield from ({"step": number, "source": s, "kind": kind} for s, kind in edges if s in steps)
        for name, value, kind in dict.fromkeys(made.inputs):
            inputs[name] = _label({"name": name, "value": str(value)}, "value")
            yield {"step": number, "source": 0, "kind": kind, "label": inputs[name]}
    yield from (
        band | {"label": inputs.get(band.get("label"), band.get("label"))} for band in bands
    )

    given, right = problem.get("first_answer"), problem.get("correct")
    state = {True: "right", False: "inherited", None: "written"}[right] if given else "missing"
    said = f"answer {clipped(given, 12)}" if given else "no answer"
    yield {"step": None, "kind": state, "label": said}
    live = [number for number, step in steps.items() if step.get("live")]
    if live:
        due = f"answer {clipped(problem.get('expected', ''), 12)}"
        yield {"step": None, "kind": "live", "label": due}
    if live and len(steps) == problem.get("num_steps"):
        yield {"step": None, "source": live[-1], "kind": "true"}
        holders = [n for n, step in steps.items() if given and step.get("written") == given]
        if holders:
            source = live[-1] if live[-1] in holders else holders[-1]
            kind = "used" if holders == [source] else "possible"
            yield {"step": None, "source": source, "kind": kind}


def _edges(step: Row, wrong: bool) -> Iterator[tuple[int, str]]:
    """Each edge's source and kind, for a step that made a `wrong` fetch or none."""
    operands = step.get("operands", [])
    used, unclear = step.get("used", []), step.get("used_unclear", [])
    for source in operands:
        missed = wrong and "used" in step and source not in (*used, *unclear)
        yield source, "missed" if missed else "true"
    for source in used:
        yield source, "used" if source in operands else "wrong" if wrong else "possible"
    if step.get("consistent") and not wrong:
        # A value that follows from the right operands suggests them, though they are not restated.
        unclear = [source for source in operands if source not in used]
    yield from ((source, "possible") for source in unclear)


def _state(step: Row, made: Review) -> str:
    if "start" not in step:
        return "missing"
    if made.mistakes:
        return "error"
    return {True: "right", False: "inherited", None: "written"}[step.get("correct")]


def _label(step: Row, column: str) -> str:
    if column == "written" and "start" not in step:
        return "not written"
    name, value = clipped(step.get("name", ""), 12), clipped(step.get(column, ""), 12)
    return f"{name} = {value}" if name and value else name or value or "no value"


def _numbers(tables: Tables) -> pd.DataFrame:
    if (name := telling_problem(tables)) is None:
        return pd.DataFrame()
    steps = tables.read("steps", problem_id=[name], step=range(STEPS_SHOWN + 1))
    return _nodes_and_edges(tables, steps).drop(columns="story")


PANEL = Panel(
    "The true graph, and the model's",
    "steps",
    "graph",
    shape=_nodes_and_edges,
    note="Nothing in this run shows what these steps read. --analyses attribution measures it.",
)
CHART = Chart(
    "dependency_graph",
    "The true graph, and the model's",
    "One problem. An arrow leads from a step or an input to a step that reads it, so a faithful "
    "response is symmetric.",
    ("problems", "steps"),
    _numbers,
    lambda numbers: back_to_back(numbers, "The procedure", "What the model did"),
    section=FEATURED,
)
