"""From a run's measured tables to its derived tables and its summary. No model is needed."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pandas as pd

from interp.analyses import associations, catalog
from interp.analyses.analysis import Analysis, check_name
from interp.analyses.builtin import Builtin
from interp.analyses.conclusion import conclude
from interp.errors import InterpError
from interp.stats.intervals import NotEstimable
from interp.stats.rates import Rates, rate_table
from interp.stats.responses import exclusions, problem_of, responses
from interp.stats.tables import Row, Tables

_FINDING = ["measure", "estimate", "low", "high", "baseline", "n", "detectable", "reason"]


def analyze(
    tables: Tables, extra: Sequence[Analysis] = (), finished: bool = True
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The derived tables, and the contents of `summary.json`. `extra` are users' analyses."""
    derived = derive(tables, extra)
    return derived, summarize(tables.including(derived), extra, finished)


def derive(tables: Tables, extra: Sequence[Analysis] = ()) -> dict[str, pd.DataFrame]:
    """Each analysis's own tables, and those that join the analyses."""
    derived = {name: compute(tables) for name, compute in catalog.merged("derived").items()}
    verdicts = _verdicts(tables)
    derived["verdicts"] = verdicts.reset_index()
    tables = tables.including(derived)
    groups = verdicts.select_dtypes("string")
    derived["rates"] = rate_table(tables, catalog.declared("rates"), groups)
    derived["associations"] = associations.associate(tables)
    derived = {name: table for name, table in derived.items() if not table.empty}

    asked = catalog.asked_for(tables)
    derived |= result_tables(tables.including(derived), asked)
    for analysis in (*asked, *extra):
        if analysis.summarize:
            derived |= _own_tables(analysis, tables.including(derived), derived)
    return derived


def result_tables(tables: Tables, analyses: Iterable[Analysis]) -> dict[str, pd.DataFrame]:
    """The analyses' `Result`s, and `findings` if any of them has a headline."""
    derived: dict[str, pd.DataFrame] = {}
    findings = []
    for result in [r for a in analyses if isinstance(a, Builtin) for r in a.results]:
        derived[result.name] = table = result.table(tables.including(derived))
        if result.finding:
            # A table that is not estimable as a whole has no headline, only its one row's reason.
            row = table.sort_values("headline").tail(1).assign(measure=result.finding)
            findings.append(row.reindex(columns=_FINDING))
    return derived | ({"findings": pd.concat(findings, ignore_index=True)} if findings else {})


def summarize(
    tables: Tables, extra: Sequence[Analysis] = (), finished: bool = True
) -> dict[str, Any]:
    """The contents of `summary.json`, from tables that include the derived ones."""
    rates = Rates(tables)
    headline = rates.measures()
    sampled = rates.measures("decoding", "sampled")
    measures = {name: m for name, m in catalog.measures().items() if name in headline | sampled}
    headline |= {f"{name}_sampled": estimate for name, estimate in sampled.items()}
    rows = tables.read("problems", ["problem_id", "source_id"])
    summary = {
        "model": tables.model.get("name"),
        "problems": problem_of(rows).nunique(),
        "responses": len(rows),
        "excluded": exclusions(tables, catalog.merged("failures")),
        "conclusion": conclude(tables, rates, finished),
    }
    for analysis in catalog.builtins():
        summary |= analysis.summary(rates) if analysis.summary else {}
    return summary | {
        "headline": {
            name: {key: None if math.isnan(value) else value for key, value in vars(e).items()}
            for name, e in headline.items()
        },
        "measures": {
            name: {
                "title": m.title,
                "unit": m.unit.name,
                "definition": m.definition,
                "over": m.over,
            }
            for name, m in measures.items()
        },
        "findings": [
            {"section": section, "text": text, "lead": leads and place == 0}
            for section, texts, leads in _topics(tables, rates, extra)
            for place, text in enumerate(texts)
        ],
    }


def _topics(
    tables: Tables, rates: Rates, extra: Sequence[Analysis]
) -> Iterator[tuple[str, Iterable[str], bool]]:
    """In reading order: a section, sentences, and whether the terminal shows the first of them."""
    sections = [catalog.section_of(builtin) for builtin in catalog.builtins()]
    for builtin in sorted(catalog.builtins(), key=lambda a: sections.index(catalog.section_of(a))):
        for topic in builtin.topics:
            yield catalog.section_of(builtin), topic(tables, rates), True
    yield associations.SECTION, associations.sentences(tables), True
    asked = catalog.asked_for(tables)
    # Those with a headline come first.
    builtins = [analysis for analysis in asked if isinstance(analysis, Builtin)]
    for builtin in sorted(builtins, key=lambda a: not any(r.finding for r in a.results)):
        for result in builtin.results:
            if result.sentences and result.name in tables:
                texts = result.sentences(tables.read(result.name))
                yield catalog.section_of(builtin), texts, bool(result.finding)
    for analysis in (*asked, *extra):
        if analysis.sentences:
            with blamed_on(analysis, "sentences"):
                given = analysis.sentences(tables)
                texts = [given] if isinstance(given, str) else [str(text) for text in given]
            yield catalog.section_of(analysis), texts, True


def _verdicts(tables: Tables) -> pd.DataFrame:
    """One row per response of which some analysis has something to say."""
    index, parts = responses(tables).index, []
    with suppress(NotEstimable):
        parts = [a.verdicts(tables).reindex(index) for a in catalog.builtins() if a.verdicts]
    return pd.concat([pd.DataFrame(index=index), *parts], axis=1).dropna(how="all")


def _own_tables(analysis: Analysis, tables: Tables, derived: Collection[str]) -> Row:
    assert analysis.summarize is not None
    with blamed_on(analysis, "summarize"):
        own = analysis.summarize(tables)
    if not isinstance(own, Mapping) or not all(isinstance(t, pd.DataFrame) for t in own.values()):
        raise InterpError(f"The summarize of {analysis.name} must return DataFrames by name.")
    for name in own:
        check_name(name)
        if name in derived or name == analysis.name or tables.is_measured(name):
            raise InterpError(
                f"The summarize of {analysis.name} returns {name!r}, which is already a table of "
                "the run. Give it another name."
            )
    # Tables are stored without an index, and what a groupby leaves there is data.
    return {name: table.reset_index(drop=not any(table.index.names)) for name, table in own.items()}


@contextmanager
def blamed_on(analysis: Analysis, part: str) -> Iterator[None]:
    """Say whose function it was that failed."""
    try:
        yield
    except Exception as error:
        raise InterpError(
            f"The {part} of the analysis {analysis.name} failed: {type(error).__name__}: {error}"
        ) from error
