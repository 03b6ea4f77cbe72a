"""Activation patching between a procedure and its twin, which differs in one input.

Both get their worked solution, up to the first token of one step at which the two part. That
token is in a restated operand. The executor says what it is in each, and a patch is scored by how
far it moves the odds from the one to the other.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from jaxtyping import Float

from interp.analyses.framework.work import (
    INT,
    SINGLE,
    TEXT,
    Cost,
    Output,
    Row,
    Settings,
    Work,
    columns,
)
from interp.analyses.signals.layout import Tensor, residual_site, residuals, spaced_layers, span
from interp.families.problem import Problem
from interp.model.hooks import Hook
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace

_LAYERS = 6
_LAST_STEP = 4
# So many twins are drawn to find all the places in a prompt that state an input.
_PROBES = 24
_TABLE = columns(
    input=TEXT,
    kind=TEXT,
    span=TEXT,
    step=INT,
    layer=INT,
    logprob_change=SINGLE,
    effect=SINGLE,
    full_effect=SINGLE,
)


@dataclass(frozen=True)
class _Pair:
    """A problem and its twin, each solved. Their prompts share all but the `inputs`.

    That is a slice of either prompt, counted from its start and from its end.
    """

    own: Trace
    other: Trace
    inputs: slice

    def fork(self, step: int) -> tuple[int, int] | None:
        """In each, the position of the step's first token that the other does not have."""
        pairs = zip(*(span(t, t.steps[step - 1]) for t in (self.own, self.other)), strict=False)
        return next(((a, b) for a, b in pairs if self.own.ids[a] != self.other.ids[b]), None)

    def align(self, step: int) -> dict[int, int]:
        """Positions paired word by word and from each word's end, since 9 can become 12."""
        words = zip(self._words(self.own, step), self._words(self.other, step), strict=False)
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
        found = re.compile(r"\S+").finditer(text, start, end)
        return [trace.tokens.overlapping(m.start() - origin, m.end() - origin) for m in found]


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for trace in traces:
        # A prompt that came with the problem would be its twin's too.
        problem = replace(trace.problem, prompt=None, given_messages=())
        rng = settings.rng(problem.id, "patching")
        if (twin := problem.twin(rng)) is None:
            continue
        own, other = _solve(model, problem), _solve(model, twin)
        pair = _Pair(own, other, _input_slice(model, own, other))
        steps = range(2, min(len(own.steps), len(other.steps), _LAST_STEP) + 1)
        forks = [(step, fork) for step in steps if (fork := pair.fork(step))]
        if forks and model.fits(own) and model.fits(other):
            labels = {"problem_id": problem.id, "input": _changed_input(problem, twin)}
            yield "patching", [labels | row for row in _patch(model, pair, *rng.choice(forks))]


def _solve(model: Model, problem: Problem) -> Trace:
    with_steps = replace(problem, prompter=replace(problem.prompter, trace=True))
    return model.trace(problem, with_steps.solution())


def _input_slice(model: Model, own: Trace, other: Trace) -> slice:
    """The inputs are wherever the prompt differs from those of its twins."""
    rng = random.Random(0)
    twins = filter(None, (own.problem.twin(rng) for _ in range(_PROBES)))
    prompts = [own.prompt, other.prompt, *(model.trace(twin, "").prompt for twin in twins)]
    start, end = len(commonprefix(prompts)), -len(commonprefix([text[::-1] for text in prompts]))
    while start and not own.prompt[start - 1].isspace():
        start -= 1
    while end and not own.prompt[end].isspace() and own.prompt[end] != "<":
        end += 1
    return slice(start, end or None)


def _changed_input(problem: Problem, twin: Problem) -> str | None:
    """Its name in a template, where it has one, and else among the problem's inputs."""
    assert problem.family is not None
    before, after = (problem.family.template_fields(p) | dict(p.inputs) for p in (problem, twin))
    changed = (name for name in before if name != "question" and before[name] != after.get(name))
    return next(changed, None)


def _patch(model: Model, pair: _Pair, step: int, fork: tuple[int, int]) -> Iterator[Row]:
    own, other = pair.own, pair.other
    reads = own.problem.steps[step - 1].reads
    fetched = next((n for n in reads if own.problem.values[n] != other.problem.values[n]), "")
    # After the last block no other position reads a span, so a patch there could do nothing.
    layers = spaced_layers(model.layers - 1, _LAYERS)

    trials: list[tuple[Row, Hook]] = []
    for source in range(step):
        if not (pairs := pair.align(source)):
            continue
        places = [at(positions=pairs.values()), at(positions=pairs.keys())]
        theirs, mine = residuals(model, [other, own], places, layers)
        kind = "operand_step" if source == own.problem.numbers.get(fetched) else "other_step"
        where = {"span": kind, "step": source} if source else {"span": "input"}
        patches = [("counterfactual", *item) for item in zip(layers, theirs, strict=True)]
        if source == step - 1:
            control = max(0, len(layers) - 2)
            patches.append(("identity", layers[control], mine[control]))
        for name, layer, values in patches:
            trials.append(
                (where | {"kind": name, "layer": layer}, _replacing(layer, pairs, values))
            )

    before = [at(positions=position - 1) for position in fork]
    found = model.logits(
        [other, *[own] * (len(trials) + 1)],
        [before[1], *[before[0]] * (len(trials) + 1)],
        [[], [], *([hook] for _, hook in trials)],
    )
    towards, away = other.ids[fork[1]], own.ids[fork[0]]
    twin, clean, *patched = [(logits[0, towards] - logits[0, away]).item() for logits in found]
    for (labels, _), odds in zip(trials, patched, strict=True):
        change, full = odds - clean, twin - clean
        share = change / full if full else None
        yield labels | {"logprob_change": change, "full_effect": full, "effect": share}


def _replacing(layer: int, pairs: dict[int, int], values: Float[Tensor, "pos d_model"]) -> Hook:
    return Hook(residual_site(layer), lambda _, info: values[info.rows], at(positions=pairs.keys()))


PATCHING = Work("patching", measure, {"patching": _TABLE}, lambda size: Cost(60 * size.step, 400))
