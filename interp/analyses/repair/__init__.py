"""Whether steering against the stop makes the model finish."""

from interp.analyses.builtin import Builtin
from interp.analyses.repair.summary import CHARTS, RESULTS

ANALYSIS = Builtin(
    "repair",
    needs=("warning",),
    requires=("internals", "truth"),
    work=(),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
