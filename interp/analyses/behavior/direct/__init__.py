"""What writing steps gains over answering at once."""

from interp.analyses.behavior.bounds import bounds_on
from interp.analyses.behavior.direct.measure import DIRECT
from interp.analyses.behavior.direct.summary import direct_answers, gain_claim, gain_sentence
from interp.analyses.framework.builtin import Builtin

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
