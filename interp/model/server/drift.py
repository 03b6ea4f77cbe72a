"""Whether a server still runs the weights that wrote a run's responses. Its API does not say."""

from collections.abc import Sequence

from interp.families.problem import Problem
from interp.model.model import Model
from interp.model.trace import Trace

_ASKED_AGAIN = 8
# Under load, a greedy text can take another turn somewhere, but seldom in its first characters.
_OPENING = 200


def has_drifted(
    model: Model, stored: Sequence[tuple[Problem, str]], max_tokens: int | None
) -> bool:
    """Whether over a quarter of a sample of the stored greedy responses now come out otherwise.

    A response counts only if it comes out the same new way twice, so that chance is no alarm.
    """
    sample = stored[:: max(1, len(stored) // _ASKED_AGAIN)][:_ASKED_AGAIN]
    before = [model.trace(problem, response) for problem, response in sample]
    now = model.generate(before, max_tokens=max_tokens)
    differing = [
        new for old, new in zip(before, now, strict=True) if not (new.error or _alike(old, new))
    ]
    confirmed = sum(map(_alike, differing, model.generate(differing, max_tokens=max_tokens)))
    return 4 * confirmed > len(sample)


def _alike(one: Trace, other: Trace) -> bool:
    return (one.text[:_OPENING], one.answer) == (other.text[:_OPENING], other.answer)
