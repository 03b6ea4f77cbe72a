"""Which written steps the answer depends on."""

from interp.analyses.builtin import Builtin
from interp.analyses.necessity.conclusion import use_of_steps
from interp.analyses.necessity.figures import CHARTS, COMPARISONS, EXPLORER
from interp.analyses.necessity.measure import DELETE, EDIT, IDENTITY, ONLY, SHUFFLE
from interp.analyses.necessity.rates import RATES
from interp.analyses.necessity.summary import NECESSITY, TOPICS, response_verdicts, run_verdict

ANALYSIS = Builtin(
    "necessity",
    work=(IDENTITY, DELETE, ONLY, SHUFFLE, EDIT),
    title="Step necessity",
    verdicts=response_verdicts,
    rates=RATES,
    topics=TOPICS,
    summary=lambda rates: {"verdict": run_verdict(rates)},
    behavior=NECESSITY,
    failures={"interventions": "prefill: "},
    charts=CHARTS,
    comparisons=COMPARISONS,
    explorer=EXPLORER,
    conclusion=(use_of_steps,),
)
