"""How far the model follows a procedure, and where it first goes wrong."""

from interp.analyses.bounds import ACCURACY_BOUNDS, bounds_claim
from interp.analyses.builtin import Builtin
from interp.analyses.execution import graphs
from interp.analyses.execution.conclusion import CONCLUSION
from interp.analyses.execution.figures import CHARTS
from interp.analyses.execution.measure import RESPONSES
from interp.analyses.execution.stopping import STOPPING
from interp.analyses.execution.summary import RATES, TOPICS

ANALYSIS = Builtin(
    "execution",
    work=(RESPONSES,),
    title="Execution",
    rates=(*RATES, ACCURACY_BOUNDS),
    topics=TOPICS,
    behavior=STOPPING,
    failures={"problems": ""},
    charts=(graphs.CHART, *CHARTS),
    explorer=(graphs.PANEL,),
    conclusion=(*CONCLUSION, bounds_claim),
)
