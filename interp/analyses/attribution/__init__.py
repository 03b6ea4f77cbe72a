"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

from interp.analyses.attribution.barring import BARRING, CURVE
from interp.analyses.attribution.direct import LOGIT_ATTRIBUTION
from interp.analyses.attribution.figures import CHARTS
from interp.analyses.attribution.graph import AGREEMENT, SCORES
from interp.analyses.attribution.heads import FETCH_HEADS, heads_claim
from interp.analyses.attribution.measure import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.attribution.origins import ORIGINS
from interp.analyses.attribution.paths import NECESSITY, SIGNALS, step_paths
from interp.analyses.attribution.pointing import POINTED, POINTING
from interp.analyses.builtin import Builtin
from interp.analyses.claims import against_baseline

ANALYSIS = Builtin(
    "attribution",
    requires=("internals",),
    work=(ATTRIBUTION, LOGIT_ATTRIBUTION, EDGE_KNOCKOUT, BARRING, POINTING),
    title="The model's own graph",
    derived={"step_paths": step_paths},
    results=(SCORES, AGREEMENT, FETCH_HEADS, CURVE, POINTED, ORIGINS, NECESSITY),
    signals=SIGNALS,
    charts=CHARTS,
    conclusion=(
        heads_claim,
        against_baseline(
            SCORES.name,
            "attribution that finds the operands it used",
            "Attribution finds the operands that it used with AUROC {}",
            "position alone",
            weight=3,
        ),
        against_baseline(
            NECESSITY.name,
            "a link from its own graph to necessity",
            "Its own graph predicts which edits matter with AUROC {}",
            "position and the text",
            weight=3,
        ),
    ),
)
