"""From the arguments of `Model.generate` to an engine's requests, and back to traces."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from interp.errors import InterpError, notify
from interp.families.problem import Problem
from interp.families.scoring.execution import ends_in_loop
from interp.model.base import Completion, Engine, Prompt, Request
from interp.model.hooks import Hook, check_fired
from interp.model.trace import Trace
from interp.model.watcher import Watcher
from interp.reading.loops import continue_loop

_THINKING_TOKENS = 4096
_CAP, _THINKING_CAP = 4096, 32768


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
        stops if stops is None or isinstance(stops, list | tuple) else (stops,)
        for stops in columns["stop"]
    ]
    rows = zip(*columns.values(), strict=True)
    options = [Options(**dict(zip(columns, row, strict=True))) for row in rows]
    if isinstance(given["seed"], Iterable):
        return options
    # One seed for all: a problem's sample depends on no other problem, and its repeats differ.
    repeats: Counter[str] = Counter()
    for index, (start, chosen) in enumerate(zip(starts, options, strict=True)):
        if chosen.temperature:
            repeats[text := start.prompt + chosen.prefill] += 1
            seed = random.Random(f"{chosen.seed}/{repeats[text]}/{text!a}").getrandbits(31)
            options[index] = replace(chosen, seed=seed)
    return options


def generate(
    engine: Engine,
    sources: Sequence[Trace],
    options: Sequence[Options],
    hooks: Sequence[Sequence[Hook]],
) -> list[Trace]:
    """`sources` give each problem with its prompt, and perhaps an earlier response to it."""
    problems = [source.problem for source in sources]
    if engine.tokenizer is None and any(p.prompt and not p.given_messages for p in problems):
        notify(
            "A server applies its chosen chat template, so it is sent each problem's messages and "
            "not its given prompt."
        )
    asked = enumerate(zip(sources, options, hooks, strict=True))
    unfinished = responses = [_Response(engine, index, *each) for index, each in asked]
    while unfinished:
        requests = [response.request() for response in unfinished]
        if engine.logged:
            requests = list(map(engine.logged, requests))
        pairs = zip(unfinished, engine.generate(requests), strict=True)
        unfinished = [response for response, done in pairs if response.extend(done)]
    traces = [response.trace for response in responses]
    sound = [index for index, trace in enumerate(traces) if not trace.error]
    finished = [traces[index] for index in sound]
    check_fired([hooks[index] for index in sound], [trace.fired for trace in finished], finished)
    return traces


class _Response:
    """A response being written. Its budget starts small and doubles, so a loop costs little.

    An engine that cannot go on in place is asked again, and writes the response from its start.
    """

    def __init__(
        self, engine: Engine, index: int, source: Trace, options: Options, hooks: Sequence[Hook]
    ):
        self._index, self._source, self._options, self._hooks = index, source, options, hooks
        limit = options.max_tokens or source.max_tokens
        self._cap = int(limit or token_cap(source.problem, engine.thinks))
        at_once = limit or _may_vary(engine, options)
        self._budget = self._cap if at_once else token_budget(source.problem, engine.thinks)
        self._start = replace(
            source, text=options.prefill, prefill=options.prefill, max_tokens=limit
        )
        self.trace = self._start

    def request(self) -> Request:
        source, options = self._source, self._options
        taps = Watcher(self._hooks, self._start, self._index) if self._hooks else None
        return Request(
            Prompt(source.problem.messages, source.prompt),
            options.prefill,
            self._budget,
            tuple(source.problem.stop if options.stop is None else options.stop),
            float(options.temperature),
            int(options.seed),
            draft=_drafter(source, options),
            speculate=options.draft is not False and (taps is None or taps.allows_drafts),
            taps=taps,
            extend=self.extend,
            cap=self._cap,
        )

    def extend(self, done: Completion) -> int:
        """Take what is written so far, and return a larger budget if it needs one, or else 0."""
        start, earlier = self._start, self.trace
        self.trace = trace = replace(
            start,
            text=start.prefill + done.text,
            finish_reason=done.finish_reason,
            error=done.error,
            response_ids=done.ids,
            fired=[list(positions) for positions in done.fired] or [[] for _ in self._hooks],
        )
        if self._budget >= self._cap or not _needs_room(trace, earlier):
            return 0
        if (start.prefill or self._hooks) and _has_derailed(trace, self._source):
            return 0
        self._budget = min(2 * self._budget, self._cap)
        return self._budget


def token_budget(problem: Problem, thinks: bool) -> int:
    """About twice what a written-out trace takes, and room for a thought."""
    return problem.budget + _THINKING_TOKENS * thinks


def token_cap(problem: Problem, thinks: bool) -> int:
    """How long a response may grow when no budget is given."""
    return max(_THINKING_CAP if thinks else _CAP, 4 * problem.budget + _THINKING_TOKENS * thinks)


def _may_vary(engine: Engine, options: Options) -> bool:
    """Whether a second try could be another sample, so that retrying would favour short ones."""
    return engine.tokenizer is None and bool(options.temperature or not engine.greedy)


def _needs_room(trace: Trace, earlier: Trace) -> bool:
    """Whether the response was cut off while still at work, and a larger budget may help."""
    if trace.finish_reason != "length":
        return False
    # A text that did not grow has filled the context. An empty one may hide a thought.
    if trace.continuation and trace.text == earlier.text:
        return False
    reading, length = trace.reading, len(trace.problem.steps)
    if not reading.cut_off or ends_in_loop(trace.text):
        return False
    if length and len(reading.steps) > 2 * length:
        return False  # It counts on past the procedure's end, which is a loop too.
    answered = reading.answer is not None and reading.answer.rule == "tag"
    return not (answered and len(reading.steps) >= length * trace.problem.prompter.trace)


def _has_derailed(trace: Trace, original: Trace) -> bool:
    """Whether an intervention has left the model writing on and on, with no step any more.

    Such babble seldom loops exactly. A wordy model gets twice the room of its `original` work.
    """
    if not (trace.problem.steps and original.text):
        return False
    answer = original.reading.answer
    room = 2 * max([answer.end if answer else 0, *(step.end for step in original.steps)])
    halfway = len(trace.text) - len(trace.continuation) // 2
    return len(trace.continuation) > room and not any(step.end > halfway for step in trace.steps)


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
