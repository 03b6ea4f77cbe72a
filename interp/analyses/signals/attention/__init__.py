"""Where the answer and the steps look."""

from interp.analyses.circuits.heads import RANKING
from interp.analyses.framework.analysis import Analysis
from interp.analyses.signals.attention.boundaries import BOUNDARIES
from interp.analyses.signals.attention.figures import CHARTS, PANELS
from interp.analyses.signals.attention.measure import ATTENTION
from interp.analyses.signals.attention.summary import RATES, SIGNALS, attention_drops, claims

ANALYSIS = Analysis(
    "attention",
    [ATTENTION, BOUNDARIES, RANKING],
    requires=["internals"],
    summarize=lambda tables: {"verdicts": attention_drops(tables)},
    rates=RATES,
    signals=SIGNALS,
    claims=claims,
    figures={chart.name: chart for chart in CHARTS},
    panels=PANELS,
)
