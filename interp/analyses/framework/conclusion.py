"""A run's conclusion: the claims that were named in advance, under the questions they answer."""

from collections.abc import Iterator, Sequence

import pandas as pd

from interp.analyses.framework.claims import QUESTIONS, Claim
from interp.stats.intervals import MIN_PROBLEMS
from interp.stats.responses import problem_of
from interp.stats.tables import Row, Tables
from interp.stats.wording import counted

# These are questions of yes or no, which their first claim answers unless another overrules it.
_ANSWERED = ("task", "execution", "use")
_GUIDED = (
    "The model was guided throughout: hooks that know the family's format, and no true value, kept "
    "some heads on the right tokens. These are not its own results."
)
_UNASKED = {
    "task": "No response could be scored.",
    "execution": "No response could be held against known steps.",
    "use": "A run with --analyses necessity edits and deletes them.",
    "inside": "A run on the model's own weights with --analyses lens,attribution looks inside.",
}


def conclude(tables: Tables, claims: Sequence[Claim], finished: bool = True) -> list[Row]:
    """For each question that the run says something on: its `answer`, if it has one, and `text`."""
    about_the_run = {"caution": [] if finished else [_unfinished(tables)]}
    if tables.info.get("study", {}).get("guide"):
        about_the_run["caution"].append(_GUIDED)
    about_the_run["limits"] = list(_sample_size(tables))
    rows = []
    for topic, question in QUESTIONS.items():
        said = [claim for claim in claims if claim.topic == topic]
        tested = [claim for claim in said if claim.estimate]
        # Claims that could not be tested are only counted, unless there is no other.
        untested = len(said) - len(tested or said[:1])
        said = tested or said[:1]
        texts = [*about_the_run.get(topic, ()), *map(str, said)]
        if untested:
            texts.append(f"The findings say why {untested} more could not be tested.")
        answer = None
        if said and topic in _ANSWERED:
            answer = next((claim.overrules for claim in said if claim.overrules), said[0].answer)
        if not texts and topic in _UNASKED:
            texts, answer = [_UNASKED[topic]], "Not tested"
        if texts:
            text = " ".join(texts)
            rows.append({"topic": topic, "question": question, "answer": answer, "text": text})
    return rows


def _sample_size(tables: Tables) -> Iterator[str]:
    rows = tables.read("problems", ["problem_id", "source_id", "num_steps"], error=[None])
    if (count := problem_of(rows).nunique()) < MIN_PROBLEMS:
        yield f"With {counted(count, 'problems')}, no number has an interval. Raise --n."
        return
    # Wilson's interval is widest at a half.
    margin = 0.98 / (count + 3.84) ** 0.5
    yield f"With {count:,} problems, accuracy is known to about ±{100 * margin:.0f} points."
    if pd.notna(longest := rows["num_steps"].max()):
        yield f"Nothing longer than {counted(longest, 'steps')} was tried."


def _unfinished(tables: Tables) -> str:
    stored, planned = len(tables.read("problems", ["problem_id"])), tables.info.get("responses")
    state = "every response is stored, but later measurements may be missing"
    if planned is None or stored < planned:
        state = f"{stored:,} of {f'{planned:,}' if planned else 'its'} responses are stored"
        state += ", and they need not be typical of the rest"
    return f"This run is unfinished: {state}. The same command goes on from where it stopped."
