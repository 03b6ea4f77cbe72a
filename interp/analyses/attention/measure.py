"""Attention as mass on spans: from each step, and from the answer."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from interp.analyses.layout import Layout, chunks, layouts
from interp.analyses.measurement import Attempt, Output, Settings, grid
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Observation
from interp.text.editing import Editor
from interp.text.reading import WrittenStep


def measure(engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    for layout in layouts(engine, attempts):
        for steps in chunks(layout.attempt.steps):
            yield from _from_steps(engine, layout, steps)
        yield from _from_answer(engine, layout, settings)


def _from_steps(engine: HookedEngine, layout: Layout, steps: Sequence[WrittenStep]) -> Output:
    """`head_attention` and `step_attention`."""
    groups = _key_groups(layout)
    queries = {
        (step, name): span
        for step in steps
        for name, span in (layout.queries(step) | {"whole": layout.span(step)}).items()
        if name != "before_values"
    }
    asked = Observation(layout.tokens.ids, queries=[*queries.values()], keys=[*groups.values()])
    attention = engine.observe([asked])[0].attention.cpu().numpy()

    layers = {"layer": engine.anatomy.attention_layers}
    for index, (step, query) in enumerate(queries):
        mass = dict(zip(groups, np.moveaxis(attention[:, :, index], -1, 0), strict=True))
        labels = {"problem_id": layout.attempt.id, "step": step.number}
        if query != "whole":
            axes = layers | {"head": list(range(engine.anatomy.heads))}
            yield "head_attention", grid(axes, **labels, query=query, **_shares(layout, step, mass))
        elif sources := [s.number for s in layout.attempt.steps if s.start < step.start]:
            means = np.stack([mass["step", source].mean(1) for source in sources])
            yield "step_attention", grid({"source": sources} | layers, **labels, mass=means)


Group = tuple[str, int]
Mass = dict[Group, Float[np.ndarray, "layer head"]]


def _key_groups(layout: Layout) -> dict[Group, list[int]]:
    """Every position in exactly one group, so that a head's masses sum to 1."""
    prompt_length = layout.boundary(None) + 1
    owners = [("prompt", 0)] * prompt_length + [("other", 0)] * (
        len(layout.tokens.ids) - prompt_length
    )
    spans = {("instruction", number): span for number, span in layout.instructions.items()}
    spans |= {("step", step.number): layout.span(step) for step in layout.attempt.steps}
    spans["sink", 0] = range(1)
    for group, span in spans.items():
        owners[span.start : span.stop] = [group] * len(span)
    groups: dict[Group, list[int]] = {group: [] for group in [("prompt", 0), ("other", 0), *spans]}
    for position, owner in enumerate(owners):
        groups[owner].append(position)
    return groups


def _total(mass: Mass, groups: Sequence[Group]) -> Float[np.ndarray, "layer head"]:
    return sum((mass[group] for group in groups), np.zeros_like(mass["sink", 0]))


def _shares(
    layout: Layout, step: WrittenStep, mass: Mass
) -> dict[str, Float[np.ndarray, "layer head"]]:
    own, operands = step.number, [("step", s.number) for s in layout.operands(step)]
    others = [g for g in mass if g[0] == "step" and g[1] != own and g not in operands]
    unrelated = [("instruction", number) for number in layout.instructions if number != own]
    shares = {
        "own_step": mass["step", own],
        "other_steps": _total(mass, others),
        "prompt": _total(mass, [("prompt", 0), *unrelated]),
        "sink": mass["sink", 0],
        "other": mass["other", 0],
    }
    if layout.attempt.problem.call:
        shares |= {"instruction": mass["instruction", own], "operands": _total(mass, operands)}
    return shares


def _from_answer(engine: HookedEngine, layout: Layout, settings: Settings) -> Output:
    """`answer_attention`, in the response as written and with its steps in another order."""
    attempt, tokens = layout.attempt, layout.tokens
    editor = Editor.of(attempt.trace)
    steps = [step for step in attempt.steps if editor and step in editor.steps]
    if editor is None or not steps:
        return
    query = [[tokens.before(editor.answer.start)]]
    observations = [Observation(tokens.ids, queries=query, keys=[layout.span(s) for s in steps])]
    if len(editor.steps) > 1:
        # The first shuffle prefill has this order too, so its tokens are already cached.
        order = editor.shuffled(settings.rng(attempt.id, "shuffle", 0))
        body, places = editor.rewrite([editor.text_of(editor.steps[index]) for index in order])
        moved = {editor.steps[index]: place for index, place in zip(order, places, strict=True)}
        lead = body + attempt.trace.text[editor.steps[-1].end : editor.answer.start]
        mixed = engine.tokenizer.encode(attempt.prompt.text, lead + editor.written_answer)
        keys = [mixed.overlapping(*moved[step]) for step in steps]
        if engine.fits(mixed.ids):
            observations.append(
                Observation(mixed.ids, queries=[[mixed.before(len(lead))]], keys=keys)
            )
    means = [seen.attention.mean(1)[:, 0].cpu().numpy() for seen in engine.observe(observations)]
    axes = {"layer": engine.anatomy.attention_layers, "step": [step.number for step in steps]}
    columns = dict(zip(("mass", "shuffled_mass"), means, strict=False))
    yield "answer_attention", grid(axes, problem_id=attempt.id, **columns)
