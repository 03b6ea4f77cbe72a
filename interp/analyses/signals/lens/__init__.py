"""In which layers values and the answer can be read from the residual stream."""

from interp.analyses.framework.builtin import Builtin
from interp.analyses.signals.lens.figures import CHARTS, COMPARISONS, EXPLORER
from interp.analyses.signals.lens.formation import formation_table
from interp.analyses.signals.lens.measure import LENS
from interp.analyses.signals.lens.summary import (
    RATES,
    SIGNALS,
    formation_claim,
    formation_depth,
    lens_sentences,
)

ANALYSIS = Builtin(
    "lens",
    requires=("internals",),
    work=(LENS,),
    title="Lens",
    derived={"formation": formation_table},
    rates=RATES,
    compared=(formation_depth,),
    topics=(lens_sentences,),
    signals=SIGNALS,
    charts=CHARTS,
    comparisons=COMPARISONS,
    explorer=EXPLORER,
    conclusion=(formation_claim,),
)
