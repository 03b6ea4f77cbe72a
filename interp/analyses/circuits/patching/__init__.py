"""Where in the residual stream a changed input is carried."""

from interp.analyses.circuits.patching.measure import PATCHING
from interp.analyses.circuits.patching.summary import CHARTS, RESULTS
from interp.analyses.framework.builtin import Builtin

ANALYSIS = Builtin(
    "patching",
    requires=("internals", "truth", "executor"),
    work=(PATCHING,),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
