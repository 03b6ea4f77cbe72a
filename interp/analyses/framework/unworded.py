"""What is said of an analysis that makes no claim of its own: its measures, or why it has none."""

from collections.abc import Iterator, Sequence

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.selection import works_of
from interp.analyses.framework.work import Work
from interp.stats.rates import Rates
from interp.stats.responses import responses
from interp.stats.tables import Tables


def plain_claims(analysis: Analysis, tables: Tables) -> Iterator[Claim]:
    """Each of its measures that has an estimate, stated by its definition."""
    rates = Rates(tables)
    for observed in analysis.rates:
        for name, measure in observed.measures.items():
            if rates.get(name):
                statement = measure.definition.removesuffix(".") or measure.title
                yield Claim.of_rate(rates, name, statement, measure.over, unit=measure.unit)


def why_no_claim(analysis: Analysis, tables: Tables, finished: bool) -> Iterator[str]:
    """The tables that hold its rows, or why it has none."""
    works = list(works_of(analysis))
    stored = dict.fromkeys(name for w in works for name in w.tables if _has_rows(w, name, tables))
    if stored:
        names = f"table{'s' * (len(stored) > 1)} {' and '.join(stored)}"
        yield f"The analysis {analysis.name} has its rows in the {names}."
    elif works:
        reason = _why_no_rows(works, tables) if finished else "the run is unfinished"
        yield f"The analysis {analysis.name} has no result: {reason}."


def _has_rows(work: Work, table: str, tables: Tables) -> bool:
    """Where several pieces of work share a table, its marks tell whose rows are whose."""
    marks = {column: [*values, None] for column, values in work.marks.items()}
    return table in tables and any(map(len, tables.batches(table, ["problem_id"], **marks)))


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
