"""How much a step's text depends on attention to each span."""

from interp.analyses.builtin import Builtin
from interp.analyses.knockout.edge_attention import EDGES
from interp.analyses.knockout.measure import KNOCKOUT
from interp.analyses.knockout.summary import CHARTS, RESULTS

ANALYSIS = Builtin(
    "knockout",
    requires=("internals", "truth"),
    work=(EDGES, KNOCKOUT),
    section="mechanism",
    results=RESULTS,
    charts=CHARTS,
)
