"""Which written steps the answer depends on."""

from interp.analyses.behavior.necessity.claims import claims
from interp.analyses.behavior.necessity.figures import CHARTS, PANEL
from interp.analyses.behavior.necessity.measure import DELETE, EDIT, IDENTITY, ONLY, SHUFFLE
from interp.analyses.behavior.necessity.rates import RATES
from interp.analyses.behavior.necessity.verdict import response_verdicts
from interp.analyses.framework.analysis import Analysis

ANALYSIS = Analysis(
    "necessity",
    [IDENTITY, DELETE, ONLY, SHUFFLE, EDIT],
    summarize=response_verdicts,
    rates=RATES,
    claims=claims,
    figures={chart.name: chart for chart in CHARTS},
    panels=[PANEL],
)
