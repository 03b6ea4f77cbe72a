"""Which written steps the answer depends on."""

from interp.analyses.builtin import Builtin
from interp.analyses.necessity.figures import CHARTS, COMPARISONS, attach_prefills
from interp.analyses.necessity.rates import RATES
from interp.analyses.necessity.summary import NECESSITY, TOPICS, response_verdicts, run_verdict

ANALYSIS = Builtin(
    "necessity",
    work=(),
    prefills=("identity", "delete", "only", "shuffle", "edit"),
    title="Step necessity",
    verdicts=response_verdicts,
    rates=RATES,
    topics=TOPICS,
    summary=lambda rates: {"verdict": run_verdict(rates)},
    behavior=NECESSITY,
    failures={"interventions": "prefill: "},
    charts=CHARTS,
    comparisons=COMPARISONS,
    explorer={"interventions": attach_prefills},
)
