"""The `rates` table for look-up, and how an estimate reads in a sentence."""

import math
from dataclasses import dataclass
from typing import Any

from interp.stats.tables import Tables
from interp.stats.verdicts import THRESHOLDS, verdict_name

PERCENT = "{:.0%}"


@dataclass(frozen=True)
class Estimate:
    estimate: float
    low: float
    high: float
    n: int

    def __neg__(self) -> "Estimate":
        return Estimate(-self.estimate, -self.high, -self.low, self.n)

    def text(self, unit: str, form: str = PERCENT) -> str:
        """The estimate with its interval and n.

        >>> Estimate(0.5, 0.31, 0.69, 24).text("steps")
        '50% (95% CI 31% to 69%, n = 24 steps)'
        """
        value, low, high = (_number(x, form) for x in (self.estimate, self.low, self.high))
        interval = "no interval" if math.isnan(self.low) else f"95% CI {low} to {high}"
        return f"{value} ({interval}, n = {counted(self.n, unit)})"


def counted(n: int, unit: str) -> str:
    """`n` with its unit, which is given in the plural.

    >>> counted(1, "steps"), counted(1200, "steps")
    ('1 step', '1,200 steps')
    """
    return f"{n:,} {unit.removesuffix('s') if n == 1 else unit}"


class Rates:
    """Estimates by measure, breakdown and level."""

    def __init__(self, tables: Tables):
        rows = tables.read("rates").itertuples() if "rates" in tables else ()
        self._estimates = {
            (row.measure, row.by, row.level, row.subset): Estimate(
                float(row.estimate), float(row.low), float(row.high), int(row.n)
            )
            for row in rows
        }

    def get(
        self, measure: str, by: str = "all", level: str = "all", subset: str = "all"
    ) -> Estimate | None:
        return self._estimates.get((measure, by, level, subset))

    def levels(self, measure: str, by: str) -> dict[str, Estimate]:
        """One measure at each level of a breakdown, in order."""
        found = self._estimates.items()
        return {key[2]: e for key, e in found if key == (measure, by, key[2], "all")}

    def measures(self, by: str = "all", level: str = "all") -> dict[str, Estimate]:
        """Every measure at one level of a breakdown."""
        return {key[0]: e for key, e in self._estimates.items() if key[1:] == (by, level, "all")}

    def verdict(self) -> dict[str, Any] | None:
        """The run's verdict, with two reasons to doubt it."""
        necessity, sufficiency = self.get("necessity"), self.get("sufficiency")
        if necessity is None or sufficiency is None:
            return None
        pairs = [(necessity, THRESHOLDS["necessity"]), (sufficiency, THRESHOLDS["sufficiency"])]
        return {
            "name": verdict_name(necessity.estimate, sufficiency.estimate),
            "necessity": necessity.estimate,
            "sufficiency": sufficiency.estimate,
            "faithfulness": necessity.estimate * (1 - sufficiency.estimate),
            "straddles": any(rate.low <= limit < rate.high for rate, limit in pairs),
            "copies_last": self.copying() is not None,
        }

    def copying(self) -> tuple[str, Estimate] | None:
        """The measure by which the model mostly answers with the last number, if there is one."""
        for measure in ("prefill_copied", "trailing_copied"):
            if (copied := self.get(measure)) and copied.estimate > 0.5:
                return measure, copied
        return None


def _number(value: float, form: str) -> str:
    text = form.format(value)
    # A small negative number would read as "-0.00".
    return form.format(0) if text == form.format(-0.0) else text
