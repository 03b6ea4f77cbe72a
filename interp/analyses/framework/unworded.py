"""What is said of an analysis that has no sentence of its own: its result, or why it has none."""

from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.selection import works_of
from interp.analyses.framework.work import Work
from interp.stats.intervals import NATS, SHARE
from interp.stats.rates import Rates
from interp.stats.responses import responses
from interp.stats.tables import Tables
from interp.stats.wording import DECIMAL, PERCENT, quoted


def plain_sentences(
    analysis: Analysis, tables: Tables, rates: Rates, finished: bool
) -> Iterator[str]:
    """Its measures if it has any, or else the tables that hold its rows."""
    works = list(works_of(analysis))
    stored = dict.fromkeys(name for work in works for name in _tables_with_rows(work, tables))
    if works and not stored:
        reason = _why_no_rows(works, tables) if finished else "the run is unfinished"
        yield f"The analysis {analysis.name} has no result: {reason}."
    elif measures := list(_measures(analysis, tables, rates)):
        yield from measures
    elif stored:
        names = f"table{'s' * (len(stored) > 1)} {' and '.join(stored)}"
        yield f"The analysis {analysis.name} has its rows in the {names}."


def _measures(analysis: Analysis, tables: Tables, rates: Rates) -> Iterator[str]:
    """Those with an estimate come first."""
    missing = []
    for observed in getattr(analysis, "rates", ()):
        columns = observed.rows(tables).columns
        for name, measure in observed.measures.items():
            if name not in columns:
                continue
            if estimate := rates.get(name):
                text = quoted(estimate, measure.over, PERCENT if measure.unit == SHARE else DECIMAL)
                unit = ", in nats" * (measure.unit == NATS)
                yield f"{measure.title}{unit}: {text}. {measure.definition}"
            else:
                missing.append(f"{measure.title} is not estimable: there are no {measure.over}.")
    yield from missing


def _tables_with_rows(work: Work, tables: Tables) -> Iterator[str]:
    """Where several pieces of work share a table, its marks tell whose rows are whose."""
    for name in (name for name in work.tables if name in tables):
        for rows in tables.batches(name, ["problem_id", *work.marks]):
            if all(_marked(rows[column], values) for column, values in work.marks.items()):
                yield name
                break


def _marked(column: pd.Series, values: Collection[str]) -> bool:
    return column.isna().all() or column.isin(values).any()


def _why_no_rows(works: Sequence[Work], tables: Tables) -> str:
    limits = tables.info.get("study", {}).get("limits", {})
    if limited := [work.limit_name for work in works if limits.get(work.limit_name) == 0]:
        return f"the limit of {limited[0]} is 0"
    answered = responses(tables)
    if answered.empty:
        return "every response failed"
    if "steps" not in tables or tables.read("steps", ["start"])["start"].isna().all():
        return "no step could be read in any response"
    for split in (work.follow_up.split for work in works if work.follow_up):
        if split and not answered["split"].isin([split]).any():
            return f"it needs problems in the {split} split, and the run has too few"
    if any(work.group == "prefills" for work in works):
        return "no response has both steps and an answer, or --prefills left out its kinds"
    return "it found nothing to measure in the responses that it was given"
