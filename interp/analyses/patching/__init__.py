"""Where in the residual stream a changed input is carried."""

from interp.analyses.builtin import Builtin
from interp.analyses.patching.measure import PATCHING
from interp.analyses.patching.summary import CHARTS, RESULTS

ANALYSIS = Builtin(
    "patching",
    requires=("internals", "truth", "executor"),
    work=(PATCHING,),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
