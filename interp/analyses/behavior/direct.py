"""What writing steps gains: the same problems, answered with no trace."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from interp.analyses.behavior.bounds import bounds_claims, bounds_on, unknown_share
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.analyses.signals.layout import answer_only
from interp.families.scoring.rows import problem_row
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.intervals import SHARE, SHARE_DIFFERENCE, floats
from interp.stats.rates import Measure, Rates, observes
from interp.stats.responses import require, responses
from interp.stats.tables import Tables, columns

_TABLE = columns(prompt=str, response=str, finish_reason=str, error=str, answer=str, correct=bool)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    rows = []
    for trace in model.generate([answer_only(model, trace) for trace in traces], stop="</answer>"):
        row = {"problem_id": trace.problem.id, "prompt": str(trace.prompt)}
        row |= {"finish_reason": trace.finish_reason, "error": trace.error}
        if not trace.error:
            read = problem_row(trace.problem, trace.reading, **settings.tolerances)
            row |= {"response": trace.text, "answer": read["first_answer"]}
            row["correct"] = read["correct"]
        rows.append(row)
    yield "direct", rows


@observes(
    direct_accuracy=Measure(
        "Accuracy without steps",
        SHARE,
        "The answer is right when only the answer is asked for.",
        "problems that were also asked that way",
    ),
    gain=Measure(
        "Gain from writing steps",
        SHARE_DIFFERENCE,
        "Accuracy with steps minus accuracy without, paired by problem.",
        "problems that were asked both ways",
    ),
)
def direct_answers(tables: Tables) -> pd.DataFrame:
    require(tables, "direct")
    direct = tables.read("direct", ["problem_id", "correct"], error=[None])
    right = direct.pop("correct").astype("boolean")
    stepwise = direct["problem_id"].map(responses(tables, "correct")["correct"])
    return direct.assign(direct_accuracy=right, gain=floats(stepwise) - floats(right))


def claims(tables: Tables) -> Iterator[Claim]:
    rates = Rates(tables)
    statement = "asked for the answer alone, it is right"
    direct = Claim.of_rate(rates, "direct_accuracy", statement, "responses")
    if not (gain := rates.get("gain")):
        return
    # An answer that was cut off counts as wrong in the gain, and might have been right.
    low = max(gain.low - unknown_share(rates, "direct_accuracy"), -1)
    gain = replace(gain, low=low, high=min(gain.high + unknown_share(rates, "accuracy"), 1))
    statement = "writing steps raises accuracy"
    yield Claim(
        "gain", statement, gain, unit=SHARE_DIFFERENCE, cases="problems", control=0, topic="task"
    )
    yield from (direct, *bounds_claims(rates, direct))


ANALYSIS = Analysis(
    "direct",
    [Work("direct", measure, {"direct": _TABLE}, lambda size: Cost(size.prompt + 8, 100))],
    rates=[
        direct_answers,
        bounds_on("direct_accuracy", "Accuracy without steps", "direct", "answer"),
    ],
    claims=claims,
)
