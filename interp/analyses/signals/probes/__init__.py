"""Linear probes of the residual stream, each beside its controls."""

from interp.analyses.framework.builtin import Builtin
from interp.analyses.signals.probes.confidence import CONFIDENCE
from interp.analyses.signals.probes.figures import CHARTS
from interp.analyses.signals.probes.measure import ACTIVATIONS, ANSWER_ONLY, UNTRAINED
from interp.analyses.signals.probes.summary import RESULTS

ANALYSIS = Builtin(
    "probes",
    requires=("internals", "truth"),
    work=(ACTIVATIONS, ANSWER_ONLY, CONFIDENCE, UNTRAINED),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
