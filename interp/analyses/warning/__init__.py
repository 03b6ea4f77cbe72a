"""Whether an early stop can be seen before it happens."""

from interp.analyses.attention.boundaries import BOUNDARIES
from interp.analyses.builtin import Builtin
from interp.analyses.probes.confidence import CONFIDENCE
from interp.analyses.probes.measure import ACTIVATIONS
from interp.analyses.warning.figures import CHARTS, CONCLUSION
from interp.analyses.warning.summary import RESULTS

ANALYSIS = Builtin(
    "warning",
    requires=("internals", "truth"),
    work=(ACTIVATIONS, CONFIDENCE, BOUNDARIES),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
    conclusion=CONCLUSION,
)
