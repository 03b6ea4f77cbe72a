"""The heads of each stage, by what their attention to the due tokens is worth on `dev`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from interp.analyses.circuits.edges import Head, Node, by_attribution, edge_table
from interp.analyses.circuits.heads import fetch_heads, rank_heads, stage_effects
from interp.analyses.decisions import absent_stages, decisions
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work, grid
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.intervals import NotEstimable
from interp.stats.result import attempt, result
from interp.stats.tables import Row, Tables, columns

#: The stages at which a model reads something, and which therefore have heads.
READING_STAGES = ("instruction", "fetch", "stop")
# A solution is read up to this step, and problems of about this length are read first.
_STEPS = 10
_EFFECTS = columns(stage=str, layer=int, head=int, effect="float32")


def measure(model: Model, traces: Sequence[Trace], settings: Settings, _: None = None) -> Output:
    """True solutions show every stage, however badly the model writes. One pass serves them all."""
    for trace in traces:
        solved = model.trace(trace, trace.problem.solution() if trace.problem.steps else "")
        problem_id, absent = trace.problem.id, absent_stages(solved).items()
        yield "absent_stages", [dict(problem_id=problem_id, stage=s, reason=r) for s, r in absent]
        made = [d for d in decisions(solved) if d.stage in READING_STAGES[:2] and d.step <= _STEPS]
        if not made or not model.fits(solved):
            continue
        targets = [Node(decision, decision.queries) for decision in made]
        sources = [Node(keys, keys) for keys in dict.fromkeys(d.keys for d in made)]
        edges = edge_table(model, solved, targets, sources, by_attribution)
        due = [e for e in edges if e.method == "attribution" and e.source == e.target.keys]
        axes = {"layer": model.attention_layers, "head": range(model.heads)}
        for stage in dict.fromkeys(edge.target.stage for edge in due):
            effects = np.nansum([edge.parts for edge in due if edge.target.stage == stage], 0)
            by_layer = effects.reshape(-1, model.heads)
            yield "stage_effects", grid(axes, problem_id=problem_id, stage=stage, effect=by_layer)


@result(stage=str, layer=int, head=int, rank=int, effect=float, share=float, problems=int)
def cycle_heads(tables: Tables) -> Iterator[Row]:
    """Every head at every stage. A stage with no ranking has one row, with the reason."""
    for stage in READING_STAGES:
        yield from attempt({"stage": stage}, _ranked(tables, stage))


def _ranked(tables: Tables, stage: str) -> Iterator[Row]:
    if len(effects := stage_effects(tables, stage)) and stage != "fetch":
        yield from rank_heads(effects).to_dict("records")
        return
    if effects.empty and "absent_stages" in tables:
        for reason in tables.read("absent_stages", stage=[stage])["reason"].head(1):
            raise NotEstimable(reason)
    if stage != "fetch":
        raise NotEstimable("no dev problem was measured for it")
    yield from fetch_heads.compute(tables)


def stage_heads(tables: Tables) -> dict[str, list[Head]]:
    """For each stage that has a ranking: every head, best first."""
    ranked = cycle_heads.table(tables).dropna(subset="rank")
    return {
        str(stage): list(zip(map(int, rows["layer"]), map(int, rows["head"]), strict=True))
        for stage, rows in ranked.groupby("stage", sort=False)
    }


def of_handy_length(problems: pd.DataFrame) -> pd.DataFrame:
    """First those that are long enough to lose one's place in, and cheap to read."""
    return problems.sort_values("num_steps", key=lambda steps: abs(steps - _STEPS), kind="stable")


STAGE_RANKING = Work(
    "stage_ranking",
    measure,
    {"stage_effects": _EFFECTS, "absent_stages": columns(stage=str, reason=str)},
    lambda size: Cost(size.prompt + 2 * _STEPS * size.step, 12 * size.layers * size.heads),
    follow_up=FollowUp("dev", limit=6),
    sites=("hook_pattern",),
)
