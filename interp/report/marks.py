"""For each mark of a figure, which of the explorer's problems are behind it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from interp.charts.cases import CASES, Cases


class Marks:
    """Marks name their problems by a place in `lists`, since most share theirs with many others."""

    def __init__(self, shown: Mapping[str, int]):
        self._shown = shown
        self.lists: dict[tuple[int, ...], int] = {}

    def of(self, numbers: pd.DataFrame) -> list[Any] | None:
        """By row: the problems that it counts and, of a share, those that it holds for."""
        if CASES not in numbers or not self._shown:
            return None
        return [self._mark(cases) if isinstance(cases, Cases) else None for cases in numbers[CASES]]

    def _mark(self, cases: Cases) -> list[list[int]]:
        counted = self._selection(cases.problems, cases.steps)
        if cases.hits is None:
            return [counted]
        return [counted, self._selection(cases.problems[cases.hits], cases.steps[cases.hits])]

    def _selection(self, problems: np.ndarray, steps: np.ndarray) -> list[int]:
        """How many the run has, the list of those that are shown, and that of their first steps."""
        first = dict(zip(problems[::-1].tolist(), steps[::-1].tolist(), strict=True))
        shown = sorted((self._shown[name], first[name]) for name in first.keys() & self._shown)
        places, opened = tuple(place for place, _ in shown), tuple(step for _, step in shown)
        both = places, opened[:1] if len(set(opened)) == 1 else opened
        return [len(first), *(self.lists.setdefault(one, len(self.lists)) for one in both)]
