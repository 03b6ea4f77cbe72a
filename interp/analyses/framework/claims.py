"""A claim: one finding as a record, with the one rule that judges it and words it."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import pandas as pd

from interp.errors import InterpError
from interp.stats.intervals import (
    LAYER,
    NATS,
    NUMBER,
    SHARE,
    SHARE_DIFFERENCE,
    Estimate,
    Unit,
    detectable,
    mean_interval,
)
from interp.stats.rates import Rates
from interp.stats.tables import Row
from interp.stats.wording import counted

#: The questions of a run's conclusion, by topic.
QUESTIONS = {
    "caution": "Read this first",
    "task": "Can it do the task?",
    "execution": "Does it execute the steps?",
    "use": "Does it use its steps?",
    "formation": "Where do operands and results form?",
    "stage": "Where does it first go wrong?",
    "inside": "Which of its parts carry the steps?",
    "graph": "Does its own graph predict which steps matter?",
    "stop": "What causes a stop?",
    "guidance": "What does guiding its heads gain?",
    "limits": "What would a larger run add?",
}
Verdict = Literal["yes", "no", "not shown"]
TOO_FEW = "Too few problems to say"

_DEGREES = {0.9: "Yes", 0.6: "Mostly", 0.2: "Sometimes", 0.02: "Rarely"}
# It takes this many problems with no difference at all to rule out one in 5% of them.
_UNVARIED = 60


@dataclass(frozen=True)
class Claim:
    """A `statement` about the model, as a clause in lower case, with the numbers behind it.

    With no control, a claim describes:

    >>> right = Estimate(0.75, 0.53, 0.89, n=20)
    >>> print(Claim("accuracy", "the first answer is right", right, unit=SHARE, cases="responses"))
    The first answer is right in 15 of 20 responses (75%, CI 53% to 89%).

    With one, it is a test, and has a `verdict`:

    >>> needed, harmless = Estimate(10 / 11, 0.62, 0.98, n=11), Estimate(10 / 15, 0.42, 0.85, n=15)
    >>> Claim("use", "edits matter", needed, unit=SHARE, control=harmless, against="others").verdict
    'not shown'
    """

    #: Its `measure` in the table `findings`.
    name: str
    statement: str
    #: None if the run cannot support one. `reason` then says why, as a clause.
    estimate: Estimate | None = None
    _: KW_ONLY
    reason: str | None = None
    unit: Unit = NUMBER
    #: What `estimate.n` counts, in the plural.
    cases: str = "cases"
    #: What the estimate is held against, and its name. A plain number is known exactly.
    control: Estimate | float | None = None
    against: str = "chance"
    #: The estimate minus the control, where the two are paired. By default they are independent.
    difference: Estimate | None = None
    #: The smallest difference that bears the statement out. It is negative if the statement
    #: says that the estimate is lower than the control.
    least: float = 0.05
    #: The key of `QUESTIONS` that it answers in the conclusion. A claim with none is exploratory.
    topic: str | None = None
    #: Whole sentences that must go wherever the claim does.
    note: str = ""
    #: Its question's answer in a few words, where the verdict would not say it or would mislead.
    short_answer: str | None = None
    #: The name of the one figure that shows it.
    figure: str | None = None

    def __post_init__(self) -> None:
        if self.topic not in (None, *QUESTIONS):
            raise InterpError(f"A claim's topic is one of {', '.join(QUESTIONS)}: {self.topic!r}.")
        if self.difference is None and self.estimate and self.control is not None:
            object.__setattr__(self, "difference", self.estimate - self.control)

    @classmethod
    def of_mean(
        cls, name: str, statement: str, rows: pd.DataFrame, column: str, **fields: Any
    ) -> Self:
        """The mean of a column, with an interval by `problem_id`. Booleans give a share."""
        if pd.api.types.infer_dtype(rows[column]) == "boolean":
            fields["unit"] = SHARE
        if rows[column].isna().all():
            return cls(name, statement, reason=f"no row has a {column}", **fields)
        mean = mean_interval(rows, column, unit=fields.get("unit", NUMBER))
        return cls(name, statement, Estimate.of(mean.iloc[0]), **fields)

    @classmethod
    def of_rate(cls, rates: Rates, name: str, statement: str, cases: str, **fields: Any) -> Self:
        """The measure `name` of the table `rates`, which is a share unless `unit` is given."""
        estimate = rates.get(name)
        fields = {"unit": SHARE, "reason": None if estimate else f"the run has no {cases}"} | fields
        return cls(name, statement, estimate, cases=cases, **fields)

    @classmethod
    def of_row(cls, name: str, statement: str, row: Any, **fields: Any) -> Self:
        """The claim in a row of a result table, with its `baseline` and `gain` if it has them."""
        row = row._asdict() if hasattr(row, "_asdict") else row
        if pd.isna(row["estimate"]):
            return cls(name, statement, reason=row["reason"], **fields)
        estimate = Estimate.of(row)
        if pd.notna(row.get("gain")):
            paired = {"control": float(row["baseline"]), "difference": Estimate.of(row, "gain")}
            fields = paired | fields
        return cls(name, statement, estimate, **fields)

    @property
    def verdict(self) -> Verdict | None:
        """A yes takes a difference that is both clear of 0 and as large as `least`.

        A no takes an interval that rules out so large a difference. A description has no verdict.
        """
        if self.estimate and self.difference is None:
            return None
        if self.difference is None:
            return "not shown"
        gain, least = self._toward_statement(self.difference), abs(self.least)
        if gain.low > 0 and gain.estimate >= least:
            return "yes"
        unvaried = gain.low == gain.high == 0 and gain.problems < _UNVARIED
        return "no" if gain.high < least and not unvaried else "not shown"

    @property
    def answer(self) -> str | None:
        """The claim in a word or two, if its statement can be taken as a question."""
        if self.estimate is None:
            return "Not known"
        if self.undecidable:
            return TOO_FEW
        if self.verdict:
            return self.verdict.capitalize()
        if self.unit != SHARE:
            return None
        return next((word for low, word in _DEGREES.items() if self.estimate.estimate >= low), "No")

    @property
    def detectable(self) -> float:
        """The smallest true difference that this sample would show four times in five."""
        gain = self.difference
        return detectable(gain.low, gain.high) if gain else math.nan

    @property
    def undecidable(self) -> bool:
        """Whether it has no interval, or could only show a difference as wide as its scale."""
        if (judged := self.difference or self.estimate) is None or math.isnan(judged.low):
            return True
        return self.unit.high == 1 and self.detectable >= 0.8 and judged.low <= 0 <= judged.high

    def __str__(self) -> str:
        text = self._sentence()
        return f"{text[0].upper()}{text[1:]}. {self.note}".rstrip()

    def row(self) -> Row:
        """Its row of the table `findings`."""
        row: Row = {"measure": self.name, "reason": self.reason, "detectable": self.detectable}
        row |= vars(self.estimate) if self.estimate else {}
        if gain := self.difference:
            row["baseline"] = getattr(self.control, "estimate", self.control)
            row |= {"gain": gain.estimate, "gain_low": gain.low, "gain_high": gain.high}
        return row | {"topic": self.topic, "verdict": self.verdict, "text": str(self)}

    def _toward_statement(self, gain: Estimate) -> Estimate:
        """The difference, signed so that a positive one bears the statement out."""
        return gain if self.least >= 0 else -gain

    def _sentence(self) -> str:
        if self.estimate is None:
            return f"it could not be tested whether {self.statement}: {self.reason}"
        amount = self._amount(self.estimate)
        if (gain := self.difference) is None:
            return f"{self.statement}{' in' if self.unit == SHARE else ':'} {amount}"
        # Against a 0 that has no name, the estimate is itself the difference.
        if self.control or self.against != "chance" or gain.estimate != self.estimate.estimate:
            amount += f", against {self._control()} for {self.against}"
            amount += f" (difference {self._gap(gain.estimate)}, {self._interval(gain, True)})"
        toward, least = self._toward_statement(gain), self._gap(abs(self.least), "")
        if self.verdict == "yes":
            return f"{self.statement}: {amount}"
        if toward.low > 0:
            doubt = "" if self.verdict == "no" else "perhaps "
            return f"{self.statement}, but {doubt}by less than {least}: {amount}"
        if toward.high < 0:
            return f"it is not so that {self.statement}, but the reverse: {amount}"
        if self.verdict == "no":
            ruled_out = f"being {least} {'higher' if self.least >= 0 else 'lower'}"
            return f"it is not so that {self.statement}: {amount}, which rules out {ruled_out}"
        if self.undecidable:
            return f"the sample is too small to tell whether {self.statement}: {amount}"
        if self.detectable > 0:
            amount += (
                f"; a difference under {self._gap(self.detectable, '')} could have been missed"
            )
        return f"it is not shown that {self.statement}: {amount}"

    def _amount(self, estimate: Estimate) -> str:
        """As "15 of 20 steps from 8 problems (75%, CI ...)" or "AUROC 0.90 (CI ...; n = ...)"."""
        size = counted(estimate.n, self.cases)
        if estimate.problems != estimate.n:
            size += f" from {counted(estimate.problems, 'problems')}"
        if self.unit == SHARE:
            interval = "" if math.isnan(estimate.low) else f", {self._interval(estimate)}"
            return f"{estimate.count:,} of {size} ({self._number(estimate.estimate)}{interval})"
        is_gap = self.unit == SHARE_DIFFERENCE
        value = self._gap(estimate.estimate) if is_gap else self._number(estimate.estimate)
        return f"{self.unit.wording.format(value)} ({self._interval(estimate, is_gap)}; n = {size})"

    def _control(self) -> str:
        if not isinstance(self.control, Estimate):
            return self._number(self.control or 0)
        value = self._number(self.control.estimate)
        if self.unit == SHARE:
            return f"{self.control.count:,} of {self.control.n:,} ({value})"
        return value

    def _interval(self, estimate: Estimate, is_gap: bool = False) -> str:
        if not estimate.low < estimate.high:
            return "no interval"
        if is_gap:
            low, high = (self._gap(end).split()[0] for end in (estimate.low, estimate.high))
            return f"CI {low} to {high}"
        return f"CI {self._number(estimate.low)} to {self._number(estimate.high)}"

    def _number(self, value: float, sign: str = "") -> str:
        if self.unit.percent:
            return f"{value:{sign}z.{self._decimals - 2}%}"
        if self.unit.name == LAYER.name:
            return f"{round(value, 1):{sign}zg}"
        return f"{value:{sign}z.{self._decimals}f}"

    def _gap(self, value: float, sign: str = "+") -> str:
        """A difference. That of two percentages is in points."""
        number = self._number(value, sign).removesuffix("%")
        if self.unit.percent or self.unit.name == LAYER.name:
            unit = "point" if self.unit.percent else "layer"
            return f"{number} {unit}{'s' * (number.lstrip('+-') != '1')}"
        return number + " nats" * (self.unit == NATS)

    @property
    def _decimals(self) -> int:
        """Two, or up to four where the ends of the interval would otherwise read alike."""
        width = self.estimate.high - self.estimate.low if self.estimate else 0
        return 2 + (1e-4 < width < 1e-2) + (1e-4 < width < 1e-3)
