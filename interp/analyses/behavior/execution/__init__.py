"""How far the model follows a procedure, and where it first goes wrong."""

from interp.analyses.behavior.bounds import bounds_on
from interp.analyses.behavior.execution import graphs
from interp.analyses.behavior.execution.claims import claims
from interp.analyses.behavior.execution.figures import CHARTS
from interp.analyses.behavior.execution.rates import RATES
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.responses import RESPONSES

ANALYSIS = Analysis(
    "execution",
    [RESPONSES],
    rates=[*RATES, bounds_on("accuracy", "Accuracy", "problems", "first_answer")],
    claims=claims,
    figures={chart.name: chart for chart in (graphs.CHART, *CHARTS)},
    panels=[graphs.PANEL],
)
