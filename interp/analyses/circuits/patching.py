"""Activation patching between a procedure and a counterfactual that differs in one input.

Both get their worked solution, up to the first token of one step at which the two part. That
token is in a restated operand. The executor says what it is in each, and a patch is scored by how
far it moves the odds from the one to the other.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from interp.analyses.circuits.controls import paired_claim
from interp.analyses.circuits.nodes import prompt_parts
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.analyses.signals.layout import residual_site, residuals, spaced_layers, span
from interp.charts.chart import result_chart
from interp.charts.frames import LAYERS, labelled, words
from interp.charts.plots import lines
from interp.charts.theme import Axis
from interp.families.counterfactuals import counterfactual
from interp.families.problem import Problem
from interp.model.hooks import Hook
from interp.model.interventions import patch
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.sentences import Span
from interp.stats.intervals import FRACTION, floats
from interp.stats.resamples import Resamples
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, result, tables_of
from interp.stats.tables import Row, Tables, columns

_LAYERS = 6
_LAST_STEP = 4
_WORD = re.compile(r"\S+")
_KEYS = ["kind", "span", "layer"]
_EFFECTS = dict.fromkeys(["logprob_change", "effect", "full_effect"], "float32")
_TABLE = columns(input=str, kind=str, span=str, step=int, layer=int, **_EFFECTS)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for trace in traces:
        # A prompt that came with the problem would be its counterfactual's too.
        problem = replace(trace.problem, prompt=None, given_messages=())
        rng = settings.rng(problem.id, "patching")
        if (other := counterfactual(problem, rng)) is None:
            continue
        clean, changed = _solve(model, problem), _solve(model, other)
        steps = range(2, min(len(clean.steps), len(changed.steps), _LAST_STEP) + 1)
        forks = [(step, fork) for step in steps if (fork := _fork(clean, changed, step))]
        if forks and model.fits(clean) and model.fits(changed):
            labels = {"problem_id": problem.id, "input": _changed_input(problem, other)}
            rows = _patch(model, clean, changed, *rng.choice(forks))
            yield "patching", [labels | row for row in rows]


def _solve(model: Model, problem: Problem) -> Trace:
    with_steps = replace(problem, prompter=replace(problem.prompter, trace=True))
    return model.trace(problem, with_steps.solution())


def _fork(clean: Trace, changed: Trace, step: int) -> tuple[int, int] | None:
    """In each, the position of the step's first token that the other does not have."""
    pairs = zip(*(span(t, t.steps[step - 1]) for t in (clean, changed)), strict=False)
    return next(((a, b) for a, b in pairs if clean.ids[a] != changed.ids[b]), None)


def _inputs(clean: Trace, changed: Trace) -> Iterator[tuple[Span, Span]]:
    """In both prompts, the clauses that give the inputs and any other part that was changed."""
    mine, theirs = (prompt_parts(trace.problem, trace.prompt) for trace in (clean, changed))
    for part in filter(theirs.__contains__, mine):
        differs = clean.prompt[slice(*mine[part])] != changed.prompt[slice(*theirs[part])]
        if differs or part.kind == "input":
            yield mine[part], theirs[part]


def _aligned(clean: Trace, changed: Trace, step: int) -> dict[int, int]:
    """Positions of a step or the inputs (0), paired from each word's end, since 9 can become 12."""
    pairs: dict[int, int] = {}
    for mine, theirs in (
        [(_line(clean, step), _line(changed, step))] if step else _inputs(clean, changed)
    ):
        for word, other in zip(_words(clean, mine), _words(changed, theirs), strict=False):
            pairs.update(zip(word[::-1], other[::-1], strict=False))
    return dict(sorted(pairs.items()))


def _line(trace: Trace, step: int) -> Span:
    written = trace.steps[step - 1]
    return len(trace.prompt) + written.start, len(trace.prompt) + written.end


def _words(trace: Trace, ends: Span) -> list[range]:
    """The positions of each word in a span that counts from the prompt's start."""
    words, origin = _WORD.finditer(trace.prompt + trace.text, *ends), len(trace.prompt)
    return [trace.tokens.overlapping(word.start() - origin, word.end() - origin) for word in words]


def _changed_input(problem: Problem, other: Problem) -> str | None:
    """Its name in a template, where it has one, and else among the problem's inputs."""
    assert problem.family is not None
    before, after = (problem.family.template_fields(p) | dict(p.inputs) for p in (problem, other))
    changed = (name for name in before if name != "question" and before[name] != after.get(name))
    return next(changed, None)


