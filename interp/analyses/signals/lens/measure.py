"""The lens: at which layer can a value, the answer or a stage's choice be read out?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from interp.analyses.framework.work import Cost, Output, Rows, Settings, Size, Work, grid
from interp.analyses.signals.layout import batches, residuals
from interp.analyses.signals.lens.choices import Choice, choices
from interp.analyses.signals.lens.targets import Candidate, Target, Targets
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.tables import columns

_TOP_TOKENS = 3
_SCORES = {"logprob": "float32", "rank": int}
_DIVERGING = {"diverging_token": str, "diverging_logprob": "float32", "diverging_rank": int}
_VALUES = columns(
    step=int, layer=int, lens=str, target=str, **_SCORES, text=str, top_tokens=[str], **_DIVERGING
)
_DECISION = {"step": int, "stage": str, "operand": int, "right": bool}
_STAGES = columns(**_DECISION, layer=int, target=str, token=str, **_SCORES, leads=bool)
TABLES = {"lens": _VALUES, "answer_lens": _VALUES}


@dataclass(frozen=True)
class Lens:
    """`translate` maps the residual stream at `layers` before the model's own output head."""

    name: str
    layers: Sequence[int]
    translate: Callable[[Any], Any] = lambda residuals: residuals


@dataclass(frozen=True)
class Scores:
    """What a lens says of some candidates, and the tokens that it prefers in the first's place."""

    logprob: Float[np.ndarray, "layer token"]
    rank: Int[np.ndarray, "layer token"]
    top: Int[np.ndarray, "layer k"]

    def total(self, tokens: slice) -> tuple[Float[np.ndarray, " layer"], Any]:
        """The summed log-probability of some tokens, and the worst of their ranks."""
        logprob = self.logprob[:, tokens].sum(1)
        return logprob, _unless_nan(logprob, self.rank[:, tokens].max(1))


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, fitted: Lens | None = None
) -> Output:
    """The logit lens reads values, answers and stages in one pass. `fitted` ones read no stage."""
    lens = fitted or Lens("logit", range(-1, model.layers))
    # After some text, so that a token keeps its leading space.
    spell = cache(lambda token: model.decode([token], after="\n"))
    choices_of = cache(lambda trace: [] if fitted else list(choices(model, trace, settings)))
    # None stands for the answer, and takes along the choice after the prompt, which is step 0's.
    for batch in batches(traces, lambda trace: [*trace.steps, None]):
        asked: list[Target | Choice] = []
        for trace, steps in batch:
            targets, numbers = (
                Targets(model, trace, settings),
                {s.number if s else 0 for s in steps},
            )
            asked += [target for step in steps for target in targets.at(step) if target.span]
            asked += [choice for choice in choices_of(trace) if choice.decision.step in numbers]
        scored = _score(model, [one.candidates for one in asked], lens)
        for one, scores in zip(asked, scored, strict=True):
            if isinstance(one, Choice):
                yield "stage_lens", _stage_rows(one, scores, lens, spell)
            else:
                yield one.table, _value_rows(one, scores, lens, spell)


def _score(model: Model, groups: Sequence[Sequence[Candidate]], lens: Lens) -> Iterator[Scores]:
    """Each distinct text before a candidate is read once, and unembedded once at each layer."""
    import torch

    if not groups:
        return
    known: dict[tuple[int, ...], int] = {}
    queries: list[tuple[Trace, int]] = []
    rows, tokens = [], []
    for trace, position, token in (candidate for group in groups for candidate in group):
        if (prefix := tuple(trace.ids[:position])) not in known:
            known[prefix] = len(queries)
            queries.append((trace, position - 1))
        rows.append(known[prefix])
        tokens.append(token)
    runs = [(trace, [n for _, n in run]) for trace, run in groupby(queries, itemgetter(0))]
    traces, places = [trace for trace, _ in runs], [at(positions=run) for _, run in runs]
    states = lens.translate(torch.cat(residuals(model, traces, places, lens.layers), dim=1))
    readout = model.readout(states, tokens, rows, top=_TOP_TOKENS)
    logprob, rank, top = readout.logprob.numpy(), readout.rank.numpy(), readout.top.numpy()
    for first, end in pairwise(accumulate(map(len, groups), initial=0)):
        yield Scores(logprob[:, first:end], rank[:, first:end], top[:, rows[first]])


def _value_rows(target: Target, scores: Scores, lens: Lens, spell: Callable[[int], str]) -> Rows:
    row: dict[str, Any] = {"problem_id": target.trace.problem.id, "step": target.step}
    row["logprob"], row["rank"] = scores.total(slice(len(target.span)))
    if target.diverging is not None:
        row["diverging_token"] = spell(target.trace.ids[target.diverging])
        row["diverging_logprob"], row["diverging_rank"] = scores.total(slice(-1, None))
    rows = grid({"layer": lens.layers}, **row, lens=lens.name, target=target.name, text=target.text)
    if target.name == "written":
        rows["top_tokens"] = [list(map(spell, ids)) for ids in scores.top.tolist()]
    return rows


def _stage_rows(choice: Choice, scores: Scores, lens: Lens, spell: Callable[[int], str]) -> Rows:
    shown = list(choice.targets.values())
    logprob, runner_up = scores.logprob[:, shown], np.sort(scores.logprob)[:, -2:-1]
    return grid(
        {"layer": lens.layers, "target": list(choice.targets)},
        problem_id=choice.trace.problem.id,
        **{name: getattr(choice.decision, name) for name in _DECISION},
        token=np.array([spell(choice.options[index]) for index in shown], object),
        logprob=logprob,
        rank=_unless_nan(logprob, scores.rank[:, shown]),
        leads=_unless_nan(logprob, logprob > runner_up),
    )


def _unless_nan(logprob: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An overflow gives NaN, which has no rank and neither leads nor trails."""
    return np.where(np.isnan(logprob), np.array(None), values)


def cost(size: Size) -> Cost:
    # Unembedding a position at every layer takes about as long as four tokens.
    return Cost(60 * size.steps, 200 * size.steps * size.layers)


LENS = Work("lens", measure, TABLES | {"stage_lens": _STAGES}, cost, marks={"lens": ["logit"]})
