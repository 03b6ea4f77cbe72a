"""Each decision of the execution cycle, as a choice among a few tokens at one position."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from interp.analyses.decisions import Decision, decisions
from interp.analyses.framework.work import Settings
from interp.analyses.signals.lens.targets import FOLLOWING_CHARACTERS, Candidate, departure
from interp.model.model import Model
from interp.model.trace import Trace

# As many as there are first digits. It takes many draws of a random value to meet them all.
_OPTIONS, _DRAWS = 9, 64


@dataclass(frozen=True)
class Choice:
    """The `options` for the token at `position`: the one that was written, and its rivals."""

    trace: Trace
    decision: Decision
    position: int
    options: list[int]
    #: Which of the options is the `written`, the `due` and the `decoy` one.
    targets: dict[str, int]

    @property
    def candidates(self) -> list[Candidate]:
        return [(self.trace, self.position, token) for token in self.options]


def choices(model: Model, trace: Trace, settings: Settings) -> Iterator[Choice]:
    """A wrong decision is read where its tokens leave the due ones, and any other the decoys'."""
    made = decisions(trace)
    ending = [model.end_id] if trace.finish_reason == "stop" and model.end_id is not None else []
    # A step that is skipped opens as the due one would, so there are no two tokens to compare.
    for decision in (one for one in made if one.right is not False or one.due != one.written):
        rng = settings.rng(trace.problem.id, decision.stage, decision.step, decision.operand)
        texts = _decoys(trace, decision, made, rng)
        if is_wrong := decision.right is False and bool(decision.due):
            texts.insert(0, str(decision.due))
        # A space can belong to the token after it, as it does in " -10" but not in " 11".
        cut = trace.token_start(len(trace.text[: decision.start].rstrip(" ")))
        first = trace.tokens.before(cut) + 1
        written, lead = trace.ids[first:] + ending, trace.text[cut : decision.start]
        following = trace.text[decision.end : decision.end + FOLLOWING_CHARACTERS]
        rivals = [model.encode(lead + text + following, after="\n") + ending for text in texts]
        departures = [departure(written, rival) for rival in (rivals[:1] if is_wrong else rivals)]
        offset = min((n for n in departures if n is not None), default=None)
        if offset is None:
            continue
        tokens = dict.fromkeys(ids[offset] for ids in (written, *rivals) if offset < len(ids))
        targets = {"written": 0, "due": int(is_wrong), "decoy": 1 + is_wrong}
        if not (is_wrong or decision.right):
            del targets["due"]
        targets = {name: index for name, index in targets.items() if index < len(tokens)}
        yield Choice(trace, decision, first + offset, list(tokens)[:_OPTIONS], targets)


def _decoys(
    trace: Trace, decision: Decision, made: Sequence[Decision], rng: random.Random
) -> list[str]:
    """What else could stand there: another instruction or value, or the opposite of a stop."""
    alike = [other.due for other in made if other.stage == decision.stage]
    if decision.stage == "stop":
        texts = [alike[0] if decision.step == len(trace.problem.steps) else "<answer>"]
    elif decision.stage == "instruction":
        texts = rng.sample(alike, min(len(alike), _DRAWS))
    else:
        # A wrong value may be read after its first digit, so its decoys differ in all of them.
        like = decision.step, decision.written, rng, decision.right is False
        texts = [trace.problem.other_value(*like) for _ in range(_DRAWS)]
        # Small first digits are the commonest, and early layers favor them by habit. So the first
        # text, which is the decoy, starts as another of the response's values does.
        starts = [_start(other.written) for other in made if other.stage == decision.stage]
        start = rng.choice([one for one in starts if one != _start(decision.written)] or [""])
        texts.sort(key=lambda text: _start(text) != start)
    return [text for text in dict.fromkeys(texts) if text and text != decision.written]


def _start(value: str | None) -> str:
    return (value or "").lstrip("-")[:1]