def _patch(
    model: Model, clean: Trace, changed: Trace, step: int, fork: Sequence[int]
) -> Iterator[Row]:
    reads = clean.problem.steps[step - 1].reads
    fetched = next((n for n in reads if clean.problem.values[n] != changed.problem.values[n]), "")
    # After the last block no other position reads a span, so a patch there could do nothing.
    layers = spaced_layers(model.layers - 1, _LAYERS)

    trials: list[tuple[Row, Hook]] = []
    for source in range(step):
        if not (pairs := _aligned(clean, changed, source)):
            continue
        places = [at(positions=pairs.values()), at(positions=pairs.keys())]
        theirs, mine = residuals(model, [changed, clean], places, layers)
        kind = "operand_step" if source == clean.problem.numbers.get(fetched) else "other_step"
        where = {"span": kind, "step": source} if source else {"span": "input"}
        patches = [("counterfactual", *item) for item in zip(layers, theirs, strict=True)]
        if source == step - 1:
            control = max(0, len(layers) - 2)
            patches.append(("identity", layers[control], mine[control]))
        for name, layer, values in patches:
            hook = patch(residual_site(layer), values, places[1])
            trials.append((where | {"kind": name, "layer": layer}, hook))

    before = [at(positions=position - 1) for position in fork]
    runs = model.logits(
        [changed, *[clean] * (len(trials) + 1)],
        [before[1], *[before[0]] * (len(trials) + 1)],
        [[], [], *([hook] for _, hook in trials)],
    )
    towards, away = changed.ids[fork[1]], clean.ids[fork[0]]
    goal, unpatched, *patched = [(logits[0, towards] - logits[0, away]).item() for logits in runs]
    for (labels, _), odds in zip(trials, patched, strict=True):
        change, full = odds - unpatched, goal - unpatched
        share = change / full if full else None
        yield labels | {"logprob_change": change, "full_effect": full, "effect": share}


def _patches(tables: Tables) -> pd.DataFrame:
    require(tables, "patching")
    rows = tables.read("patching").dropna(subset=["logprob_change", "full_effect"])
    return with_response(rows, tables)


@result(kind=str, span=str, layer=int, **ESTIMATE, logprob_change=float, full_effect=float)
def patching_effects(tables: Tables) -> Iterator[Row]:
    for key, group in _patches(tables).groupby(_KEYS):
        draws = Resamples(group["source_id"], tables.seed)
        change, full = floats(group["logprob_change"]), floats(group["full_effect"])
        means = {"logprob_change": change.mean(), "full_effect": full.mean()}
        # A mean of ratios would be ruled by the problems whose full effect is near zero.
        share = draws.summary(draws.ratio(change, full))
        yield dict(zip(_KEYS, key, strict=True)) | share | means


def claims(tables: Tables) -> Iterator[Claim]:
    """At the embedding, where a span holds only its own text. The figure has later layers."""
    where = {"kind": "counterfactual", "layer": -1, "span": "operand_step"}
    fields: Row = {"unit": FRACTION, "cases": "patches"}
    if "patching" in tables:
        statement = "the operand's step carries more of a changed input's effect than another step"
        pair = _patches(tables), where, where | {"span": "other_step"}
        yield from paired_claim(*pair, "patched_operand", statement, against="the latter", **fields)


_SHARE = Axis("Share of the full effect", reference=1)
_CHART = result_chart(
    "patching",
    "patching_effects",
    "Activation patching by layer and span",
    "A span's residual stream is taken from the same procedure with another input. At 1, that "
    "moves the model as far towards the executor's counterfactual value as the other input itself.",
    lambda rows: labelled(rows, span=words(rows["span"]), kind=rows["kind"], layer=rows["layer"]),
    lambda frame: lines(frame, "layer", LAYERS, _SHARE, "kind", "span", ("identity",)),
    lambda tables: _patches(tables)[["problem_id", "step", *_KEYS]],
)
ANALYSIS = Analysis(
    "patching",
    [Work("patching", measure, {"patching": _TABLE}, lambda size: Cost(60 * size.step, 400))],
    requires=["internals", "truth", "executor"],
    summarize=tables_of(patching_effects),
    claims=claims,
    figures={_CHART.name: _CHART},
)
