"""A run's conclusion: the analyses' claims, gathered by rule under the questions they answer."""

from collections.abc import Iterator, Sequence

from interp.analyses.framework import associations, catalog
from interp.analyses.framework.claims import QUESTIONS, UNTESTED, Claim
from interp.stats.rates import Rates
from interp.stats.tables import Row, Tables

MOST_SENTENCES = 3


def conclude(tables: Tables, rates: Rates, finished: bool = True) -> list[Row]:
    """For each question that the run says something on: its `answer`, if it has one, and `text`."""
    claims = [] if finished else list(_unfinished(tables))
    for source in (*catalog.declared("conclusion"), associations.claims):
        claims += source(tables, rates)
    claims += [*_untested(claims), *_nothing_inside(tables, claims)]
    rows = []
    for topic, question in QUESTIONS.items():
        said = sorted((c for c in claims if c.topic == topic), key=lambda claim: -claim.weight)
        # No caution is dropped for lack of room.
        if said := said if topic == "caution" else said[:MOST_SENTENCES]:
            answer = next((claim.answer for claim in said if claim.answer), None)
            text = " ".join(claim.text for claim in said)
            rows.append({"topic": topic, "question": question, "answer": answer, "text": text})
    return rows


def _untested(claims: Sequence[Claim]) -> Iterator[Claim]:
    if subjects := [claim.text for claim in claims if claim.topic == UNTESTED]:
        text = f"It could not test for {', nor for '.join(subjects[:MOST_SENTENCES])}."
        yield Claim("limits", text, weight=8)


def _nothing_inside(tables: Tables, claims: Sequence[Claim]) -> Iterator[Claim]:
    """The question gets an answer even where no analysis has one."""
    if any(claim.topic == "inside" for claim in claims):
        return
    if not tables.model.get("layers"):
        yield Claim("inside", "That takes a run on the model's own weights.", "Not measured")
    elif any("internals" in analysis.requires for analysis in catalog.asked_for(tables)):
        yield Claim("inside", "No internal signal has a clear result in this run.", "Nothing clear")
    else:
        text = "A run with --analyses lens,attention,attribution looks inside."
        yield Claim("inside", text, "Not measured")


def _unfinished(tables: Tables) -> Iterator[Claim]:
    stored, planned = len(tables.read("problems", ["problem_id"])), tables.info.get("responses")
    state = "every response is stored, but later measurements may be missing"
    if planned is None or stored < planned:
        state = f"{stored:,} of {f'{planned:,}' if planned else 'its'} responses are stored"
        state += ", and they need not be typical of the rest"
    text = f"This run is unfinished: {state}. The same command goes on from where it stopped."
    yield Claim("caution", text, weight=9)
