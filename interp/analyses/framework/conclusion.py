"""A run's conclusion: the claims that were named in advance, under the questions they answer."""

from collections.abc import Iterator, Sequence

import pandas as pd

from interp.analyses.framework import catalog
from interp.analyses.framework.claims import QUESTIONS, TOO_FEW, Claim
from interp.stats.intervals import MIN_PROBLEMS
from interp.stats.responses import problem_of
from interp.stats.tables import Row, Tables
from interp.stats.wording import counted

_YES_OR_NO = ("task", "execution", "use", "graph")
_GUIDED = (
    "The model was guided throughout: hooks that know the family's format, and no true value, kept "
    "some heads on the right tokens. These are not its own results."
)
# Every conclusion has these questions, so it says when a run did not ask them.
_UNASKED = {
    "use": "A run with --analyses necessity edits and deletes them.",
    "inside": "A run on the model's own weights with --analyses cycle or attribution tests them.",
}
# The other questions are left out unless the run has the analysis that answers them.
_ASKED_BY = {
    "lens": "where values form",
    "cycle": "what causes a stop",
    "attribution": "whether its graph predicts which steps matter",
    "repair": "what guiding gains",
}


def conclude(tables: Tables, claims: Sequence[Claim], finished: bool = True) -> list[Row]:
    """A row for each question that the run says something on."""
    by_topic = {topic: _worth_saying(claims, topic) for topic in QUESTIONS}
    answers = {topic: _answer(topic, said) for topic, said in by_topic.items() if said}
    unsettled = [topic for topic, answer in answers.items() if answer in ("Not shown", TOO_FEW)]
    about_the_run = {"caution": [] if finished else [_unfinished(tables)]}
    if tables.info.get("study", {}).get("guide"):
        about_the_run["caution"].append(_GUIDED)
    about_the_run["limits"] = [" ".join(_larger_run(tables, unsettled))]
    for topic in _UNASKED.keys() - answers.keys():
        about_the_run[topic], answers[topic] = [_UNASKED[topic]], "Not tested"
    return [
        conclusion_row(topic, question, answers.get(topic), said)
        for topic, question in QUESTIONS.items()
        if (said := [*about_the_run.get(topic, ()), *by_topic[topic]])
    ]


def conclusion_row(
    topic: str, question: str, answer: str | None, said: Sequence[Claim | str]
) -> Row:
    """`text` is all that is said, and `claims` has it piece by piece, each with its figure."""
    claims = [{"text": str(one), "figure": getattr(one, "figure", None)} for one in said]
    text = " ".join(map(str, said))
    return {"topic": topic, "question": question, "answer": answer, "text": text, "claims": claims}


def _worth_saying(claims: Sequence[Claim], topic: str) -> list[Claim]:
    """A claim that could not be tested stays in the findings, unless it leads its topic."""
    said = [claim for claim in claims if claim.topic == topic]
    return said[:1] + [claim for claim in said[1:] if claim.estimate]


def _answer(topic: str, said: Sequence[Claim]) -> str | None:
    """The first short answer that a claim gives, or else the first claim's verdict."""
    lead = said[0]
    given = next((claim.short_answer for claim in said if claim.short_answer), None)
    if topic in ("caution", "limits"):
        return None
    if topic in _YES_OR_NO or not lead.estimate:
        return given or lead.answer
    if lead.estimate.problems < MIN_PROBLEMS:
        return TOO_FEW
    # A bare yes or no does not answer a question of what or where.
    return given or {"not shown": lead.answer, "no": "Not shown"}.get(str(lead.verdict))


def _larger_run(tables: Tables, unsettled: Sequence[str]) -> Iterator[str]:
    rows = tables.read("problems", ["problem_id", "source_id", "num_steps"], error=[None])
    if (count := problem_of(rows).nunique()) < MIN_PROBLEMS:
        yield f"With {counted(count, 'problems')}, no number has an interval. Raise --n."
        return
    # Wilson's interval is widest at a half.
    now, then = (98 / (problems + 3.84) ** 0.5 for problems in (count, 4 * count))
    yield f"With {count:,} problems, accuracy is known to ±{now:.0f} points at worst,"
    yield f"and with {4 * count:,} it would be to ±{then:.0f}."
    if unsettled:
        yield "A higher --n, with each --limit raised alike, could settle"
        yield " and ".join(f"“{QUESTIONS[topic]}”" for topic in unsettled)
    if pd.notna(longest := rows["num_steps"].max()):
        yield f"Nothing longer than {counted(longest, 'steps')} was tried."
    possible = {"internals": tables.model.get("layers"), "truth": pd.notna(longest)}
    asked = catalog.asked_for(tables)
    for analysis in catalog.analyses():
        is_new = analysis.name in _ASKED_BY and analysis not in asked
        if is_new and all(map(possible.get, analysis.requires)):
            yield f"The analysis {analysis.name} would ask {_ASKED_BY[analysis.name]}."


def _unfinished(tables: Tables) -> str:
    stored, planned = len(tables.read("problems", ["problem_id"])), tables.info.get("responses")
    state = "every response is stored, but later measurements may be missing"
    if planned is None or stored < planned:
        state = f"{stored:,} of {f'{planned:,}' if planned else 'its'} responses are stored"
        state += ", and they need not be typical of the rest"
    return f"This run is unfinished: {state}. The same command goes on from where it stopped."
