"""Whether an early stop can be seen before it happens."""

from interp.analyses.builtin import Builtin
from interp.analyses.warning.figures import CHARTS
from interp.analyses.warning.summary import RESULTS

ANALYSIS = Builtin(
    "warning",
    requires=("internals", "truth"),
    work=(),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
