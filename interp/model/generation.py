"""From the arguments of `Model.generate` to an engine's requests, and back to traces."""

import math
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from interp.errors import InterpError, InterpWarning
from interp.families.problem import Problem
from interp.model.base import Engine, Prompt, Request
from interp.model.hooks import Hook, check_fired
from interp.model.trace import Trace
from interp.model.watcher import Watcher
from interp.text.loops import continue_loop

_THINKING_TOKENS = 4096


@dataclass(frozen=True)
class Options:
    """How to write one response."""

    prefill: str
    max_tokens: int | None
    stop: Sequence[str] | None
    temperature: float
    seed: int
    draft: bool | str

    def __post_init__(self) -> None:
        budget, warmth = self.max_tokens, self.temperature
        checks = {
            "prefill": (isinstance(self.prefill, str), "text"),
            "max_tokens": (
                budget is None or (isinstance(budget, Integral) and budget > 0),
                "a whole number above 0",
            ),
            "stop": (all(text and isinstance(text, str) for text in self.stop or ()), "some text"),
            "temperature": (isinstance(warmth, Real) and 0 <= warmth < math.inf, "0 or more"),
            "seed": (isinstance(self.seed, Integral), "a whole number"),
            "draft": (isinstance(self.draft, bool | str), "True, False or text"),
        }
        for name, (fine, wanted) in checks.items():
            if not fine:
                raise InterpError(f"`{name}` must be {wanted}, not {getattr(self, name)!r:.60}.")


def one_each(name: str, given: Any, count: int) -> list[Any]:
    """An argument that is one value for all, or a list with one for each."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given] * count
    if len(values := list(given)) != count:
        raise InterpError(f"`{name}` has {len(values)} entries for {count} traces.")
    return values


def spread_options(starts: Sequence[Trace], **given: Any) -> list[Options]:
    stop = given["stop"]
    if isinstance(stop, list | tuple) and all(isinstance(text, str) for text in stop):
        given["stop"] = [stop] * len(starts)
    columns = {name: one_each(name, value, len(starts)) for name, value in given.items()}
    columns["stop"] = [
        own if own is None or isinstance(own, list | tuple) else (own,) for own in columns["stop"]
    ]
    rows = zip(*columns.values(), strict=True)
    options = [Options(**dict(zip(columns, row, strict=True))) for row in rows]
    if isinstance(given["seed"], Iterable):
        return options
    # One seed for all: a problem's sample depends on no other problem, and its repeats differ.
    repeats: Counter[str] = Counter()
    for index, (start, own) in enumerate(zip(starts, options, strict=True)):
        if own.temperature:
            repeats[text := start.prompt + own.prefill] += 1
            seed = random.Random(f"{own.seed}/{repeats[text]}/{text!a}").getrandbits(31)
            options[index] = replace(own, seed=seed)
    return options


def generate(
    engine: Engine,
    sources: Sequence[Trace],
    options: Sequence[Options],
    hooks: Sequence[Sequence[Hook]],
) -> list[Trace]:
    """`sources` give each problem with its prompt, and perhaps an earlier response to it."""
    if engine.tokenizer is None and any(source.problem.prompt for source in sources):
        warnings.warn(
            "A server applies its own chat template, so it is sent each problem's messages and "
            "not its given prompt.",
            InterpWarning,
            stacklevel=3,
        )
    requests, starts = [], []
    for index, (source, own, hooked) in enumerate(zip(sources, options, hooks, strict=True)):
        problem = source.problem
        budget = own.max_tokens or source.max_tokens or token_budget(problem, engine.thinks)
        start = replace(source, text=own.prefill, prefill=own.prefill, max_tokens=int(budget))
        starts.append(start)
        requests.append(
            Request(
                Prompt(problem.messages, source.prompt),
                own.prefill,
                int(budget),
                tuple(problem.stop if own.stop is None else own.stop),
                float(own.temperature),
                int(own.seed),
                draft=_drafter(source, own),
                speculate=own.draft is not False,
                taps=Watcher(hooked, start, index) if hooked else None,
            )
        )
    traces = [
        replace(
            start,
            text=start.prefill + done.text,
            finish_reason=done.finish_reason,
            error=done.error,
            response_ids=done.ids,
            fired=[list(positions) for positions in done.fired] or [[] for _ in hooked],
        )
        for start, done, hooked in zip(starts, engine.generate(requests), hooks, strict=True)
    ]
    sound = [index for index, trace in enumerate(traces) if not trace.error]
    check_fired([hooks[index] for index in sound], [traces[index].fired for index in sound])
    return traces


def token_budget(problem: Problem, thinks: bool) -> int:
    """About twice what a written-out trace takes, and room for a thought."""
    return problem.budget + _THINKING_TOKENS * thinks


def _drafter(source: Trace, options: Options) -> Callable[[str], str] | None:
    """The expected text while the model keeps to it, else its loop, else the problem's guess."""
    if options.draft is False:
        return None
    expected = source.text if options.draft is True else options.draft
    guess = source.problem.drafter(options.prefill)

    def draft(continuation: str) -> str:
        text = options.prefill + continuation
        if expected and expected.startswith(text):
            return expected[len(text) :]
        return continue_loop(text) or (guess(continuation) if guess else "")

    return draft
