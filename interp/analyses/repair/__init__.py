"""Whether steering against the stop makes the model finish."""

from interp.analyses.builtin import Builtin
from interp.analyses.repair.measure import REPAIR, TUNING
from interp.analyses.repair.summary import CHARTS, CONCLUSION, RESULTS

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
