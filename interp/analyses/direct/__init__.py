"""What writing steps gains over answering at once."""

from interp.analyses.bounds import bounds_on
from interp.analyses.builtin import Builtin
from interp.analyses.direct.measure import DIRECT
from interp.analyses.direct.summary import direct_answers, gain_claim, gain_sentence

ANALYSIS = Builtin(
    "direct",
    work=(DIRECT,),
    section="execution",
    rates=(
        direct_answers,
        bounds_on("direct_accuracy", "Accuracy without steps", "direct", "answer"),
    ),
    topics=(gain_sentence,),
    failures={"direct": "direct answer: "},
    conclusion=(gain_claim,),
)
