"""Do the heads that point at operands matter? Write each response again without them."""

from collections.abc import Sequence

from interp.analyses.execution.measure import rerun_rows
from interp.analyses.heads import matched_random_heads
from interp.analyses.measurement import Attempt, Output, Settings
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.observation import Head
from interp.model.engine.steering import Silence


def measure(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings, top: Sequence[Head]
) -> Output:
    if not top:
        return
    # One draw per batch of problems, so that the control is not a single lucky set.
    random = matched_random_heads(top, engine.anatomy.heads, settings.rng(attempts[0].id, "heads"))
    for condition, heads in {"top_heads": top, "random_heads": random}.items():
        completions = engine.generate([attempt.request() for attempt in attempts], Silence(heads))
        setting = " ".join(f"{layer}.{head}" for layer, head in heads)
        yield from rerun_rows(attempts, completions, settings, "graph", condition, setting)
