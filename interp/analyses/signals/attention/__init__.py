"""Where the answer and the steps look."""

from interp.analyses.framework.builtin import Builtin
from interp.analyses.signals.attention.boundaries import BOUNDARIES
from interp.analyses.signals.attention.figures import CHARTS, COMPARISONS, EXPLORER
from interp.analyses.signals.attention.measure import ATTENTION
from interp.analyses.signals.attention.summary import (
    RATES,
    SIGNALS,
    attention_drops,
    attention_sentences,
    head_claim,
)

ANALYSIS = Builtin(
    "attention",
    requires=("internals",),
    work=(ATTENTION, BOUNDARIES),
    title="Attention",
    verdicts=attention_drops,
    rates=RATES,
    topics=(attention_sentences,),
    signals=SIGNALS,
    charts=CHARTS,
    comparisons=COMPARISONS,
    explorer=EXPLORER,
    conclusion=(head_claim,),
)
