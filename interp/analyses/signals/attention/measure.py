"""Attention as mass on spans: from each step, and from the answer."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from interp.analyses.framework.work import Cost, Output, Settings, Work, grid
from interp.analyses.signals.layout import (
    batches,
    boundary,
    instructions,
    operand_steps,
    queries,
    span,
)
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.editing import Editor
from interp.reading.response import WrittenStep
from interp.stats.tables import columns

_SPANS = ("instruction", "operands", "other_steps", "own_step", "prompt", "sink", "other")
_TABLES = {
    "answer_attention": columns(step=int, layer=int, mass="float32", shuffled_mass="float32"),
    "step_attention": columns(step=int, source=int, layer=int, mass="float32"),
    "head_attention": columns(
        step=int, query=str, layer=int, head=int, **dict.fromkeys(_SPANS, "float32")
    ),
}

Group = tuple[str, int]
Mass = dict[Group, Float[np.ndarray, "layer head"]]


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for batch in batches(traces, lambda trace: trace.steps):
        yield from _from_steps(model, batch)
    yield from _from_answers(model, traces, settings)


def _from_steps(model: Model, batch: Sequence[tuple[Trace, Sequence[WrittenStep]]]) -> Output:
    """`head_attention` and `step_attention`."""
    traces = [trace for trace, _ in batch]
    keys = list(map(_key_groups, traces))
    asked = [
        {
            (step, name): positions
            for step in steps
            for name, positions in (queries(trace, step) | {"whole": span(trace, step)}).items()
            if name != "before_values"
        }
        for trace, steps in batch
    ]
    measured = model.attention(
        traces,
        [at(positions=list(starts.values())) for starts in asked],
        [at(positions=list(groups.values())) for groups in keys],
    )

    layers = {"layer": model.attention_layers}
    for trace, starts, groups, attention in zip(traces, asked, keys, measured, strict=True):
        masses = np.moveaxis(attention.cpu().numpy(), (2, 3), (0, 1))
        for (step, query), by_group in zip(starts, masses, strict=True):
            mass = dict(zip(groups, by_group, strict=True))
            labels = {"problem_id": trace.problem.id, "step": step.number}
            if query != "whole":
                axes = layers | {"head": list(range(model.heads))}
                shares = _shares(trace, step, mass)
                yield "head_attention", grid(axes, **labels, query=query, **shares)
            elif sources := [s.number for s in trace.steps if s.start < step.start]:
                means = np.stack([mass["step", source].mean(1) for source in sources])
                yield "step_attention", grid({"source": sources} | layers, **labels, mass=means)


def _key_groups(trace: Trace) -> dict[Group, list[int]]:
    """Every position in exactly one group, so that a head's masses sum to 1."""
    prompt_length = boundary(trace, 0) + 1
    owners = [("prompt", 0)] * prompt_length + [("other", 0)] * (len(trace.ids) - prompt_length)
    spans = {("instruction", number): line for number, line in instructions(trace).items()}
    spans |= {("step", step.number): span(trace, step) for step in trace.steps}
    spans["sink", 0] = range(1)
    for group, positions in spans.items():
        owners[positions.start : positions.stop] = [group] * len(positions)
    groups: dict[Group, list[int]] = {group: [] for group in [("prompt", 0), ("other", 0), *spans]}
    for position, owner in enumerate(owners):
        groups[owner].append(position)
    return groups


def _total(mass: Mass, groups: Sequence[Group]) -> Float[np.ndarray, "layer head"]:
    return sum((mass[group] for group in groups), np.zeros_like(mass["sink", 0]))


def _shares(
    trace: Trace, step: WrittenStep, mass: Mass
) -> dict[str, Float[np.ndarray, "layer head"]]:
    current, operands = step.number, [("step", s.number) for s in operand_steps(trace, step)]
    others = [g for g in mass if g[0] == "step" and g[1] != current and g not in operands]
    # Steps can share an instruction, as the turns of a loop do, and its positions have one owner.
    lines = instructions(trace)
    alike = [("instruction", number) for number in lines if lines[number] == lines.get(current)]
    unrelated = [g for g in mass if g[0] == "instruction" and g not in alike]
    shares = {
        "own_step": mass["step", current],
        "other_steps": _total(mass, others),
        "prompt": _total(mass, [("prompt", 0), *unrelated]),
        "sink": mass["sink", 0],
        "other": mass["other", 0],
    }
    if alike:
        shares["instruction"] = _total(mass, alike)
    if trace.problem.steps:
        shares["operands"] = _total(mass, operands)
    return shares


def _from_answers(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    """`answer_attention`, in each response as written and with its steps in another order."""
    tested, texts, starts, spans = [], [], [], []
    for trace in traces:
        editor = Editor.of(trace.reading)
        if editor is None or not (steps := [s for s in trace.steps if s in editor.steps]):
            continue
        versions = [(trace, editor.answer.start, [(s.start, s.end) for s in steps])]
        if len(editor.steps) > 1:
            # The first shuffle prefill has this order too, so the two share their tokens.
            order = editor.shuffled(settings.rng(trace.problem.id, "shuffle", 0))
            body, places = editor.rewrite([editor.text_of(editor.steps[index]) for index in order])
            moved = {editor.steps[index]: place for index, place in zip(order, places, strict=True)}
            lead = body + trace.text[editor.steps[-1].end : editor.answer.start]
            if model.fits(mixed := model.trace(trace, lead + editor.written_answer)):
                versions.append((mixed, len(lead), [moved[step] for step in steps]))
        tested.append((trace, steps, ("mass", "shuffled_mass")[: len(versions)]))
        for text, start, places in versions:
            texts.append(text)
            starts.append(at(positions=text.tokens.before(start)))
            spans.append(at(span=places))
    measured = iter(model.attention(texts, starts, spans) if texts else ())
    for trace, steps, names in tested:
        means = {name: next(measured).mean(1)[:, 0].cpu().numpy() for name in names}
        axes = {"layer": model.attention_layers, "step": [step.number for step in steps]}
        yield "answer_attention", grid(axes, problem_id=trace.problem.id, **means)


ATTENTION = Work(
    "attention",
    measure,
    _TABLES,
    lambda size: Cost(size.response, size.layers * (60 * size.steps * size.heads + 5 * size.pairs)),
    sites=("hook_pattern",),
)
