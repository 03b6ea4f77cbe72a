"""What an analysis declares: what it needs, what it measures, and what follows from that."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from interp.analyses.framework.claims import Claim
from interp.analyses.framework.panels import Panel
from interp.analyses.framework.work import Work
from interp.charts.chart import Chart
from interp.errors import InterpError
from interp.stats.associations import Signal
from interp.stats.rates import Observations

REQUIREMENTS = ("internals", "truth", "executor")
_LISTS = {"needs": str, "requires": str, "rates": Observations, "signals": Signal, "panels": Panel}


@dataclass(frozen=True)
class Analysis:
    """A measurement that a run stores, resumes and reports. The built-in ones are these too.

    `measure(model, traces)` is called on one batch of traces after another, and yields the rows of
    the table `name` as dictionaries. For several tables, or a second pass after a choice on `dev`,
    give a list of `Work` in its place.

    The other functions need no model. Each takes the `run`, of which it may use `run.table(name)`
    and `run.info`:

    - `summarize(run)` returns derived tables by name, which are stored beside the measured ones.
    - `claims(run)` gives a `Claim` for each finding, and `sentences(run)` any that are only words.
    - `figures` maps each figure's name to a function that returns a Plotly figure.

    `signals` are tested against necessity and stopping in `associations`, `rates` are broken down
    by every setting in the table of that name, and `panels` appear in the trace explorer.

    `needs` names the analyses whose tables all these read. `requires` lets a run refuse what cannot
    work before it loads a model. It holds any of "internals" (local weights, not a server), "truth"
    (problems with known steps) and "executor" (problems that can be run with a changed value).

    >>> def count(model, traces):
    ...     for trace in traces:
    ...         yield {"problem_id": trace.problem.id, "tokens": len(trace.ids)}
    >>> def typical(run):
    ...     yield Claim.of_mean("length", "a trace has tokens", run.table("lengths"), "tokens")
    >>> Analysis("lengths", count, claims=typical).name
    'lengths'
    """

    name: str
    measure: Callable[[Any, Sequence[Any]], Iterable[Any]] | Sequence[Work] | None = None
    _: KW_ONLY
    needs: Sequence[str] = ()
    requires: Sequence[str] = ()
    summarize: Callable[[Any], Mapping[str, Any]] | None = None
    rates: Sequence[Observations] = ()
    signals: Sequence[Signal] = ()
    claims: Callable[[Any], Iterable[Claim]] | None = None
    sentences: Callable[[Any], Iterable[str]] | None = None
    #: A `Chart` in place of a function also has a caption, and marks that lead to their problems.
    figures: Mapping[str, Callable[[Any], Any] | Chart[Any]] = field(
        default_factory=dict, hash=False
    )
    panels: Sequence[Panel] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.figures, Mapping):
            raise InterpError(f"The figures of {self.name} must map names to functions.")
        for name in (self.name, *self.figures):
            check_name(name)
        measures_once = self.measure is None or callable(self.measure)
        for key, kind in (_LISTS if measures_once else _LISTS | {"measure": Work}).items():
            given = getattr(self, key)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            items = tuple(given) if several else (given,)
            if not all(isinstance(item, kind) for item in items):
                wanted = "a function, or " * (kind is Work) + f"a list of {kind.__name__}"
                raise InterpError(f"In the analysis {self.name}, {key} must be {wanted}.")
            object.__setattr__(self, key, items)
        if unknown := [name for name in self.requires if name not in REQUIREMENTS]:
            raise InterpError(
                f"{self.name} requires {unknown[0]!r}. Choose from {', '.join(REQUIREMENTS)}."
            )
        optional = {key: getattr(self, key) for key in ("summarize", "claims", "sentences")}
        given = {key: function for key, function in optional.items() if function is not None}
        for key, function in (*given.items(), *self.figures.items()):
            if not (callable(function) or isinstance(function, Chart)):
                raise InterpError(f"In the analysis {self.name}, {key} must be a function.")


def check_name(name: object) -> None:
    """Analyses, tables and figures become files, on systems that may not tell case apart."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InterpError(
            f"{name!r} cannot name an analysis, a table or a figure. Use up to 64 lower-case "
            "letters, digits and underscores, starting with a letter."
        )
