"""The heads of each stage, by what their attention to the due tokens is worth on `dev`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analyses.circuits.cycle.stops import stop_ranking
from interp.analyses.circuits.edges import Head, Node, by_attribution, edge_table, every_head
from interp.analyses.circuits.heads import (
    LEAST_EFFECT,
    fetch_heads,
    rank_heads,
    stage_effects,
    top_heads,
)
from interp.analyses.decisions import Decision, absent_stages, decisions
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work, grid
from interp.model.interventions import silence
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.intervals import NotEstimable
from interp.stats.result import attempt, result
from interp.stats.tables import Row, Tables, columns

#: The stages at which a model reads something, and which therefore have heads.
READING_STAGES = ("instruction", "fetch", "stop")
# A solution is read up to this step, and problems of about this length are read first.
_STEPS = 10
_SEARCHED_LAYERS = 2
_HEAD = {"stage": str, "layer": int, "head": int}


def measure(model: Model, traces: Sequence[Trace], settings: Settings, _: None = None) -> Output:
    """True solutions show every stage, however badly the model writes. One pass serves them all."""
    every = every_head(model.attention_layers, model.heads)
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(every)))
    cases = defaultdict(list)
    for trace in traces:
        solved = model.trace(trace, trace.problem.solution() if trace.problem.steps else "")
        problem_id = trace.problem.id
        for stage, reason in absent_stages(solved).items():
            yield "absent_stages", [{"problem_id": problem_id, "stage": stage, "reason": reason}]
        made = [d for d in decisions(solved) if d.stage in READING_STAGES[:2] and d.step <= _STEPS]
        targets = [Node(decision, decision.queries) for decision in made if model.fits(solved)]
        sources = [Node(keys, keys) for keys in dict.fromkeys(d.keys for d in made)]
        edges = edge_table(model, solved, targets, sources, by_attribution)
        due = [e for e in edges if e.method == "attribution" and e.source == e.target.keys]
        axes = {"layer": model.attention_layers, "head": range(model.heads)}
        for stage in dict.fromkeys(edge.target.stage for edge in due):
            its_edges = [edge for edge in due if edge.target.stage == stage]
            effects = np.nansum([edge.parts for edge in its_edges], 0)
            by_layer = effects.reshape(-1, model.heads)
            yield "stage_effects", grid(axes, problem_id=problem_id, stage=stage, effect=by_layer)
            totals[stage] += effects
            cases[stage].append((solved, settings.rng(problem_id, stage).choice(its_edges).target))
    for stage, effects in totals.items():
        ranked = [every[index] for index in np.argsort(-effects, kind="stable")]
        yield "stage_knockouts", list(_knock_out(model, cases[stage], ranked))


def _knock_out(
    model: Model, cases: Sequence[tuple[Trace, Decision]], ranked: Sequence[Head]
) -> Iterator[Row]:
    """Silence each top head, and each head of the layers whose other heads are missed most.

    Attribution sees only attention to the due tokens, so a head can be essential and score 0.
    """

    def falls(groups: Sequence[Sequence[Head]]) -> Float[np.ndarray, "case group"]:
        scores = []
        for trace, made in cases:
            where = at(positions=made.queries)
            hooks = [[], *([silence(heads, where)] for heads in groups)]
            scores.append(np.ravel(model.score([trace] * len(hooks), where, hooks)))
        return np.array(scores)[:, :1] - np.array(scores)[:, 1:]

    top = top_heads(ranked)
    layers = [list(heads) for _, heads in groupby(sorted(ranked[len(top) :]), itemgetter(0))]
    worst = np.argsort(-falls(layers).mean(0))[:_SEARCHED_LAYERS]
    heads = [*top, *(head for index in worst for head in layers[index])]
    for (trace, made), its_falls in zip(cases, falls([[head] for head in heads]), strict=True):
        for (layer, head), fall in zip(heads, its_falls, strict=True):
            case = {"problem_id": trace.problem.id, "stage": made.stage, "step": made.step}
            yield case | {"layer": layer, "head": head, "knockout": fall}


@result(**_HEAD, rank=int, effect=float, share=float, knockout=float, problems=int)
def cycle_heads(tables: Tables) -> Iterator[Row]:
    """Every head at every stage. A stage with no ranking has one row, with the reason."""
    falls = {}
    if "stage_knockouts" in tables:
        falls = tables.read("stage_knockouts").groupby(list(_HEAD))["knockout"].mean().to_dict()
    for stage in READING_STAGES:
        for row in attempt({"stage": stage}, _ranked(tables, stage)):
            yield row | {"knockout": falls.get(tuple(map(row.get, _HEAD)))}


def missed_head(heads: pd.DataFrame, top: int) -> str:
    """What exact knockout says of one stage's rows of `cycle_heads`, past the first `top`."""
    for row in heads.iloc[top:].dropna(subset="knockout").nlargest(1, "knockout").itertuples():
        if row.knockout >= LEAST_EFFECT:
            return (
                f"The ranking misses an essential head: {row.layer}.{row.head} has rank "
                f"{row.rank}, but on dev, silencing it alone costs {row.knockout:.1f} nats."
            )
    return ""


def _ranked(tables: Tables, stage: str) -> Iterator[Row]:
    effects = stage_effects(tables, stage)
    if effects.empty and "absent_stages" in tables:
        for reason in tables.read("absent_stages", stage=[stage])["reason"].head(1):
            raise NotEstimable(reason)
    if stage == "fetch":
        yield from fetch_heads.compute(tables)
    elif stage == "stop":
        heads = stop_ranking(tables)
        shares = heads["effect"] / heads["effect"].clip(lower=0).sum()
        yield from heads.assign(share=shares).to_dict("records")
    elif effects.empty:
        raise NotEstimable("no dev problem was measured for it")
    else:
        yield from rank_heads(effects).to_dict("records")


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
    {
        "stage_effects": columns(**_HEAD, effect="float32"),
        "stage_knockouts": columns(**_HEAD, step=int, knockout="float32"),
        "absent_stages": columns(stage=str, reason=str),
    },
    lambda size: Cost(
        size.prompt + (2 * min(size.steps, _STEPS) + 12) * size.step, 12 * size.layers * size.heads
    ),
    follow_up=FollowUp("dev", limit=6, order=of_handy_length, together=6),
    sites=("hook_pattern", "hook_z"),
)
