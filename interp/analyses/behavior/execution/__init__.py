"""How far the model follows a procedure, and where it first goes wrong."""

from interp.analyses.behavior.bounds import ACCURACY_BOUNDS, bounds_claim
from interp.analyses.behavior.execution import graphs
from interp.analyses.behavior.execution.conclusion import CONCLUSION
from interp.analyses.behavior.execution.figures import CHARTS
from interp.analyses.behavior.execution.measure import RESPONSES
from interp.analyses.behavior.execution.summary import RATES, TOPICS
from interp.analyses.framework.builtin import Builtin

ANALYSIS = Builtin(
    "execution",
    work=(RESPONSES,),
    title="Execution",
    rates=(*RATES, ACCURACY_BOUNDS),
    topics=TOPICS,
    failures={"problems": ""},
    charts=(graphs.CHART, *CHARTS),
    explorer=(graphs.PANEL,),
    conclusion=(*CONCLUSION, bounds_claim),
)
