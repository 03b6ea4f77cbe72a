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

import torch

from interp.analyses.layout import spaced_layers
from interp.analyses.measurement import Attempt, Output, Settings
from interp.errors import InterpError
from interp.families.problem import Call
from interp.families.prompts import worked_solution
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Observation, Patch
from interp.model.tokens import Tokens

_LAYERS = 6
_LAST_STEP = 4


@dataclass(frozen=True)
class _Solved:
    """A prompt with its worked solution. Spans count from the solution's start."""

    text: str
    origin: int
    tokens: Tokens
    #: The inputs in the prompt (step 0), then each step's line.
    spans: list[tuple[int, int]]

    def words(self, step: int) -> list[range]:
        start, end = (self.origin + index for index in self.spans[step])
        found = re.compile(r"\S+").finditer(self.text, start, end)
        return [
            self.tokens.overlapping(m.start() - self.origin, m.end() - self.origin) for m in found
        ]


def measure(engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    for attempt in attempts:
        call = attempt.problem.call
        assert call is not None
        rng = settings.rng(attempt.id, "patching")
        name, twin = _twin(call, rng)
        try:
            own, other = (_solve(engine, attempt, c, settings) for c in (call, twin))
        except InterpError:
            continue
        steps = range(2, min(len(call.procedure), _LAST_STEP) + 1)
        forks = [(step, fork) for step in steps if (fork := _fork(own, other, step))]
        if forks and engine.fits(own.tokens.ids):
            step, fork = rng.choice(forks)
            asked = call.procedure.instructions[step - 1]
            fetched = (
                asked.right if call.values[asked.left] == twin.values[asked.left] else asked.left
            )
            rows = _patch(engine, own, other, step, fork, operand_step=fetched - 2)
            yield "patching", [{"problem_id": attempt.id, "input": name, **row} for row in rows]


def _twin(call: Call, rng: random.Random) -> tuple[str, Call]:
    name = rng.choice("xy")
    value = getattr(call, name)
    shift = rng.randint(1, 9)
    return name, replace(
        call, **{name: round(value - shift if value > shift else value + shift, 6)}
    )


def _solve(engine: HookedEngine, attempt: Attempt, call: Call, settings: Settings) -> _Solved:
    problem = replace(attempt.problem, call=call)
    prompt, solution = (
        engine.render(settings.prompter.messages(problem)).text,
        worked_solution(call),
    )
    # The inputs are wherever the prompt differs from one that has other inputs.
    probe = replace(problem, call=replace(call, x=-call.x - 1, y=-call.y - 1))
    different = engine.render(settings.prompter.messages(probe)).text
    first = len(commonprefix([prompt, different]))
    end = -len(commonprefix([prompt[::-1], different[::-1]]))
    while not prompt[end].isspace() and prompt[end] != "<":
        end += 1
    lines = [match.span() for match in re.finditer(r".+", solution)]
    tokens = engine.tokenizer.encode(prompt, solution)
    return _Solved(prompt + solution, len(prompt), tokens, [(first - len(prompt), end), *lines])


def _fork(own: _Solved, other: _Solved, step: int) -> tuple[int, int] | None:
    """In each sequence, the position of the step's first token that the other does not have."""
    spans = [solved.tokens.overlapping(*solved.spans[step]) for solved in (own, other)]
    pairs = zip(*spans, strict=False)
    return next(((a, b) for a, b in pairs if own.tokens.ids[a] != other.tokens.ids[b]), None)


def _align(own: _Solved, other: _Solved, step: int) -> dict[int, int]:
    """Positions of a span, paired word by word and from each word's end, since 9 can become 12."""
    words = zip(own.words(step), other.words(step), strict=True)
    return {a: b for mine, theirs in words for a, b in zip(mine[::-1], theirs[::-1], strict=False)}


def _patch(
    engine: HookedEngine,
    own: _Solved,
    other: _Solved,
    step: int,
    fork: tuple[int, int],
    operand_step: int,
) -> Iterator[dict[str, object]]:
    ids, twin_ids = own.tokens.ids[: fork[0]], other.tokens.ids[: fork[1]]
    choices = torch.tensor([other.tokens.ids[fork[1]], own.tokens.ids[fork[0]]])
    last = engine.anatomy.layers - 1
    # After the last block no other position reads a span, so a patch there could do nothing.
    layers = spaced_layers(last, _LAYERS)

    trials: list[tuple[dict[str, object], Patch]] = []
    for source in range(step):
        pairs = _align(own, other, source)
        asked = [
            Observation(twin_ids, [*pairs.values()], layers),
            Observation(ids, [*pairs], layers[-2:]),
        ]
        theirs, mine = engine.observe(asked)
        kind = "operand_step" if source == operand_step else "other_step"
        span = {"span": kind, "step": source} if source else {"span": "input"}
        for layer, values in zip(layers, theirs.residuals, strict=True):
            trials.append((span | {"kind": "counterfactual"}, Patch(layer, [*pairs], values)))
        if source == step - 1:
            trials.append(
                (span | {"kind": "identity"}, Patch(layers[-2], [*pairs], mine.residuals[0]))
            )

    runs = [(ids, None), (twin_ids, None), *((ids, patch) for _, patch in trials)]
    seen = engine.observe([Observation(s, [len(s) - 1], [last], edit=patch) for s, patch in runs])
    residuals = torch.cat([observed.residuals[0] for observed in seen])
    rows = torch.arange(len(runs)).repeat_interleave(2)
    logprob = engine.read(residuals, rows, choices.repeat(len(runs))).logprob.view(-1, 2)
    clean, twin, *patched = (logprob[:, 0] - logprob[:, 1]).tolist()
    for (labels, patch), odds in zip(trials, patched, strict=True):
        change, full = odds - clean, twin - clean
        effects = {
            "logprob_change": change,
            "full_effect": full,
            "effect": change / full if full else None,
        }
        yield labels | {"layer": patch.layer} | effects
