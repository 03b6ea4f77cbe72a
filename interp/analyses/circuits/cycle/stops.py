"""What makes a model leave steps out: its choice at each boundary, attributed and then tested.

The choice is read after true prefixes, so one pass gives all boundaries of a problem. Stops are
rare under a good prompt, and two more prompts provoke them. None counts in the model's own rates.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit

from interp.analyses.circuits.edges import Head, every_head
from interp.analyses.circuits.heads import other_heads, top_heads
from interp.analyses.circuits.nodes import prompt_nodes
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Size, Work, grid
from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.families.scoring.execution import execution
from interp.model.interventions import focus, hide
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable, floats
from interp.stats.responses import with_response
from interp.stats.tables import Tables, columns

#: The ways to ask, each with its words in a claim.
PROMPTS = {
    "as_asked": "under the study's own prompt",
    "short_example": "when provoked by one short example",
    "no_example": "when provoked by having no example",
}
#: The kinds of the prompt's nodes, with instructions told apart by where they lie from a boundary.
SOURCES = (
    *("next_line", "later_line", "done_line", "input", "last_line", "sentence"),
    *("example_line", "example_step", "example_answer"),
)
# A short example has one of these lengths, so that a stop at its length is not tied to one step.
_EXAMPLE_STEPS = (1, 3)
_MOST_TESTED = 3
# A boundary whose log-odds are under this is too far from a stop to tell what causes one.
_NEAR = -3.0
# Heads that add less than this to the log-odds, in nats, are no stop heads.
_LEAST_EFFECT = 0.1
# So many boundaries are attributed in one call, which bounds the result's size on a long trace.
_PIECE = 8

_CHOICE = {"prompt": str, "step": int, "log_odds": "float32", "stopped": bool}
_TABLES = {
    "stop_choices": columns(
        **_CHOICE, one_left=bool, example_length=bool, skips=bool, confidence="float32", token=str
    ),
    "stop_edges": columns(prompt=str, step=int, source=str, effect="float32", attention="float32"),
    "stop_head_effects": columns(prompt=str, source=str, layer=int, head=int, effect="float32"),
    "stop_interventions": columns(**_CHOICE, action=str, source=str, head_set=str),
}


class StopChoice(NamedTuple):
    """The kind of source that pushes a stop most on `dev`, and the heads through which it does."""

    source: str
    heads: list[Head]


_nodes = lru_cache(maxsize=1)(prompt_nodes)


def stop_sources(trace: Trace, step: int) -> dict[str, list[int]]:
    """The positions of each of `SOURCES`, from the boundary after `step`. Some have none."""
    sources: dict[str, set[int]] = {source: set() for source in SOURCES}
    for part, positions in _nodes(trace):
        source = part.kind
        if source == "instruction":
            source = ("next_line", "later_line", "done_line")[np.sign(part.number - step - 1)]
        sources[source].update(positions)
    return {source: sorted(positions) for source, positions in sources.items()}


def _solved(model: Model, problem: Problem, prompt: str, settings: Settings) -> Trace | None:
    """The true solution under one of `PROMPTS`, unless the problem cannot be asked in that way."""
    if prompt != "as_asked":
        # The example ends two or more steps early, as dropping the last is a habit of its own.
        longest, asked = len(problem.steps) - 2, problem.example_steps
        lengths = [length for length in _EXAMPLE_STEPS if length <= longest]
        settings.rng(problem.id, "example").shuffle(lengths)
        count = int(prompt == "short_example")
        examples = Prompter(example_steps=tuple(lengths[:count]), format=problem.prompter.format)
        problem = replace(problem, prompter=replace(examples, template=problem.prompter.template))
        try:
            shown = problem.example_steps or ()
        except (InterpError, LookupError, ValueError):  # the family cannot sample so few steps
            return None
        if shown == (asked or ()) or sum(length <= longest for length in shown) != count:
            return None
    solved = model.trace(problem, problem.solution())
    return solved if len(solved.steps) == len(problem.steps) and model.fits(solved) else None


def _is_implied(solved: Trace, index: int) -> bool:
    """Whether a step counts as executed without its own line, as the second half of a swap does."""
    steps, written = solved.problem.steps, solved.steps[index]
    if not index or steps[index].instruction != steps[index - 1].instruction:
        return False
    without = solved.text[: written.start] + solved.text[written.end :]
    return execution(solved.problem.read(without), len(steps)) == "exact"


def _choices(model: Model, solved: Trace, prompt: str) -> pd.DataFrame:
    """At each boundary with steps left: the `due` token, and its likeliest `rival` that skips any.

    The rivals open the answer, the prompt's last line or a later step, or else end the response.
    """
    count, examples = len(solved.steps), solved.problem.example_steps or ()
    positions = solved.positions(at(step=range(count + 1), part="boundary"))
    *openings, answer = (solved.ids[position + 1] for position in positions)
    last_line = stop_sources(solved, 0)["last_line"]
    endings = {answer, *model.end_ids, *(solved.ids[position] for position in last_line[:1])}
    # What a short example does is over once the model has passed its length.
    read = examples[0] + 2 if prompt == "short_example" else count
    rows = []
    for step, logits in enumerate(model.logits(solved, at(positions=positions[:read])).cpu()):
        harmless = [*openings, answer][: step + 1 + _is_implied(solved, step)]
        rivals = sorted({*endings, *openings} - {*harmless})
        due, rival = openings[step], rivals[logits[rivals].argmax()]
        rows.append(
            {"step": step, "position": positions[step], "due": due, "rival": rival}
            | {"one_left": step == count - 1, "example_length": step in examples}
            | {"log_odds": float(logits[rival] - logits[due]), "stopped": logits.argmax() == rival}
            | {"skips": rival not in endings, "confidence": float(logits.log_softmax(-1).max())}
        )
    return pd.DataFrame(rows).astype({"stopped": bool})


def _attribute(
    model: Model, solved: Trace, choices: pd.DataFrame
) -> Float[np.ndarray, "2 step source head"]:
    """What each head's attention to each source adds to the log-odds, and that attention."""
    heads = len(model.attention_layers) * model.heads
    results = np.zeros((2, len(choices), len(SOURCES), heads))
    for (*contrast, _), alike in choices.groupby(["rival", "due", choices["step"] // _PIECE]):
        keys = [group for step in alike["step"] for group in stop_sources(solved, step).values()]
        targets = at(positions=alike[["position"]].to_numpy())
        attributed = model.attribute(solved, targets, at(positions=keys), contrast=contrast)
        for result, scores in zip(results, (attributed.effect, attributed.attention), strict=True):
            pairs = scores.cpu().numpy().reshape(heads, len(alike), len(alike), len(SOURCES))
            result[alike["step"]] = np.einsum("httk->tkh", pairs)
    return results


def closest_calls(choices: pd.DataFrame, least: float = _NEAR) -> pd.DataFrame:
    """In each solution the stops, up to a few, or else the boundary that came nearest to one."""
    ranked = choices[choices["log_odds"] > least].sort_values(["stopped", "log_odds"])[::-1]
    rank = ranked.groupby(["problem_id", "prompt"]).cumcount()
    return ranked[(rank == 0) | (ranked["stopped"] & (rank < _MOST_TESTED))]


def measure(
    prompt: str,
    model: Model,
    traces: Sequence[Trace],
    settings: Settings,
    choice: StopChoice | None,
) -> Output:
    """With no choice, as on `dev`, this gives what to choose from. With one, it tests that."""
    every = every_head(model.attention_layers, model.heads)
    problems = [t.problem for t in traces if t.problem.steps and t.problem.prompter.trace]
    for solved in filter(None, (_solved(model, p, prompt, settings) for p in problems)):
        labels = {"problem_id": solved.problem.id, "prompt": prompt}
        choices = _choices(model, solved, prompt).assign(**labels)
        effect, attention = _attribute(model, solved, choices)
        if not np.isfinite(effect).all():
            continue
        calls, watched = closest_calls(choices, _NEAR if choice else -np.inf), None
        if choice:
            watched = attention[..., [every.index(head) for head in choice.heads]].mean(-1)
            others = other_heads(choice.heads, every, settings.rng(solved.problem.id, "stops"))
            yield from _intervene(model, solved, calls, choice, others)
            read = partial(_token_read, model, solved, choice)
            choices["token"] = choices["step"].map({step: read(step) for step in calls["step"]})
        else:
            axes = {"source": SOURCES, "layer": model.attention_layers, "head": range(model.heads)}
            closest = effect[calls["step"].iloc[0]].reshape(len(SOURCES), -1, model.heads)
            yield "stop_head_effects", grid(axes, **labels, effect=closest)
        axes = {"step": choices["step"].tolist(), "source": SOURCES}
        yield "stop_edges", grid(axes, **labels, effect=effect.sum(-1), attention=watched)
        stored = choices.reindex(columns=_TABLES["stop_choices"].names).replace(np.nan, None)
        yield "stop_choices", stored.to_dict("records")


def _intervene(
    model: Model, solved: Trace, calls: pd.DataFrame, choice: StopChoice, others: Sequence[Head]
) -> Output:
    """At that one position, hide a source from the heads or focus them on it."""
    actions, head_sets = {"hide": hide, "focus": focus}, {"top": choice.heads, "random": others}
    for call in calls.to_dict("records"):
        where, keys = at(positions=call["position"]), stop_sources(solved, call["step"])
        sources = [source for source in sorted({choice.source, "next_line"}) if keys[source]]
        tests = list(product(actions, sources, head_sets)) if others else []
        hooks = [[actions[a](head_sets[h], at(positions=keys[s]), where)] for a, s, h in tests]
        runs = model.logits([solved] * len(tests), where, hooks) if tests else []
        for (action, source, head_set), (logits,) in zip(tests, runs, strict=True):
            row = {name: call[name] for name in ("problem_id", "prompt", "step")}
            row |= {"action": action, "source": source, "head_set": head_set}
            row["log_odds"] = float(logits[call["rival"]] - logits[call["due"]])
            yield "stop_interventions", [row | {"stopped": int(logits.argmax()) == call["rival"]}]


def _token_read(model: Model, solved: Trace, choice: StopChoice, step: int) -> str | None:
    """The token of the chosen source to which the first stop head attends most."""
    (layer, head), keys = choice.heads[0], stop_sources(solved, step)[choice.source]
    pattern = model.read(solved, f"blocks.{layer}.attn.hook_pattern", at(step, "boundary"))
    return model.decode([solved.ids[keys[pattern[head, 0, keys].argmax()]]]) if keys else None


def stop_ranking(tables: Tables, prompt: str | None = None) -> pd.DataFrame:
    """Every head, best first, by the `effect` of its attention to the `source` that pushes most.

    A problem counts by its chance of stopping at its closest call, so that near ties count too.
    """
    prompt = prompt or main_prompt(tables)
    if (calls := _dev_calls(tables).query("prompt == @prompt")).empty:
        raise NotEstimable("no dev problem's stops were attributed")
    effects = tables.read("stop_head_effects").merge(calls, on=["problem_id", "prompt"])
    effects["effect"] *= effects["chance"] / calls["chance"].sum()
    heads = effects.groupby(["source", "layer", "head"])["effect"].sum().astype(float)
    source = heads.groupby("source").apply(lambda its: its.nlargest(8).sum()).idxmax()
    ranked = heads[[source]].sort_values(ascending=False, kind="stable").reset_index()
    return ranked.assign(rank=ranked.index + 1)


def _dev_calls(tables: Tables) -> pd.DataFrame:
    """Each `dev` solution's closest call, with the rival's `chance` against the due token."""
    if "stop_choices" not in tables:
        return pd.DataFrame(columns=["prompt", "chance"])

    def compute() -> pd.DataFrame:
        rows = in_split(with_response(tables.read("stop_choices"), tables), "dev")
        calls = closest_calls(rows, -np.inf).drop_duplicates(["problem_id", "prompt"])
        return calls.assign(chance=expit(floats(calls["log_odds"])))

    return tables.remembered("dev_calls", ["problems", "stop_choices"], compute)


def main_prompt(tables: Tables) -> str | None:
    """The first prompt under which two stops are to be expected on `dev`, or else the most."""
    expected = _dev_calls(tables).groupby("prompt")["chance"].sum()
    return str(expected.reindex(list(PROMPTS)).clip(upper=2).idxmax()) if len(expected) else None


def stop_choice(tables: Tables, prompt: str | None = None) -> StopChoice | None:
    """The top heads, less those that have under a tenth of the first one's effect."""
    try:
        ranked = stop_ranking(tables, prompt)
    except NotEstimable:
        return None
    heads = top_heads(ranked[["layer", "head"]].to_numpy(int).tolist())
    count = (ranked["effect"] >= max(ranked["effect"][0] / 10, _LEAST_EFFECT)).sum()
    return StopChoice(ranked["source"][0], [(n, h) for n, h in heads[:count]]) if count else None


def _cost(prompt: str, size: Size) -> Cost:
    steps = min(size.steps, max(_EXAMPLE_STEPS)) if prompt == "short_example" else size.steps
    return Cost(size.prompt + steps * (size.step + 3) + 8, 40 * size.layers * size.heads)


def _work(prompt: str, split: str) -> Work:
    ranks = split == "dev"
    choose = (lambda tables: None) if ranks else partial(stop_choice, prompt=prompt)
    return Work(
        f"{prompt}_{'ranking' if ranks else 'stops'}",
        partial(measure, prompt),
        _TABLES,
        partial(_cost, prompt),
        marks={"prompt": [prompt]},
        follow_up=FollowUp(split, choose, limit=12 if ranks else 24),
        sites=("hook_pattern", "hook_attn_scores"),
    )


WORKS = [_work(prompt, split) for prompt in PROMPTS for split in ("dev", "test")]
