"""Each step's necessity, predicted from one forward pass instead of a prefill per step."""

from interp.analyses.circuits.knockout.edge_attention import EDGES
from interp.analyses.circuits.prediction.summary import CHARTS, CONCLUSION, RESULTS
from interp.analyses.framework.builtin import Builtin
from interp.analyses.signals.probes.confidence import CONFIDENCE

ANALYSIS = Builtin(
    "prediction",
    needs=("necessity", "lens", "attention"),
    requires=("internals",),
    work=(CONFIDENCE, EDGES),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
    conclusion=CONCLUSION,
)
