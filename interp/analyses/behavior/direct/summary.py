"""Accuracy with no steps written, against accuracy with them."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.framework.old_claims import Claim, brief
from interp.stats.intervals import SHARE, SHARE_DIFFERENCE, floats
from interp.stats.rates import Measure, Rates, observes
from interp.stats.responses import require, responses
from interp.stats.tables import Tables
from interp.stats.wording import PERCENT, could_show, direction, quoted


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


def gain_sentence(tables: Tables, rates: Rates) -> Iterator[str]:
    if gain := rates.get("gain"):
        effect = direction(gain, "helped", "hurt", "made no clear difference")
        null = could_show(gain.low, gain.high, gain.n, PERCENT)
        yield (
            f"Against answering directly, writing steps {effect}: accuracy minus that without "
            f"steps was {quoted(gain, 'problems', '+z.0%')}{null}."
        )


def gain_claim(tables: Tables, rates: Rates) -> Iterator[Claim]:
    if (gain := rates.get("gain")) and (direct := rates.get("direct_accuracy")):
        effect = direction(gain, "so steps help", "so steps hurt", "which is no clear difference")
        yield Claim(
            "task", f"Asked for the answer alone, it is right in {brief(direct)}, {effect}."
        )
