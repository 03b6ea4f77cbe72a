"""Using the heads that fetch: wherever a step names an operand, point them at its value."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from interp.analyses.circuits.edges import Head, predicting, value_span
from interp.analyses.circuits.estimates import share
from interp.analyses.circuits.heads import head_names, other_heads, ranked_heads, top_heads
from interp.analyses.framework.responses import RERUNS, rerun_rows
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.families.scoring.grading import same_value
from interp.model.interventions import patch
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.sentences import Span
from interp.stats.intervals import NotEstimable
from interp.stats.responses import STEP, with_response
from interp.stats.result import ESTIMATE, GAIN, attempt, result
from interp.stats.tables import Row, Tables, columns

_CONDITIONS = ("top_heads", "random_heads")
# A response is written anew from each fetch that pointing changes, this many times at most.
_ROUNDS = 12
_TABLE = columns(step=int, source=int, condition=str, right_before=bool, right_after=bool)


@dataclass(frozen=True)
class Fetch:
    """An operand that a step rightly names, and restates from `start` on, rightly or not."""

    step: int
    source: int
    start: int
    #: Where the source's value is written.
    due: Span
    right: bool


#: Each fetch, with what `pointed` says of it.
Outcomes = Iterable[tuple[Fetch, bool, str]]


def fetches(trace: Trace) -> list[Fetch]:
    named, problem = [], trace.problem
    written = {step.number: step for step in trace.steps}
    for step in trace.steps if problem.steps else ():
        for operand in step.operands:
            source = written.get(problem.numbers.get(operand.name or "", 0))
            if not source or source.number not in problem.operands(step.number):
                continue
            if operand.value is None or source.value is None:
                continue
            due, start = value_span(source), operand.start
            if due and start and due[1] <= start:
                right = same_value(operand.value, source.value)
                named.append(Fetch(step.number, source.number, start, due, right))
    return sorted(named, key=lambda fetch: fetch.start)


def pointed(model: Model, trace: Trace, fetch: Fetch, heads: Sequence[Head]) -> tuple[bool, str]:
    """Whether the model then writes the due value, and the text up to that or its first slip."""
    import torch

    text = trace.text[: fetch.start] + trace.text[slice(*fetch.due)]
    probe = model.trace(trace, text)
    queries = predicting(probe, (fetch.start, len(text)))
    keys, where = probe.tokens.overlapping(*fetch.due), at(positions=queries)
    # The queries attend to the value's tokens in turn if they are as many, and else to all alike.
    pattern = torch.zeros(model.heads, len(queries), keys.stop)
    pattern[..., keys.start :] = (
        torch.eye(len(keys)) if len(keys) == len(queries) else 1 / len(keys)
    )
    hook = patch("blocks.*.attn.hook_pattern", pattern, where, heads)
    best = model.logits(probe, where, [hook]).argmax(-1).tolist()
    pairs = zip(best, (probe.ids[position + 1] for position in queries), strict=True)
    agreed = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    if agreed == len(best):
        return True, text
    before = text[: probe.token_start(fetch.start)]
    return False, before + model.decode(best[: agreed + 1], after=before)


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, ranked: Sequence[Head]
) -> Output:
    traces = [trace for trace in traces if model.fits(trace) and fetches(trace)]
    if len(ranked) < 2 or not traces:
        return
    top = top_heads(ranked)
    others = [other_heads(top, ranked, settings.rng(t.problem.id, "pointing")) for t in traces]
    sets: list[Sequence[Sequence[Head]]] = [[top] * len(traces), others]
    for condition, heads in zip(_CONDITIONS, sets, strict=True):
        outcomes = [
            [(fetch, *pointed(model, trace, fetch, its_heads)) for fetch in fetches(trace)]
            for trace, its_heads in zip(traces, heads, strict=True)
        ]
        rows = [
            {"problem_id": trace.problem.id, "step": fetch.step, "source": fetch.source}
            | {"condition": condition, "right_before": fetch.right, "right_after": right}
            for trace, its_outcomes in zip(traces, outcomes, strict=True)
            for fetch, right, _ in its_outcomes
        ]
        yield "pointed_fetches", rows
        for trace, its_heads in zip(_rewritten(model, traces, heads, outcomes), heads, strict=True):
            setting = head_names(its_heads)
            yield "reruns", rerun_rows([trace], settings, "attribution", condition, setting)


def _rewritten(
    model: Model,
    traces: Sequence[Trace],
    heads: Sequence[Sequence[Head]],
    first: Sequence[Outcomes],
) -> list[Trace]:
    """Each response as it comes out when the heads are pointed at every fetch in turn."""

    def later(trace: Trace, index: int, start: int) -> Outcomes:
        due = (fetch for fetch in fetches(trace) if fetch.start > start)
        return ((fetch, *pointed(model, trace, fetch, heads[index])) for fetch in due)

    current, waiting = list(traces), dict(enumerate(first))
    for _ in range(_ROUNDS):
        changes = {
            index: change
            for index, outcomes in waiting.items()
            if (change := _first_change(current[index], outcomes))
        }
        if not changes:
            break
        again = model.generate(
            [traces[index] for index in changes], prefill=[text for _, text in changes.values()]
        )
        waiting = {}
        for (index, (start, _)), trace in zip(changes.items(), again, strict=True):
            current[index] = trace
            waiting[index] = later(trace, index, start) if model.fits(trace) else ()
    return current


def _first_change(trace: Trace, outcomes: Outcomes) -> tuple[int, str] | None:
    changed = (
        (fetch.start, text)
        for fetch, right, text in outcomes
        if right != fetch.right or not trace.text.startswith(text)
    )
    return next(changed, None)


def pointed_groups(tables: Tables) -> Iterator[tuple[Row, pd.DataFrame]]:
    """The steps and the answers that could be mended, and those that could be broken."""
    if "pointed_fetches" not in tables:
        raise NotEstimable("no test response within its limit restates a rightly named operand")
    states = ["right_before", "right_after"]
    steps = tables.read("pointed_fetches").groupby([*STEP, "condition"])[states].all().reset_index()
    answers = tables.read(
        "reruns", ["problem_id", "condition", "correct"], analysis=["attribution"]
    )
    answers = with_response(answers.rename(columns={"correct": states[1]}), tables, "correct")
    answers = answers.assign(step=0, right_before=answers["correct"]).dropna(subset=states)
    for level, rows in {"steps": with_response(steps, tables), "answers": answers}.items():
        for outcome, before in {"mended": False, "broken": True}.items():
            yield {"level": level, "outcome": outcome}, rows[rows["right_before"] == before]


@result(level=str, outcome=str, condition=str, **ESTIMATE, **GAIN)
def pointing_effects(tables: Tables) -> Iterator[Row]:
    """Of the wrong steps and answers, the share mended, and of the right ones, the share broken."""
    for keys, rows in pointed_groups(tables):
        yield from attempt(keys, _flipped(rows))


def _flipped(rows: pd.DataFrame) -> Iterator[Row]:
    rows = rows.assign(flipped=rows["right_before"] != rows["right_after"])
    wide = rows.pivot(index=["source_id", *STEP], columns="condition", values="flipped")
    top, control = (cases for _, cases in wide.reindex(columns=_CONDITIONS).dropna().items())
    yield {"condition": _CONDITIONS[0]} | share(top, control)
    yield {"condition": _CONDITIONS[1]} | share(control)


POINTING = Work(
    "pointing",
    measure,
    {"pointed_fetches": _TABLE, "reruns": RERUNS},
    lambda size: Cost(size.whole + size.response, 4 * size.response),
    follow_up=FollowUp("test", ranked_heads, limit=12),
    sites=("hook_pattern",),
)
