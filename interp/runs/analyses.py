"""The analyses that a study can ask for, and the work that each takes.

To add a measurement, write `measure(engine, attempts, settings)` in a new file and list it here.
Measurements are named by their import path, so that reading this file does not load torch.
"""

from collections.abc import Iterable
from dataclasses import dataclass

#: Run on each batch of problems right after its responses, in this order.
MEASUREMENTS = {
    "lens": "interp.analyses.lens.measure:measure",
    "attention": "interp.analyses.attention.measure:measure",
    "boundaries": "interp.analyses.attention.boundaries:measure",
    "edges": "interp.analyses.knockout.edge_attention:measure",
    "confidence": "interp.analyses.probes.confidence:measure",
    "activations": "interp.analyses.probes.measure:measure",
    "answer_only": "interp.analyses.probes.measure:measure_answer_only",
    "patching": "interp.analyses.patching.measure:measure",
    "prefills": "interp.analyses.necessity.measure:measure",
    "direct": "interp.analyses.direct.measure:measure",
}


@dataclass(frozen=True)
class Analysis:
    """`work` names measurements and follow-ups; `needs` names other analyses."""

    work: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    prefills: tuple[str, ...] = ()
    #: Reads a model's internals.
    hooked: bool = True
    #: Needs a procedure's true values and graph.
    procedures: bool = False


def _prefills(*kinds: str) -> Analysis:
    return Analysis(("prefills",), prefills=("identity", *kinds), hooked=False)


ANALYSES = {
    "execution": Analysis(hooked=False),
    "necessity": _prefills("delete", "only", "shuffle", "edit"),
    "shortcuts": _prefills("truncate", "filler", "trailing"),
    "resampling": _prefills("resample"),
    "direct": Analysis(("direct",), hooked=False),
    "lens": Analysis(("lens",)),
    "attention": Analysis(("attention", "boundaries")),
    "tuned_lens": Analysis(("tuned_fit", "tuned_lens"), ("lens",)),
    "jacobian_lens": Analysis(("jacobian_fit", "jacobian_lens"), ("lens",)),
    "probes": Analysis(("activations", "answer_only", "confidence", "untrained"), procedures=True),
    "knockout": Analysis(("edges", "knockout"), procedures=True),
    "patching": Analysis(("patching",), procedures=True),
    "graph": Analysis(("silencing",), ("knockout", "necessity", "attention"), procedures=True),
    "prediction": Analysis(("confidence",), ("necessity", "lens", "attention")),
    "warning": Analysis(("activations", "confidence", "boundaries"), procedures=True),
    "repair": Analysis(("repair_tuning", "repair"), ("warning",), procedures=True),
}
WORK = tuple(dict.fromkeys(name for analysis in ANALYSES.values() for name in analysis.work))
PREFILLS = tuple(dict.fromkeys(kind for a in ANALYSES.values() for kind in a.prefills))


def with_dependencies(names: Iterable[str]) -> tuple[str, ...]:
    """The analyses, those that they need, and `execution`, in the order of `ANALYSES`."""
    wanted = {"execution", *names}
    for name in reversed(ANALYSES):
        if name in wanted:
            wanted.update(ANALYSES[name].needs)
    return tuple(name for name in ANALYSES if name in wanted)
