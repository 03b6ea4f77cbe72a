"""Do a stage's top heads carry it? At fixed text, bar them from what is due, or point them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from interp.analyses.circuits.controls import claim_at, estimate_at
from interp.analyses.circuits.cycle.ranking import cycle_heads, missed_head, stage_heads
from interp.analyses.circuits.edges import Head
from interp.analyses.circuits.heads import LEAST_EFFECT, head_names, other_heads, top_heads
from interp.analyses.decisions import Decision, decisions
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.model.hooks import Hook
from interp.model.interventions import focus, hide
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.intervals import SHARE, NotEstimable
from interp.stats.responses import STEP, with_response
from interp.stats.result import ESTIMATE, GAIN, Result, attempt, result, share
from interp.stats.tables import Row, Tables, columns

Rankings = Mapping[str, Sequence[Head]]

#: The stages that are tested here, each with the name of its choices.
CHOICES = {"instruction": "instructions", "fetch": "fetches"}
#: The `level` of each in `pointing_effects`. A step is right if all its fetches are.
_LEVELS = {"instruction": "instructions", "fetch": "steps"}
_COUNTS = (1, 2, 4, 8, 16, 32)
_BARRED_STEPS, _POINTED_STEPS = 8, 24
_KEYS = ["test", "head_set", "heads"]
_CONDITIONS = ("top_heads", "random_heads")
_BARRED = columns(step=int, operand=int, test=str, head_set=str, heads=int, fetched=bool)
_POINTED = columns(step=int, operand=int, condition=str, right_before=bool, right_after=bool)


def bar(model: Model, traces: Sequence[Trace], settings: Settings, rankings: Rankings) -> Output:
    """Whether each right choice survives. A fetch also loses the steps that may restate a value."""
    for trace, made, row in _sampled(model, traces, settings, rankings, right_only=True):
        ranked, rng = rankings[made.stage], settings.rng(trace.problem.id, "barring")
        barred = {("removed", "top", 0): [], ("kept", "top", 0): list(ranked)}
        doubling = [n for n in _COUNTS if 2 * n <= len(ranked) and made.stage == "fetch"]
        for count in sorted({len(top_heads(ranked)), *doubling}):
            top = list(ranked[:count])
            for name, heads in {"top": top, "random": other_heads(top, ranked, rng)}.items():
                barred["removed", name, count] = heads
                barred["kept", name, count] = sorted({*ranked} - {*heads})
        start = next(step.start for step in trace.steps if step.number == made.step)
        earlier = trace.positions(at(span=(0, start))) if made.stage == "fetch" else []
        keys, where = at(positions=sorted({*made.keys, *earlier})), at(positions=made.queries)
        hooks = [[hide(heads, keys, where)] if heads else [] for heads in barred.values()]
        outcomes = zip(barred, _still_written(model, trace, made.queries, hooks), strict=True)
        rows = [row | dict(zip(_KEYS, key, strict=True), fetched=kept) for key, kept in outcomes]
        yield f"barred_{CHOICES[made.stage]}", rows


def point(model: Model, traces: Sequence[Trace], settings: Settings, rankings: Rankings) -> Output:
    """Whether the model would write what is due, with some heads focused where it stands."""
    for trace, made, row in _sampled(model, traces, settings, rankings, right_only=False):
        ranked, rng = rankings[made.stage], settings.rng(trace.problem.id, "pointing")
        top, mended, end = top_heads(ranked), trace, made.end
        if not made.right and made.due:
            text = trace.text[: made.start] + made.due + trace.text[made.end :]
            # Where 47 stands for a 4, the model must also know where to end.
            end = made.start + len(made.due) + made.written.startswith(made.due)
            mended = model.trace(trace, text)
        queries = [position - 1 for position in mended.tokens.overlapping(made.start, end)]
        span = trace.tokens.starts[made.keys[0]], trace.tokens.ends[made.keys[-1]]
        keys, where = at(positions=mended.tokens.overlapping(*span)), at(positions=queries)
        hooks = [[focus(heads, keys, where)] for heads in (top, other_heads(top, ranked, rng))]
        outcomes = zip(_CONDITIONS, _still_written(model, mended, queries, hooks), strict=True)
        row |= {"right_before": made.right}
        rows = [row | {"condition": name, "right_after": right} for name, right in outcomes]
        yield f"pointed_{CHOICES[made.stage]}", rows


def _sampled(
    model: Model, traces: Sequence[Trace], settings: Settings, rankings: Rankings, right_only: bool
) -> Iterator[tuple[Trace, Decision, Row]]:
    """The choices of some seeded steps at each stage, each with the start of its rows."""
    most = settings.tested_steps or (_BARRED_STEPS if right_only else _POINTED_STEPS)
    for trace in filter(model.fits, traces):
        every = [made for made in decisions(trace) if made.keys and (made.right or not right_only)]
        rng = settings.rng(trace.problem.id, "tested choices")
        for stage in (stage for stage in CHOICES if len(rankings.get(stage, ())) > 1):
            choices = [made for made in every if made.stage == stage]
            steps = sorted({made.step for made in choices})
            steps = rng.sample(steps, min(len(steps), most))
            for made in (made for made in choices if made.step in steps):
                row = {"problem_id": trace.problem.id, "step": made.step, "operand": made.operand}
                yield trace, made, row


def _still_written(
    model: Model, trace: Trace, queries: Sequence[int], hooks: list[list[Hook]]
) -> list[bool]:
    """Under each list of hooks, whether the text's tokens are all the model's first choice."""
    runs = model.logits([trace] * len(hooks), at(positions=queries), hooks)
    return [logits.argmax(-1).tolist() == [trace.ids[q + 1] for q in queries] for logits in runs]


def _curve(stage: str, tables: Tables) -> Iterator[Row]:
    """The share of choices that survive. `baseline` is that for random heads."""
    if (table := f"barred_{CHOICES[stage]}") not in tables:
        raise NotEstimable(f"the run holds no test {stage} with heads barred")
    rows = with_response(tables.read(table), tables)
    wide = rows.pivot(index=["source_id", *STEP, "operand"], columns=_KEYS, values="fetched")
    top = len(top_heads(stage_heads(tables).get(stage, ())))
    for key in sorted(wide):
        test, head_set, heads = key
        control = wide.get((test, "random", heads)) if head_set == "top" else None
        row = dict(zip(_KEYS, key, strict=True)) | share(wide[key], control)
        yield row | {"chosen": heads == top}


def pointed_groups(tables: Tables) -> Iterator[tuple[Row, pd.DataFrame]]:
    """At each stage, the steps that could be mended and those that could be broken."""
    for stage, choices in CHOICES.items():
        if f"pointed_{choices}" in tables:
            steps = tables.read(f"pointed_{choices}").groupby([*STEP, "condition"])
            rows = with_response(steps[["right_before", "right_after"]].all().reset_index(), tables)
            rows["hit"] = rows["right_before"] != rows["right_after"]
            for outcome, before in {"mended": False, "broken": True}.items():
                keys = {"level": _LEVELS[stage], "outcome": outcome}
                yield keys, rows[rows["right_before"] == before]


@result(level=str, outcome=str, condition=str, **ESTIMATE, **GAIN)
def pointing_effects(tables: Tables) -> Iterator[Row]:
    """Of the wrong ones, the share mended, and of the right ones, the share broken."""
    for keys, rows in pointed_groups(tables):
        yield from attempt(keys, _flipped(rows))


def _flipped(rows: pd.DataFrame) -> Iterator[Row]:
    wide = rows.pivot(index=["source_id", *STEP], columns="condition", values="hit")
    top, control = (cases for _, cases in wide.reindex(columns=_CONDITIONS).dropna().items())
    yield {"condition": _CONDITIONS[0]} | share(top, control)
    yield {"condition": _CONDITIONS[1]} | share(control)


def stage_claims(tables: Tables, stages: Sequence[str]) -> Iterator[Claim]:
    """Whether a few heads carry each stage. What pointing them is worth, only `repair` can say."""
    barred = {stage: claim for stage in stages for claim in _barred(tables, stage)}
    carried = " and ".join(CHOICES[s] for s, claim in barred.items() if claim.verdict == "yes")
    short = f"A few heads, for {carried}" if carried else None
    yield from (replace(claim, topic="inside", short_answer=short) for claim in barred.values())


def _barred(tables: Tables, stage: str) -> Iterator[Claim]:
    """The ranking is an estimate. It takes an effect in nats and a knockout to make it a claim."""
    heads = cycle_heads.table(tables).query("stage == @stage")
    name, choices = f"{stage}_heads", CHOICES[stage]
    untested = partial(Claim, name, f"a few heads carry its {choices}")
    if not (top := top_heads(stage_heads(tables).get(stage, ()))):
        yield from (untested(reason=reason) for reason in heads["reason"])
        return
    due = "earlier values" if stage == "fetch" else "the step's line"
    if (effect := heads["effect"].head(len(top)).sum()) < LEAST_EFFECT:
        yield untested(reason=f"the top ones' attention to {due} is worth only {effect:z.1f} nats")
        return
    which = f"its top {stage} head{'s' * (len(top) > 1)} ({head_names(top, ', ')})"
    statement = f"fewer {choices} stay right with {due} hidden from {which} than from others"
    note = "By attribution on the dev problems that chose them, that attention is worth"
    note += f" {effect:z.1f} nats a response. "
    # A choice that can be guessed, or read elsewhere, survives whatever is barred.
    floor = estimate_at(tables, f"{stage}_curve", {"test": "kept", "heads": 0})
    if floor and floor.estimate == 1:
        yield untested(reason=f"all {floor.n} stay right even with {due} hidden from every head")
        return
    if floor and floor.estimate > 0.1:
        note += f"With every head barred, {floor.estimate:.0%} stay right. "
    row = tables, f"{stage}_curve", {"test": "removed", "head_set": "top", "chosen": True}
    fields: Row = {"unit": SHARE, "cases": choices, "against": "random heads", "least": -0.05}
    for claim in claim_at(*row, name, statement, figure=f"{stage}_curve", **fields):
        noted = replace(claim, note=note + missed_head(heads, len(top)))
        yield noted if claim.estimate else untested(reason=claim.reason)


def _rankings(tables: Tables) -> Rankings:
    return {stage: heads for stage, heads in stage_heads(tables).items() if stage in CHOICES}


_CURVE = {"test": str, "head_set": str, "heads": int, "chosen": bool, **ESTIMATE, **GAIN}
CURVES = {stage: Result(f"{stage}_curve", _CURVE, partial(_curve, stage)) for stage in CHOICES}
BARRING = Work(
    "barring",
    bar,
    {f"barred_{choices}": _BARRED for choices in CHOICES.values()},
    lambda size: Cost(size.whole + 4 * min(size.tested, _BARRED_STEPS) * size.step, 2000),
    follow_up=FollowUp("test", _rankings, limit=12),
    sites=("hook_attn_scores",),
)
POINTING = Work(
    "pointing",
    point,
    {f"pointed_{choices}": _POINTED for choices in CHOICES.values()},
    lambda size: Cost(size.whole + min(size.tested, _POINTED_STEPS) * size.step, 30 * size.steps),
    follow_up=FollowUp("test", _rankings, limit=12),
    sites=("hook_attn_scores",),
)
