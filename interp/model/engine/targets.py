"""What is measured at a place: the tokens that were written there, or a contrast between two."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from os.path import commonprefix
from typing import Any

from interp.errors import InterpError
from interp.model.engine.hooked import HookedEngine
from interp.model.places import Place
from interp.model.trace import Trace


@dataclass(frozen=True)
class Targets:
    """Groups of ascending positions. Each position has its token, and under a contrast a rival."""

    groups: list[list[int]]
    tokens: dict[int, int]
    rivals: dict[int, int]


def contrasts_by_trace(contrast: Any, count: int) -> list[Any]:
    """From None, one pair for all traces, or a pair for each."""
    several = isinstance(contrast, list | tuple) and all(
        isinstance(pair, list | tuple) for pair in contrast
    )
    if several and len(contrast) != count:
        raise InterpError(f"There are {len(contrast)} contrasts for {count} traces.")
    return list(contrast) if several else [contrast] * count


def find_targets(engine: HookedEngine, trace: Trace, place: Place, contrast: Any) -> Targets:
    """A contrast starts where a group does, and is taken at the first token that differs."""
    ids = trace.ids
    groups = [sorted(set(group)) if engine.fits(ids) else [] for group in place.predictors(trace)]
    if contrast is None:
        return Targets(groups, {p: ids[p + 1] for group in groups for p in group}, {})
    if not isinstance(contrast, list | tuple) or len(contrast) != 2:
        raise InterpError(f"A contrast is a pair of texts or token ids, not {contrast!r:.60}.")
    tokens, rivals = {}, {}
    for group in filter(None, groups):
        start = group[0] + 1
        first, second = (_spell(engine, ids[:start], side) for side in contrast)
        shared = list(commonprefix([first, second]))
        if len(shared) in (len(first), len(second)):
            raise InterpError(
                f"The sides of the contrast {contrast!r:.60} differ in no token, as one starts "
                "with the other. Add what would follow the shorter one."
            )
        if shared != list(ids[start : start + len(shared)]):
            raise InterpError(
                f"The sides of the contrast {contrast!r:.60} start alike, and the trace goes on "
                "otherwise. Give a trace that has one of them at that place."
            )
        group[:] = [position := group[0] + len(shared)]
        tokens[position], rivals[position] = first[len(shared)], second[len(shared)]
    return Targets(groups, tokens, rivals)


def _spell(engine: HookedEngine, before: Sequence[int], side: Any) -> list[int]:
    if isinstance(side, str):
        return list(engine.tokenizer.following(list(before), side))
    if not isinstance(side, Integral) or not 0 <= int(side) < engine.anatomy.vocabulary:
        raise InterpError(
            f"A side of a contrast is a text or a token id from 0 to "
            f"{engine.anatomy.vocabulary - 1}, not {side!r:.60}."
        )
    return [int(side)]
