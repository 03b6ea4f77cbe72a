"""Linear probes of the residual stream, each beside its controls."""

from interp.analyses.builtin import Builtin
from interp.analyses.probes.confidence import CONFIDENCE
from interp.analyses.probes.figures import CHARTS
from interp.analyses.probes.measure import ACTIVATIONS, ANSWER_ONLY, UNTRAINED
from interp.analyses.probes.summary import RESULTS

ANALYSIS = Builtin(
    "probes",
    requires=("internals", "truth"),
    work=(ACTIVATIONS, ANSWER_ONLY, CONFIDENCE, UNTRAINED),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
