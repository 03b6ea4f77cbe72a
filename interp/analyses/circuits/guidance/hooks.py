"""Guidance: hooks that keep each stage's heads on the right tokens while a model writes."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from interp.analyses.circuits.cycle.ranking import READING_STAGES, cycle_heads
from interp.analyses.circuits.cycle.stops import stop_choice, stop_sources
from interp.analyses.circuits.edges import Head
from interp.analyses.circuits.guidance.copying import (
    has_steps_left,
    last_step,
    next_of_instruction,
    next_of_value,
)
from interp.analyses.circuits.guidance.shapes import branches
from interp.analyses.circuits.heads import head_names, other_heads
from interp.errors import InterpError
from interp.model.hooks import Hook
from interp.model.interventions import hide, point
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.tables import Tables

#: What `repair` tries on `dev`. A run without it guides with the first.
BIASES = (5.0, 2.5, 10.0)
_MOST_SHARE, _MOST_IF_SMALL, _MOST_STOP_HEADS = 0.05, 8, 4
# A head with less of its stage's effect does some other job, which pointing could disturb.
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Guide:
    """Each stage's `heads`, the part of the prompt that causes a stop, and how hard to point."""

    heads: Mapping[str, Sequence[Head]]
    stop_source: str = ""
    bias: float = BIASES[0]
    #: The identity of the model in which the heads were found, where that is known.
    weights: str | None = None

    def __str__(self) -> str:
        stages = (f"{stage} {head_names(heads)}" for stage, heads in self.heads.items())
        hidden = [f"hidden {self.stop_source}"] * ("stop" in self.heads)
        return "; ".join([*stages, *hidden, f"bias {self.bias:g}"])

    def hooks(self) -> list[Hook]:
        makers = {
            "instruction": partial(point, keys=next_of_instruction, bias=self.bias),
            "fetch": partial(point, keys=next_of_value, bias=self.bias),
            "stop": partial(hide, keys=partial(_cause_of_stop, self.stop_source)),
        }
        response = at(part="response")
        return [makers[stage](heads, where=response) for stage, heads in self.heads.items()]

    def only(self, *stages: str) -> "Guide":
        for stage in stages:
            if stage not in self.heads:
                known = ", ".join(self.heads)
                raise InterpError(f"There are no heads for {stage!r}. The stages are: {known}.")
        return replace(self, heads={stage: self.heads[stage] for stage in stages})

    def at_random(self, every: Sequence[Head], rng: random.Random) -> "Guide":
        """The control: another head of its layer in each one's place, at all of its stages."""
        chosen = sorted({head for heads in self.heads.values() for head in heads})
        others = dict(zip(chosen, sorted(other_heads(chosen, every, rng)), strict=False))
        heads = {s: [others[h] for h in heads if h in others] for s, heads in self.heads.items()}
        return replace(self, heads={stage: drawn for stage, drawn in heads.items() if drawn})


def guide_from(tables: Tables) -> Guide | None:
    """The stop heads, and then the other stages' best heads in turn, up to 5% of the model's."""
    if "stage_effects" not in tables and "stop_choices" not in tables:
        return None
    ranked = cycle_heads.table(tables).dropna(subset="rank")
    most = max(_MOST_IF_SMALL, int(_MOST_SHARE * len(ranked.drop_duplicates(["layer", "head"]))))
    stop = stop_choice(tables)
    heads = {"stop": stop.heads[:_MOST_STOP_HEADS]} if stop else {}
    used = set(heads.get("stop", ()))
    ranked = ranked[ranked["stage"].isin(["instruction", "fetch"])]
    for row in ranked[ranked["share"] >= _LEAST_SHARE].sort_values("rank").itertuples():
        if (head := (int(row.layer), int(row.head))) in used or len(used) < most:
            used.add(head)
            heads.setdefault(row.stage, []).append(head)
    by_stage = {stage: heads[stage] for stage in READING_STAGES if stage in heads}
    return Guide(by_stage, stop.source if stop else "") if by_stage else None


def tuned_guide(tables: Tables) -> Guide | None:
    """With the bias under which the true solutions of `dev` were likeliest, if that was tried."""
    if (guide := guide_from(tables)) and "bias_scores" in tables:
        return replace(
            guide, bias=tables.read("bias_scores").groupby("bias")["logprob"].sum().idxmax()
        )
    return guide


def _cause_of_stop(source: str, trace: Trace) -> list[int] | None:
    """At the start of a line, while the prompt has an instruction left."""
    family = trace.problem.family
    if not family or trace.text.rpartition("\n")[2].strip() or not trace.problem.prompter.trace:
        return None
    # Where values choose the lines, only the executor can tell the question's parts apart.
    if not has_steps_left(trace) or (branches(family) and not source.startswith("example")):
        return None
    # A head that loses the next line would find its like in a worked example.
    hidden = (source, "example_line", "example_step") if source == "next_line" else (source,)
    sources = stop_sources(trace, last_step(trace))
    return [position for kind in hidden for position in sources[kind]]
