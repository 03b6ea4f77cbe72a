"""Each step's necessity, predicted from one forward pass instead of a prefill per step."""

from interp.analyses.builtin import Builtin
from interp.analyses.prediction.summary import CHARTS, RESULTS

ANALYSIS = Builtin(
    "prediction",
    needs=("necessity", "lens", "attention"),
    requires=("internals",),
    work=(),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
