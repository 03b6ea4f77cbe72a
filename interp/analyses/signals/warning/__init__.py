"""Whether an early stop can be seen before it happens."""

from interp.analyses.framework.builtin import Builtin
from interp.analyses.signals.attention.boundaries import BOUNDARIES
from interp.analyses.signals.probes.confidence import CONFIDENCE
from interp.analyses.signals.probes.measure import ACTIVATIONS
from interp.analyses.signals.warning.figures import CHARTS, CONCLUSION
from interp.analyses.signals.warning.summary import RESULTS

ANALYSIS = Builtin(
    "warning",
    requires=("internals", "truth"),
    work=(ACTIVATIONS, CONFIDENCE, BOUNDARIES),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
    conclusion=CONCLUSION,
)
