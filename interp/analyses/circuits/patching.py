"""Activation patching between a procedure and a counterfactual that differs in one input.

Both get their worked solution, up to the first token of one step at which the two part. That
token is in a restated operand. The executor says what it is in each, and a patch is scored by how
far it moves the odds from the one to the other.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os.path import commonprefix

import pandas as pd

from interp.analyses.circuits.estimates import claim_at, estimate_at
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.analyses.signals.layout import residual_site, residuals, spaced_layers, span
from interp.charts.chart import result_chart
from interp.charts.frames import LAYERS, labelled, words
from interp.charts.theme import Axis, lines
from interp.families.counterfactuals import counterfactual
from interp.families.problem import Problem
from interp.model.hooks import Hook
from interp.model.interventions import patch
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.intervals import FRACTION, floats
from interp.stats.resamples import Resamples
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, result, tables_of
from interp.stats.tables import Row, Tables, columns

_LAYERS = 6
_LAST_STEP = 4
# So many counterfactuals are drawn to find all the places in a prompt that state an input.
_PROBES = 24
_KEYS = ["kind", "span", "layer"]
_TABLE = columns(
    input=str,
    kind=str,
    span=str,
    step=int,
    layer=int,
    logprob_change="float32",
    effect="float32",
    full_effect="float32",
)


@dataclass(frozen=True)
class _Pair:
    """A problem and its counterfactual, each solved. Their prompts share all but the `inputs`.

    That is a slice of either prompt, counted from its start and from its end.
    """

    clean: Trace
    changed: Trace
    inputs: slice

    def fork(self, step: int) -> tuple[int, int] | None:
        """In each, the position of the step's first token that the other does not have."""
        pairs = zip(*(span(t, t.steps[step - 1]) for t in (self.clean, self.changed)), strict=False)
        return next(((a, b) for a, b in pairs if self.clean.ids[a] != self.changed.ids[b]), None)

    def align(self, step: int) -> dict[int, int]:
        """Positions paired word by word and from each word's end, since 9 can become 12."""
        words = zip(self._words(self.clean, step), self._words(self.changed, step), strict=False)
        pairs = (zip(mine[::-1], theirs[::-1], strict=False) for mine, theirs in words)
        return dict(sorted(dict(pair for word in pairs for pair in word).items()))

    def _words(self, trace: Trace, step: int) -> list[range]:
        """Step 0 stands for the inputs."""
        if step:
            text, origin = trace.text, 0
            start, end = trace.steps[step - 1].start, trace.steps[step - 1].end
        else:
            text, origin = trace.prompt, len(trace.prompt)
            start, end, _ = self.inputs.indices(origin)
        matches = re.compile(r"\S+").finditer(text, start, end)
        return [trace.tokens.overlapping(m.start() - origin, m.end() - origin) for m in matches]


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for trace in traces:
        # A prompt that came with the problem would be its counterfactual's too.
        problem = replace(trace.problem, prompt=None, given_messages=())
        rng = settings.rng(problem.id, "patching")
        if (other := counterfactual(problem, rng)) is None:
            continue
        clean, changed = _solve(model, problem), _solve(model, other)
        pair = _Pair(clean, changed, _input_slice(model, clean, changed))
        steps = range(2, min(len(clean.steps), len(changed.steps), _LAST_STEP) + 1)
        forks = [(step, fork) for step in steps if (fork := pair.fork(step))]
        if forks and model.fits(clean) and model.fits(changed):
            labels = {"problem_id": problem.id, "input": _changed_input(problem, other)}
            yield "patching", [labels | row for row in _patch(model, pair, *rng.choice(forks))]


def _solve(model: Model, problem: Problem) -> Trace:
    with_steps = replace(problem, prompter=replace(problem.prompter, trace=True))
    return model.trace(problem, with_steps.solution())


def _input_slice(model: Model, clean: Trace, changed: Trace) -> slice:
    """The inputs are wherever the prompt differs from those of its counterfactuals."""
    rng = random.Random(0)
    others = filter(None, (counterfactual(clean.problem, rng) for _ in range(_PROBES)))
    prompts = [clean.prompt, changed.prompt, *(model.trace(other, "").prompt for other in others)]
    start, end = len(commonprefix(prompts)), -len(commonprefix([text[::-1] for text in prompts]))
    while start and not clean.prompt[start - 1].isspace():
        start -= 1
    while end and not clean.prompt[end].isspace() and clean.prompt[end] != "<":
        end += 1
    return slice(start, end or None)


def _changed_input(problem: Problem, other: Problem) -> str | None:
    """Its name in a template, where it has one, and else among the problem's inputs."""
    assert problem.family is not None
    before, after = (problem.family.template_fields(p) | dict(p.inputs) for p in (problem, other))
    changed = (name for name in before if name != "question" and before[name] != after.get(name))
    return next(changed, None)


def _patch(model: Model, pair: _Pair, step: int, fork: tuple[int, int]) -> Iterator[Row]:
    clean, changed = pair.clean, pair.changed
    reads = clean.problem.steps[step - 1].reads
    fetched = next((n for n in reads if clean.problem.values[n] != changed.problem.values[n]), "")
    # After the last block no other position reads a span, so a patch there could do nothing.
    layers = spaced_layers(model.layers - 1, _LAYERS)

    trials: list[tuple[Row, Hook]] = []
    for source in range(step):
        if not (pairs := pair.align(source)):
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
    patched = {"kind": "counterfactual", "layer": -1}
    claim = partial(claim_at, tables, "patching_effects", unit=FRACTION, cases="patches")
    if control := estimate_at(tables, "patching_effects", patched | {"span": "other_step"}):
        statement = "the operand's step carries more of a changed input's effect than another step"
        where = patched | {"span": "operand_step"}
        yield from claim(where, "patched_operand", statement, control=control, against="the latter")
    statement = "the prompt's inputs themselves carry part of a changed input's effect"
    yield from claim(patched | {"span": "input"}, "patched_input", statement, control=0.0)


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
