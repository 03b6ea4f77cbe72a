"""From a run's measured tables to its derived tables and its summary. No model is needed."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from interp.analyses.behavior.necessity.verdict import run_verdict
from interp.analyses.framework import associations, catalog
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.conclusion import conclude
from interp.analyses.framework.custom import blamed_on, checked_tables
from interp.analyses.framework.selection import builtin_works, measured_nothing, works_of
from interp.errors import InterpError
from interp.stats.rates import Rates, rate_table
from interp.stats.responses import exclusions, problem_of, responses
from interp.stats.result import ESTIMATE, GAIN
from interp.stats.tables import Row, Tables, typed

_WORDS = dict.fromkeys(["reason", "analysis", "topic", "verdict", "text"], str)
_FINDINGS = {"measure": str, **ESTIMATE, **GAIN, **_WORDS}


class _Said(NamedTuple):
    """What one analysis has to say of a run."""

    analysis: str
    claims: list[Claim]
    sentences: list[str]


def analyze(
    tables: Tables, extra: Sequence[Analysis] = (), finished: bool = True
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The derived tables, and the contents of `summary.json`. `extra` are users' analyses."""
    derived = derive(tables, extra)
    tables = tables.including(derived)
    said = list(_everything_said(tables, extra, finished))
    if rows := [claim.row() | {"analysis": s.analysis} for s in said for claim in s.claims]:
        derived["findings"] = typed(rows, _FINDINGS)
    return derived, _summary(tables, extra, said, finished)


def derive(tables: Tables, extra: Sequence[Analysis] = ()) -> dict[str, pd.DataFrame]:
    """Each analysis's own tables, and those that join the analyses."""
    derived: dict[str, pd.DataFrame] = {}
    verdicts = []
    for analysis in _in_use(tables):
        summarized = (
            dict(analysis.summarize(tables.including(derived))) if analysis.summarize else {}
        )
        verdicts += [summarized.pop("verdicts")] if "verdicts" in summarized else []
        derived |= {name: table for name, table in summarized.items() if not table.empty}
    derived |= _joined(tables.including(derived), catalog.analyses(), verdicts)

    # Users' functions may read the joined tables, so what they add to those goes in afterwards.
    taken = {*catalog.JOINED, *(name for work in builtin_works() for name in work.tables)}
    taken |= {analysis.name for analysis in extra}
    measured = [analysis for analysis in extra if not measured_nothing(analysis, tables)]
    for analysis in measured:
        derived |= checked_tables(analysis, tables.including(derived), {*taken, *derived})
    if any(analysis.rates or analysis.signals for analysis in measured):
        derived |= _joined(tables.including(derived), [*catalog.analyses(), *measured], verdicts)
    return derived


def _in_use(tables: Tables) -> Iterator[Analysis]:
    """The built-in analyses that the study names, and those whose prefills it names."""
    asked, prefills = catalog.asked_for(tables), tables.info.get("study", {}).get("prefills") or ()
    for analysis in catalog.analyses():
        if analysis in asked or any(work.name in prefills for work in works_of(analysis)):
            yield analysis


def _joined(
    tables: Tables, analyses: Sequence[Analysis], verdicts: Sequence[pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """`verdicts` holds each analysis's columns of that table, indexed by `problem_id`."""
    index = responses(tables).index
    columns = [pd.DataFrame(index=index), *(part.reindex(index) for part in verdicts)]
    by_response = pd.concat(columns, axis=1).dropna(how="all")
    joined = {"verdicts": by_response.reset_index()}
    tables = tables.including(joined)
    observed = [rates for analysis in analyses for rates in analysis.rates]
    joined["rates"] = rate_table(tables, observed, by_response.select_dtypes("string"))
    joined["associations"] = associations.associate(tables, analyses)
    return {name: table for name, table in joined.items() if not table.empty}


def _everything_said(tables: Tables, extra: Sequence[Analysis], finished: bool) -> Iterator[_Said]:
    """Every analysis that was asked for says something, if only that it has no result.

    Analyses share measurements, so a built-in one that was not asked for may have claims too.
    """
    asked = (*catalog.asked_for(tables), *extra)
    for analysis in (*catalog.analyses(), *extra):
        claims: list[Claim] = []
        sentences: list[str] = []
        # Words on rows that do not exist would fail, or mislead.
        if analysis.claims and not measured_nothing(analysis, tables):
            with blamed_on(analysis, "claims"):
                given = analysis.claims(tables)
                claims = [given] if isinstance(given, Claim) else list(given)
                if not all(isinstance(claim, Claim) for claim in claims):
                    raise InterpError("each must be an interp.Claim.")
        if analysis.sentences and not measured_nothing(analysis, tables):
            with blamed_on(analysis, "sentences"):
                texts = analysis.sentences(tables)
                sentences = [texts] if isinstance(texts, str) else [str(text) for text in texts]
        if analysis in asked and not claims and not sentences:
            sentences = list(_no_claim(analysis, tables, finished))
        yield _Said(analysis.name, claims, sentences)
    yield _Said(associations.SECTION, list(associations.claims(tables)), [])


def _no_claim(analysis: Analysis, tables: Tables, finished: bool) -> Iterator[str]:
    """Where its rows are, or that it has none. Work that shares a table marks its own rows."""
    stored = {
        name: None
        for work in works_of(analysis)
        for name in work.tables
        if name in tables and any(map(len, tables.batches(name, ["problem_id"], **work.marks)))
    }
    if stored:
        names = f"table{'s' * (len(stored) > 1)} {' and '.join(stored)}"
        yield f"The analysis {analysis.name} has its rows in the {names}."
    elif works_of(analysis):
        reason = "it found nothing to measure in the responses that its limits give it"
        reason = reason if finished else "the run is unfinished"
        yield f"The analysis {analysis.name} has no result: {reason}."


def _findings(said: _Said) -> Iterator[Row]:
    """An analysis's claims and sentences. A reason why some could not be tested is given once."""
    reasons = [claim.reason for claim in said.claims]
    claims = [
        claim
        for place, claim in enumerate(said.claims)
        if claim.estimate or claim.reason not in reasons[:place]
    ]
    for place, one in enumerate((*claims, *said.sentences)):
        finding = {"section": said.analysis, "text": str(one), "lead": place == 0}
        yield finding | {key: getattr(one, key, None) for key in ("topic", "verdict", "figure")}


def _summary(
    tables: Tables, extra: Sequence[Analysis], said: Sequence[_Said], finished: bool
) -> Row:
    rates = Rates(tables)
    greedy, sampled = rates.measures(), rates.measures("decoding", "sampled")
    headline = greedy | {f"{name}_sampled": estimate for name, estimate in sampled.items()}
    rows = tables.read("problems", ["problem_id", "source_id"])
    return {
        "model": tables.model.get("name"),
        "problems": problem_of(rows).nunique(),
        "responses": len(rows),
        "excluded": exclusions(tables),
        "conclusion": conclude(tables, [claim for s in said for claim in s.claims], finished),
        "verdict": run_verdict(rates),
        "headline": {
            name: {key: None if math.isnan(value) else value for key, value in vars(e).items()}
            for name, e in headline.items()
        },
        "measures": {
            name: {"title": m.title, "unit": m.unit.name}
            | {"definition": m.definition, "over": m.over}
            for name, m in catalog.measures(extra).items()
            if name in greedy | sampled
        },
        "findings": [finding for s in said for finding in _findings(s)],
    }
