"""From what a study asks for to the analyses that run, and their work in order."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from interp.analyses import registry
from interp.analyses.framework import catalog
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.custom import as_analysis, checked_works
from interp.analyses.framework.work import Work
from interp.errors import InterpError, nearest
from interp.stats.tables import Tables

# The name of a run's first pass.
_RESERVED = "batch"
_STORED = "an analysis or a table"


@dataclass(frozen=True)
class Selection:
    """`asked` are the analyses that the user named; `analyses` adds those that they need."""

    asked: tuple[Analysis, ...]
    analyses: tuple[Analysis, ...]
    works: tuple[Work, ...]
    prefills: tuple[str, ...]

    @property
    def custom(self) -> list[Analysis]:
        return [analysis for analysis in self.analyses if analysis.name not in registry.NAMES]

    def requirements(self, analysis: Analysis) -> set[str]:
        """What it requires, itself or through those that it needs."""
        needed = (other for other in self.analyses if other.name in analysis.needs)
        return set(analysis.requires).union(*map(self.requirements, needed))


def select(given: Iterable[Any], prefills: Sequence[str] = ()) -> Selection:
    """`given` holds names, `file.py:name`, and users' functions and objects."""
    asked = tuple(map(_resolve, given))
    custom: dict[str, Analysis] = {}
    for analysis in asked:
        if analysis.name in registry.NAMES and analysis is registry.load(analysis.name):
            continue
        _check_custom(analysis, custom)
        custom[analysis.name] = analysis
    names = [name for analysis in asked for name in (analysis.name, *analysis.needs)]
    ours = registry.with_dependencies(name for name in names if name not in custom)
    analyses = (*map(registry.load, ours), *custom.values())

    works = [work for analysis in analyses for work in works_of(analysis)]
    if prefills:
        kinds = {work.name: work for work in builtin_works() if _is_prefill(work)}
        if unknown := [kind for kind in prefills if kind not in kinds]:
            raise InterpError(f"{unknown[0]!r} is not among the prefills: {', '.join(kinds)}.")
        # The first kind is the noise floor of every other, so it always runs.
        chosen = [kinds[kind] for kind in kinds if kind in (next(iter(kinds)), *prefills)]
        works = [work for work in works if work.name not in kinds] + chosen
    # Prefills go last: the signals read what generating the responses has just cached.
    works = sorted(dict.fromkeys(works), key=_is_prefill)
    kinds_run = [w.name for w in works if _is_prefill(w) and (not prefills or w.name in prefills)]
    return Selection(asked, analyses, tuple(works), tuple(kinds_run))


def works_of(analysis: Analysis) -> Sequence[Work]:
    if analysis.name in registry.NAMES and not callable(analysis.measure):
        return analysis.measure or ()
    return checked_works(analysis)


def measured_nothing(analysis: Analysis, tables: Tables) -> bool:
    """Whether a user's analysis has work but no row, so that its other functions are not called."""
    works = () if analysis.name in registry.NAMES else works_of(analysis)
    return bool(works) and not any(name in tables for work in works for name in work.tables)


def builtin_works() -> list[Work]:
    everything = (work for name in registry.NAMES for work in works_of(registry.load(name)))
    return list({work.name: work for work in everything}.values())


def for_any_text() -> list[str]:
    """The built-in analyses that need neither true steps nor an executor."""
    every = select(registry.NAMES)
    return [a.name for a in every.analyses if every.requirements(a) <= {"internals"}]


def only_tests_behavior(work: Work) -> bool:
    """Whether the work has the model write other responses, and reads nothing of the given one."""
    return _is_prefill(work) or "reruns" in work.tables


def _is_prefill(work: Work) -> bool:
    return work.group == "prefills"


def _resolve(given: Any) -> Analysis:
    if not isinstance(given, str) or ":" in given:
        return as_analysis(given)
    if given not in registry.NAMES:
        raise InterpError(
            f"{given!r} is not among the analyses: {', '.join(registry.NAMES)}."
            f"{nearest(given, registry.NAMES)} Give your own as file.py:name."
        )
    return registry.load(given)


def _check_custom(analysis: Analysis, earlier: dict[str, Analysis]) -> None:
    if earlier.get(analysis.name, analysis) != analysis:
        raise InterpError(f"Two analyses are named {analysis.name}. Give one another name.")
    others = [*catalog.analyses(), *(a for a in earlier.values() if a.name != analysis.name)]
    taken = [named for other in others for named in _names(other)]
    taken += [(_STORED, name) for name in (*catalog.JOINED, _RESERVED)]
    for kind, name in _names(analysis):
        if (kind, name) in taken:
            raise InterpError(f"There is {kind} named {name} already. Give yours another name.")
    works = works_of(analysis)
    for names in ([work.name for work in works], [name for work in works for name in work.tables]):
        if twice := [name for name in names if names.count(name) > 1]:
            raise InterpError(f"Two pieces of the work of {analysis.name} use the name {twice[0]}.")
    if any(panel.view == "graph" for panel in analysis.panels):
        raise InterpError(
            "The explorer draws only its own graph. Use a table, bars, lines or text."
        )
    if unknown := [name for name in analysis.needs if name not in (*registry.NAMES, *earlier)]:
        raise InterpError(
            f"The analysis {analysis.name} needs {unknown[0]!r}, which is neither built in nor "
            "listed before it."
        )


def _names(analysis: Analysis) -> list[tuple[str, str]]:
    """Everything that it names, each with the kind of thing whose names must differ."""
    stored = [name for w in works_of(analysis) for name in (w.name, w.limit_name, *w.tables)]
    if analysis.summarize and analysis in catalog.analyses():
        # A built-in analysis gives its derived tables even for a run with no rows.
        with suppress(InterpError):
            stored += analysis.summarize(Tables({}, {}))
    names = {
        _STORED: [analysis.name, *stored],
        "a figure": analysis.figures,
        "a signal": [signal.name for signal in analysis.signals],
        "a rate": [name for observed in analysis.rates for name in observed.measures],
        "a panel": [panel.title for panel in analysis.panels],
    }
    return [(kind, name) for kind in names for name in names[kind]]
