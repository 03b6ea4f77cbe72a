"""What an analysis declares: what it needs, what it measures, and how its results are shown."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from interp.errors import InterpError

REQUIREMENTS = ("internals", "truth", "executor")


@dataclass(frozen=True)
class Analysis:
    """A measurement of your own, which a run stores, resumes and reports like the built-in ones.

    `measure(model, traces)` is called on one batch of traces after another, and yields the rows of
    the table `name` as dictionaries. The other functions need no model. Each takes the `run`, of
    which it may use `run.table(name)` and `run.info`:

    - `summarize(run)` returns derived tables by name, which are stored beside the measured ones.
    - `sentences(run)` gives findings in words, for the terminal and the report.
    - `figures` maps each figure's name to a function that returns a Plotly figure.

    `needs` names the analyses whose tables these functions read. `requires` lets a run refuse what
    cannot work before it loads a model. It holds any of "internals" (local weights, not a server),
    "truth" (problems with known steps) and "executor" (problems that can be run with a changed
    value).

    >>> def count(model, traces):
    ...     for trace in traces:
    ...         yield {"problem_id": trace.problem.id, "tokens": len(trace.ids)}
    >>> def longest(run):
    ...     yield f"The longest trace has {run.table('lengths')['tokens'].max()} tokens."
    >>> Analysis("lengths", count, sentences=longest).name
    'lengths'
    """

    name: str
    measure: Callable[[Any, Sequence[Any]], Iterable[Mapping[str, Any]]] | None = None
    _: KW_ONLY
    needs: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    summarize: Callable[[Any], Mapping[str, Any]] | None = None
    sentences: Callable[[Any], Iterable[str]] | None = None
    figures: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.figures, Mapping):
            raise InterpError(f"The figures of {self.name} must map names to functions.")
        for name in (self.name, *self.figures):
            check_name(name)
        for key in ("needs", "requires"):
            given = getattr(self, key)
            object.__setattr__(self, key, (given,) if isinstance(given, str) else tuple(given))
        if unknown := [name for name in self.requires if name not in REQUIREMENTS]:
            raise InterpError(
                f"{self.name} requires {unknown[0]!r}. Choose from {', '.join(REQUIREMENTS)}."
            )
        optional = {key: getattr(self, key) for key in ("measure", "summarize", "sentences")}
        given = {key: function for key, function in optional.items() if function is not None}
        for key, function in (*given.items(), *self.figures.items()):
            if not callable(function):
                raise InterpError(f"In the analysis {self.name}, {key} must be a function.")


def check_name(name: object) -> None:
    """Analyses, tables and figures become files, on systems that may not tell case apart."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InterpError(
            f"{name!r} cannot name an analysis, a table or a figure. Use up to 64 lower-case "
            "letters, digits and underscores, starting with a letter."
        )
