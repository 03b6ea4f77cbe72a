"""How much a step's text depends on attention to each span."""

from interp.analyses.circuits.knockout.edge_attention import EDGES
from interp.analyses.circuits.knockout.measure import KNOCKOUT
from interp.analyses.circuits.knockout.summary import CHARTS, RESULTS
from interp.analyses.framework.builtin import Builtin

ANALYSIS = Builtin(
    "knockout",
    requires=("internals", "truth"),
    work=(EDGES, KNOCKOUT),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
