"""The execution cycle: at which stage a model's runs fail, and through which heads."""

from interp.analyses.circuits.cycle.ranking import STAGE_RANKING, cycle_heads
from interp.analyses.framework.analysis import Analysis
from interp.stats.result import tables_of

ANALYSIS = Analysis(
    "cycle",
    [STAGE_RANKING],
    requires=["internals", "truth"],
    summarize=tables_of(cycle_heads),
)
