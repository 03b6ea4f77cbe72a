"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

from interp.analyses.attribution.barring import BARRING, CURVE
from interp.analyses.attribution.conclusion import CONCLUSION
from interp.analyses.attribution.direct import LOGIT_ATTRIBUTION
from interp.analyses.attribution.figures import CHARTS, EXPLORER
from interp.analyses.attribution.graph import AGREEMENT, SCORES
from interp.analyses.attribution.heads import FETCH_HEADS
from interp.analyses.attribution.measure import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.attribution.origins import ORIGINS
from interp.analyses.attribution.paths import NECESSITY, SIGNALS, step_paths
from interp.analyses.attribution.pointing import POINTED, POINTING
from interp.analyses.builtin import Builtin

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
