"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

from interp.analyses.circuits.attribution.barring import BARRING, CURVE
from interp.analyses.circuits.attribution.conclusion import CONCLUSION
from interp.analyses.circuits.attribution.direct import LOGIT_ATTRIBUTION
from interp.analyses.circuits.attribution.figures import CHARTS, EXPLORER
from interp.analyses.circuits.attribution.graph import AGREEMENT, SCORES
from interp.analyses.circuits.attribution.heads import FETCH_HEADS
from interp.analyses.circuits.attribution.measure import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.circuits.attribution.origins import ORIGINS
from interp.analyses.circuits.attribution.paths import NECESSITY, SIGNALS, step_paths
from interp.analyses.circuits.attribution.pointing import POINTED, POINTING
from interp.analyses.framework.builtin import Builtin

ANALYSIS = Builtin(
    "attribution",
    requires=("internals",),
    work=(ATTRIBUTION, LOGIT_ATTRIBUTION, EDGE_KNOCKOUT, BARRING, POINTING),
    title="The model's own graph",
    derived={"step_paths": step_paths},
    results=(SCORES, AGREEMENT, FETCH_HEADS, CURVE, POINTED, ORIGINS, NECESSITY),
    signals=SIGNALS,
    charts=CHARTS,
    explorer=EXPLORER,
    conclusion=CONCLUSION,
)
