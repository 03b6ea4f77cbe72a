"""The lens: at which layer can a value, or the answer, be read off the residual stream?"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa

from interp.analyses.layout import batches, residuals
from interp.analyses.work import INT, SINGLE, TEXT, Cost, Output, Settings, Size, Work, columns
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.text.editing import Editor
from interp.text.reading import WrittenStep
from interp.text.values import Value, is_finite

_TOP_TOKENS = 3
_TABLE = columns(
    step=INT,
    layer=INT,
    lens=TEXT,
    target=TEXT,
    logprob=SINGLE,
    rank=INT,
    text=TEXT,
    top_tokens=pa.list_(TEXT),
)
TABLES = {"lens": _TABLE, "answer_lens": _TABLE}


@dataclass(frozen=True)
class Lens:
    """`translate` maps the residual stream at `layers` before the model's own output head."""

    name: str
    layers: Sequence[int]
    translate: Callable[[Any], Any] = lambda residuals: residuals


@dataclass(frozen=True)
class _Target:
    """A `text` that occupies the positions `span` of `trace`, and the row that reports on it."""

    table: str
    step: int | None
    name: str
    text: str
    trace: Trace
    span: range


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, lens: Lens | None = None
) -> Output:
    lens = lens or Lens("logit", range(-1, model.layers))
    for batch in batches(traces, lambda trace: [*trace.steps, None]):
        targets = [
            target
            for trace, steps in batch
            for step in steps
            for target in _Targets(model, trace, settings).at(step)
            if target.span
        ]
        if targets:
            yield from _read(model, targets, lens)


@dataclass(frozen=True)
class _Targets:
    model: Model
    trace: Trace
    settings: Settings

    def at(self, step: WrittenStep | None) -> Iterator[_Target]:
        """A step's value and the answer as if it came next; for None, the real answer."""
        editor = Editor.of(self.trace.reading)
        if step is None:
            if editor:
                yield from self._written(
                    "answer_lens", None, editor.answer.start, editor.answer.end
                )
            return
        if step.value_start is not None and step.value_end is not None:
            yield from self._written("lens", step.number, step.value_start, step.value_end)
        if editor and step in editor.steps:
            answer = editor.written_answer
            texts = {"written": answer, "decoy": self._decoy(answer, None)}
            lead = editor.cue(self.trace.text[: step.end])
            yield from self._instead("answer_lens", step.number, lead, texts)

    def _truth(self, step: int | None) -> Value | None:
        problem = self.trace.problem
        if step is None:
            return problem.answer
        return problem.steps[step - 1].value if problem.steps else None

    def _written(self, table: str, step: int | None, start: int, end: int) -> Iterator[_Target]:
        """What the response has there, then the truth and a decoy in its place."""
        written, positions = self.trace.text[start:end], self.trace.tokens.overlapping(start, end)
        yield _Target(table, step, "written", written, self.trace, positions)
        expected = _spell(self._truth(step), written)
        if expected == written:
            yield _Target(table, step, "expected", written, self.trace, positions)
        others = {"expected": "" if expected == written else expected}
        others["decoy"] = self._decoy(written, step)
        yield from self._instead(table, step, self.trace.text[:start], others)

    def _instead(
        self, table: str, step: int | None, lead: str, texts: dict[str, str]
    ) -> Iterator[_Target]:
        for name, text in texts.items():
            if text and self.model.fits(other := self.model.trace(self.trace, lead + text)):
                span = other.tokens.overlapping(len(lead), len(lead + text))
                yield _Target(table, step, name, text, other, span)

    def _decoy(self, written: str, step: int | None) -> str:
        """Of the same form, but neither what was written nor, if possible, the truth."""
        problem = self.trace.problem
        rng = self.settings.rng(problem.id, "decoy", step)
        if step is None and problem.labels:
            options = [label for label in problem.labels if label.lower() != written.lower()]
        else:
            options = [problem.other_value(step, written, rng, True) or "" for _ in range(8)]
        truth = str(self._truth(step if problem.steps else None))
        return rng.choice([option for option in options if option != truth] or options)


def _spell(truth: Value | None, written: str) -> str:
    """The truth as the model would write it: to as many decimals as it used, if any."""
    if truth is None or not (isinstance(truth, str) or is_finite(truth)):
        return ""
    if isinstance(truth, str):
        return written if written.lower() == truth.lower() else truth
    decimals = written.partition(".")[2]
    if decimals.isdigit() and abs(truth) < 1e15:
        return f"{truth:.{len(decimals)}f}"
    return str(truth) if isinstance(truth, int) else f"{truth:.6g}"


def _read(model: Model, targets: Sequence[_Target], lens: Lens) -> Output:
    """Score every token of every target at every layer. Targets share what positions they can."""
    import torch

    known: dict[tuple[int, ...], int] = {}
    traces, places, rows = [], [], []
    for target in targets:
        prefixes = [tuple(target.trace.ids[:position]) for position in target.span]
        if new := [len(prefix) - 1 for prefix in prefixes if prefix not in known]:
            traces.append(target.trace)
            places.append(at(positions=new))
        rows += [known.setdefault(prefix, len(known)) for prefix in prefixes]
    states = lens.translate(torch.cat(residuals(model, traces, places, lens.layers), dim=1))
    tokens = [target.trace.ids[position] for target in targets for position in target.span]
    readout = model.readout(states, tokens, rows, top=_TOP_TOKENS)
    spell = cache(lambda token: model.decode([token]))

    bounds = pairwise(accumulate((len(target.span) for target in targets), initial=0))
    for target, (first, end) in zip(targets, bounds, strict=True):
        labels = {"problem_id": target.trace.problem.id, "step": target.step, "lens": lens.name}
        labels |= {"target": target.name, "text": target.text}
        found: dict[str, list[Any]] = {key: [own] * len(lens.layers) for key, own in labels.items()}
        found["layer"] = list(lens.layers)
        found["logprob"] = readout.logprob[:, first:end].sum(1).tolist()
        ranks = readout.rank[:, first:end].amax(1).tolist()
        # An overflow gives NaN, which has no rank.
        scored = zip(ranks, found["logprob"], strict=True)
        found["rank"] = [None if math.isnan(logprob) else rank for rank, logprob in scored]
        if target.name == "written":
            best = readout.top[:, rows[first]].tolist()
            found["top_tokens"] = [list(map(spell, ids)) for ids in best]
        yield target.table, found


def cost(size: Size) -> Cost:
    # Unembedding a position at every layer takes about as long as four tokens.
    return Cost(40 * size.steps, 100 * size.steps * size.layers)


LENS = Work("lens", measure, TABLES, cost, marks={"lens": ["logit"]})
