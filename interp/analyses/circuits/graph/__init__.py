"""The dependency graph that attention, knockout and edits draw, against the true one."""

from interp.analyses.circuits.graph.figures import CHARTS, CONCLUSION
from interp.analyses.circuits.graph.measure import SILENCING
from interp.analyses.circuits.graph.summary import RESULTS
from interp.analyses.framework.builtin import Builtin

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
