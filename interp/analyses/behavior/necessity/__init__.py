"""Which written steps the answer depends on."""

from interp.analyses.behavior.necessity.conclusion import use_of_steps
from interp.analyses.behavior.necessity.figures import CHARTS, COMPARISONS, EXPLORER
from interp.analyses.behavior.necessity.measure import DELETE, EDIT, IDENTITY, ONLY, SHUFFLE
from interp.analyses.behavior.necessity.rates import RATES
from interp.analyses.behavior.necessity.summary import (
    TOPICS,
    response_verdicts,
    run_verdict,
)
from interp.analyses.framework.builtin import Builtin

ANALYSIS = Builtin(
    "necessity",
    work=(IDENTITY, DELETE, ONLY, SHUFFLE, EDIT),
    title="Step necessity",
    verdicts=response_verdicts,
    rates=RATES,
    topics=TOPICS,
    summary=lambda rates: {"verdict": run_verdict(rates)},
    failures={"interventions": "prefill: "},
    charts=CHARTS,
    comparisons=COMPARISONS,
    explorer=EXPLORER,
    conclusion=(use_of_steps,),
)
