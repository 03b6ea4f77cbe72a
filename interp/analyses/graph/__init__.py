"""The dependency graph that attention, knockout and edits draw, against the true one."""

from interp.analyses.builtin import Builtin
from interp.analyses.graph.figures import CHARTS, CONCLUSION
from interp.analyses.graph.measure import SILENCING
from interp.analyses.graph.summary import RESULTS

ANALYSIS = Builtin(
    "graph",
    needs=("knockout", "necessity", "attention"),
    requires=("internals", "truth"),
    work=(SILENCING,),
    section="mechanism",
    title="Mechanism",
    results=RESULTS,
    charts=CHARTS,
    conclusion=CONCLUSION,
)
