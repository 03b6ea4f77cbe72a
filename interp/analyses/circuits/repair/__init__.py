"""Whether steering against the stop makes the model finish."""

from interp.analyses.circuits.repair.measure import REPAIR, TUNING
from interp.analyses.circuits.repair.summary import CHARTS, CONCLUSION, RESULTS
from interp.analyses.framework.builtin import Builtin

ANALYSIS = Builtin(
    "repair",
    needs=("warning",),
    requires=("internals", "truth"),
    work=(TUNING, REPAIR),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
    conclusion=CONCLUSION,
)
