"""From a run's measured tables to its derived tables and its summary. No model is needed."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from interp.analyses.framework import associations, catalog
from interp.analyses.framework.analysis import Analysis, check_name
from interp.analyses.framework.builtin import Builtin
from interp.analyses.framework.conclusion import conclude
from interp.analyses.framework.custom import flat
from interp.analyses.framework.selection import builtin_works
from interp.analyses.framework.unworded import plain_sentences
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
        if analysis.summarize and not _measured_nothing(analysis, tables):
            taken = {*derived, *(other.name for other in extra), analysis.name}
            derived |= _summary_tables(analysis, tables.including(derived), taken)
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
        "findings": _findings(tables, rates, extra, finished),
    }


def _findings(tables: Tables, rates: Rates, extra: Sequence[Analysis], finished: bool) -> list[Row]:
    """Every analysis that was asked for has one: in its own words, or else in plain ones."""
    topics = [(who, list(texts), leads) for who, texts, leads in _topics(tables, rates, extra)]
    worded = {analysis.name for analysis, texts, _ in topics if analysis and texts}
    topics += [
        (analysis, list(plain_sentences(analysis, tables, rates, finished)), True)
        for analysis in (*catalog.asked_for(tables), *extra)
        if analysis.name not in worded
    ]
    return [
        {
            "section": catalog.section_of(analysis) if analysis else associations.SECTION,
            "text": text,
            "lead": leads and place == 0,
        }
        for analysis, texts, leads in topics
        for place, text in enumerate(texts)
    ]


def _topics(
    tables: Tables, rates: Rates, extra: Sequence[Analysis]
) -> Iterator[tuple[Analysis | None, Iterable[str], bool]]:
    """In reading order: an analysis, its sentences, and whether the terminal shows the first."""
    sections = [catalog.section_of(builtin) for builtin in catalog.builtins()]
    for builtin in sorted(catalog.builtins(), key=lambda a: sections.index(catalog.section_of(a))):
        for topic in builtin.topics:
            yield builtin, topic(tables, rates), True
    yield None, associations.sentences(tables), True
    asked = catalog.asked_for(tables)
    # Those with a headline come first.
    builtins = [analysis for analysis in asked if isinstance(analysis, Builtin)]
    for builtin in sorted(builtins, key=lambda a: not any(r.finding for r in a.results)):
        for result in builtin.results:
            if result.sentences and result.name in tables:
                texts = result.sentences(tables.read(result.name))
                yield builtin, texts, bool(result.finding)
    for analysis in (*asked, *extra):
        # Sentences on rows that do not exist would fail, or mislead.
        if analysis.sentences and not _measured_nothing(analysis, tables):
            with blamed_on(analysis, "sentences"):
                given = analysis.sentences(tables)
                texts = [given] if isinstance(given, str) else [str(text) for text in given]
            yield analysis, texts, True


def _measured_nothing(analysis: Analysis, tables: Tables) -> bool:
    return analysis.measure is not None and analysis.name not in tables


def _verdicts(tables: Tables) -> pd.DataFrame:
    """One row per response of which some analysis has something to say."""
    index, parts = responses(tables).index, []
    with suppress(NotEstimable):
        parts = [a.verdicts(tables).reindex(index) for a in catalog.builtins() if a.verdicts]
    return pd.concat([pd.DataFrame(index=index), *parts], axis=1).dropna(how="all")


def _summary_tables(analysis: Analysis, tables: Tables, taken: Collection[str]) -> Row:
    assert analysis.summarize is not None
    measured = [name for work in builtin_works() for name in work.tables]
    reserved = {*taken, *measured, *catalog.derived_names()}
    with blamed_on(analysis, "summarize"):
        given = analysis.summarize(tables)
        if not isinstance(given, Mapping) or not all(
            isinstance(t, pd.DataFrame) for t in given.values()
        ):
            raise InterpError("it must return DataFrames by name.")
        for name in given:
            check_name(name)
            if name in reserved or tables.is_measured(name):
                raise InterpError(f"{name!r} is already a table's name. Give yours another name.")
        return {name: _storable(flat(table)) for name, table in given.items()}


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """A column of both numbers and text, as with a last row "all", becomes text."""
    for name in table:
        if table[name].dtype == object and any(isinstance(cell, str) for cell in table[name]):
            table[name] = table[name].astype("string")
    # What cannot be stored fails here, where it is known whose it is.
    pq.write_table(pa.Table.from_pandas(table), pa.BufferOutputStream())
    return table


@contextmanager
def blamed_on(analysis: Analysis, part: str) -> Iterator[None]:
    """Say whose function it was that failed."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, InterpError) else f"{type(error).__name__}: {error}"
        raise InterpError(f"The {part} of the analysis {analysis.name} failed: {cause}") from error
