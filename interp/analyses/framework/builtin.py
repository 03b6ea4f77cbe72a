"""What the built-in analyses can declare beyond what users' analyses do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claims
from interp.analyses.framework.work import Work
from interp.charts.chart import Chart, RunChart, Runs
from interp.charts.records import Panel
from interp.stats.associations import Outcome, Signal
from interp.stats.rates import Observations, Rates
from interp.stats.result import Result
from interp.stats.tables import Row, Tables


@dataclass(frozen=True)
class Behavior:
    """Outcomes that signals are held against together, as all the tests of necessity are.

    `labels` has each outcome's label in the figure and its words in a sentence. `title` and
    `caption` are the figure's.
    """

    name: str
    words: str
    outcomes: Callable[[Tables], list[Outcome]]
    labels: Mapping[str, tuple[str, str]]
    title: str
    caption: str


@dataclass(frozen=True, kw_only=True)
class Builtin(Analysis):
    """An analysis with several tables, follow-up work, or a part in the joined tables."""

    #: Measurements and follow-ups, in the order in which they run.
    work: tuple[Work, ...] = ()
    #: Tables of estimates, which are computed only if the study asks for the analysis.
    results: tuple[Result, ...] = ()

    # What follows applies to any run that has the tables for it, since analyses share measurements.

    #: The part of the report that it is shown in, and the title that it gives that part.
    section: str | None = None
    title: str | None = None
    #: Tables that `rates` and `signals` may read, by name.
    derived: Mapping[str, Callable[[Tables], pd.DataFrame]] = field(default_factory=dict)
    #: Its columns of `verdicts`, indexed by response. Rates are broken down by those that are text.
    verdicts: Callable[[Tables], pd.DataFrame] | None = None
    #: Its measures in `rates`, and those that it has only for comparing runs.
    rates: tuple[Observations, ...] = ()
    compared: tuple[Observations, ...] = ()
    #: Its two sides of `associations`.
    signals: tuple[Signal, ...] = ()
    behavior: Behavior | None = None
    #: Sentences on its rates. The terminal shows the first on each topic.
    topics: tuple[Callable[[Tables, Rates], Iterable[str]], ...] = ()
    #: Its sentences for the conclusion that a report opens with.
    conclusion: tuple[Claims, ...] = ()
    #: Its own keys of `summary.json`.
    summary: Callable[[Rates], Row] | None = None
    #: Tables with an `error` column, each with the words before its reasons in the summary.
    failures: Mapping[str, str] = field(default_factory=dict)
    charts: tuple[RunChart, ...] = ()
    comparisons: tuple[Chart[Runs], ...] = ()
    #: What the trace explorer shows of its tables.
    explorer: tuple[Panel, ...] = ()
