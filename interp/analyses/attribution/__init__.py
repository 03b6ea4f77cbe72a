"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

from interp.analyses.attribution.graph import AGREEMENT, SCORES
from interp.analyses.attribution.heads import FETCH_HEADS
from interp.analyses.attribution.measure import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.attribution.paths import NECESSITY, SIGNALS, step_paths
from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "attribution",
    requires=("internals",),
    work=(ATTRIBUTION, EDGE_KNOCKOUT),
    title="The model's own graph",
    derived={"step_paths": step_paths},
    results=(SCORES, AGREEMENT, FETCH_HEADS, NECESSITY),
    signals=SIGNALS,
)
