"""Do the heads that point at operands matter? Write each response again without them."""

from collections.abc import Sequence

from interp.analyses.behavior.execution.measure import RERUNS, rerun_rows
from interp.analyses.circuits.head_hooks import Head, matched_random_heads, silence
from interp.analyses.circuits.knockout.measure import choose_heads
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, top: Sequence[Head]
) -> Output:
    if not top:
        return
    # One draw per batch of problems, so that the control is not a single lucky set.
    random = matched_random_heads(top, model.heads, settings.rng(traces[0].problem.id, "heads"))
    for condition, heads in {"top_heads": top, "random_heads": random}.items():
        again = model.generate(traces, [silence(heads, at(part="response"))] if heads else [])
        setting = " ".join(f"{layer}.{head}" for layer, head in heads)
        yield "reruns", rerun_rows(again, settings, "graph", condition, setting)


SILENCING = Work(
    "silencing",
    measure,
    {"reruns": RERUNS},
    lambda size: Cost(size.whole + size.response, 2 * size.response),
    follow_up=FollowUp("test", choose_heads, together=12),
    sites=("hook_z",),
)
