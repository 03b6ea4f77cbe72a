"""The lens: at which layer can a value, or the answer, be read off the residual stream?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from einops import rearrange

from interp.analyses.layout import Layout, chunks, layouts
from interp.analyses.measurement import Attempt, Output, Settings
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.lenses import LOGIT_LENS, Lens
from interp.model.engine.observation import Observation
from interp.text.editing import Editor, other_value
from interp.text.values import Number, is_finite

_TOP_TOKENS = 3


@dataclass(frozen=True)
class Target:
    """A `text` that occupies the positions `span` of `ids`, and the row that reports on it."""

    table: str
    step: int | None
    name: str
    text: str
    ids: Sequence[int]
    span: range


def measure(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, lens: Lens = LOGIT_LENS
) -> Output:
    for layout in layouts(engine, attempts):
        for steps in chunks([*layout.attempt.steps, None]):
            numbers = [step.number if step else None for step in steps]
            targets = [t for n in numbers for t in _Targets(engine, layout, settings).at(n)]
            yield from _read(engine, layout.attempt.id, targets, lens)


@dataclass(frozen=True)
class _Targets:
    engine: HookedEngine
    layout: Layout
    settings: Settings

    def at(self, number: int | None) -> Iterator[Target]:
        """A step's value and the answer as if it came next; for None, the real answer."""
        attempt = self.layout.attempt
        call, editor = attempt.problem.call, Editor.of(attempt.trace)
        if number is None:
            if answer := attempt.trace.answer:
                span = answer.start, answer.end
                yield from self._written("answer_lens", None, span, attempt.problem.expected)
            return
        step = next(step for step in attempt.steps if step.number == number)
        if step.value_start is not None and step.value_end is not None:
            truth = call.values[number + 2] if call else None
            yield from self._written("lens", number, (step.value_start, step.value_end), truth)
        if editor and step in editor.steps:
            lead = editor.cue(attempt.trace.text[: step.end])
            texts = {"written": editor.written_answer}
            texts["decoy"] = self._decoy(editor.written_answer, None)
            yield from self._instead("answer_lens", number, lead, texts)

    def _written(
        self, table: str, step: int | None, span: tuple[int, int], truth: Number | str | None
    ) -> Iterator[Target]:
        """What the response has at `span`, then the truth and a decoy in its place."""
        tokens, text = self.layout.tokens, self.layout.attempt.trace.text
        written, positions = text[slice(*span)], tokens.overlapping(*span)
        yield Target(table, step, "written", written, tokens.ids, positions)
        expected = _spell(truth, written)
        if expected == written:
            yield Target(table, step, "expected", written, tokens.ids, positions)
        others = {"expected": "" if expected == written else expected}
        others["decoy"] = self._decoy(written, step)
        yield from self._instead(table, step, text[: span[0]], others)

    def _instead(
        self, table: str, step: int | None, lead: str, texts: dict[str, str]
    ) -> Iterator[Target]:
        for name, text in texts.items():
            tokens = self.engine.tokenizer.encode(self.layout.attempt.prompt.text, lead + text)
            if text and self.engine.fits(tokens.ids):
                span = tokens.overlapping(len(lead), len(lead + text))
                yield Target(table, step, name, text, tokens.ids, span)

    def _decoy(self, written: str, step: int | None) -> str:
        """Of the same form, but neither what was written nor, if possible, the truth."""
        problem = self.layout.attempt.problem
        rng = self.settings.rng(self.layout.attempt.id, "decoy", step)
        if step is None and problem.labels:
            options = [label for label in problem.labels if label.lower() != written.lower()]
        else:
            options = [other_value(written, rng, every_digit=True) or "" for _ in range(8)]
        truth = problem.call.values[step + 2] if problem.call and step else problem.expected
        return rng.choice([option for option in options if option != str(truth)] or options)


def _spell(truth: Number | str | None, written: str) -> str:
    """The truth as the model would write it: to as many decimals as it used, if any."""
    if truth is None or not (isinstance(truth, str) or is_finite(truth)):
        return ""
    if isinstance(truth, str):
        return written if written.lower() == truth.lower() else truth
    decimals = written.partition(".")[2]
    if decimals.isdigit() and abs(truth) < 1e15:
        return f"{truth:.{len(decimals)}f}"
    return str(truth) if isinstance(truth, int) else f"{truth:.6g}"


def _read(engine: HookedEngine, problem_id: str, targets: Sequence[Target], lens: Lens) -> Output:
    """Score every token of every target at every layer. Targets share what positions they can."""
    if not targets:
        return
    layers = lens.layers or range(-1, engine.anatomy.layers)
    places: dict[tuple[int, ...], int] = {}
    observations, rows = [], []
    for target in targets:
        prefixes = [tuple(target.ids[:position]) for position in target.span]
        new = [len(prefix) - 1 for prefix in prefixes if prefix not in places]
        rows += [places.setdefault(prefix, len(places)) for prefix in prefixes]
        observations.append(Observation(target.ids, new, layers))
    residuals = torch.cat([seen.residuals for seen in engine.observe(observations)], dim=1)

    tokens = torch.tensor([target.ids[position] for target in targets for position in target.span])
    offsets = torch.arange(len(layers))[:, None] * len(places)
    readout = engine.read(
        rearrange(lens.translate(residuals), "layer pos d_model -> (layer pos) d_model"),
        (torch.tensor(rows) + offsets).flatten(),
        tokens.repeat(len(layers)),
        top=_TOP_TOKENS,
    )
    logprob, rank = (values.view(len(layers), -1) for values in (readout.logprob, readout.rank))
    top = readout.top.view(len(layers), len(places), -1)

    bounds = pairwise(accumulate((len(target.span) for target in targets), initial=0))
    for target, (first, end) in zip(targets, bounds, strict=True):
        labels = {"problem_id": problem_id, "step": target.step, "lens": lens.name}
        labels |= {"target": target.name, "text": target.text}
        columns: dict[str, list[object]] = {
            name: [label] * len(layers) for name, label in labels.items()
        }
        columns["layer"] = list(layers)
        columns["logprob"] = logprob[:, first:end].sum(1).tolist()
        columns["rank"] = rank[:, first:end].amax(1).tolist()
        if target.name == "written":
            best = top[:, rows[first]].tolist()
            columns["top_tokens"] = [[engine.tokenizer.decode([t]) for t in ids] for ids in best]
        yield target.table, columns
