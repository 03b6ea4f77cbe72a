"""Direct logit attribution: what each head and MLP adds to the logit of a written value."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analyses.circuits.edges import operand_spans, predicting, value_span
from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.charts.sampling import read_sampled
from interp.errors import InterpWarning
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.sentences import Span
from interp.stats.intervals import NATS, mean_interval
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, result
from interp.stats.tables import Row, Tables, columns

PARTS = {"attention": "heads", "mlp": "MLPs", "other": "all else"}
TARGETS = ("logit", "margin")
_KINDS = ("attn.hook_z", "hook_attn_out", "hook_mlp_out")
_VALUES = 16
_SUMS = dict.fromkeys(PARTS, "float32")
_TABLE = columns(step=int, start=int, role=str, target=str, layer=int, heads=["float32"], **_SUMS)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for site, reason in model.lost_sites.items():
        if site.endswith(_KINDS):
            # The rest of the attribution needs none of these sites, so the run goes on.
            message = f"Direct logit attribution is left out, as it needs {site}: {reason}."
            warnings.warn(message, InterpWarning, stacklevel=2)
            return
    for trace in filter(model.fits, traces):
        values = list(_values(trace))
        for piece in (values[n : n + _VALUES] for n in range(0, len(values), _VALUES)):
            groups = [predicting(trace, span) for _, _, span in piece]
            split = model.split_logit(trace, at(positions=groups))
            rows = [
                {"problem_id": trace.problem.id, "step": step, "start": span[0], "role": role}
                | {"target": target, "layer": layer, "heads": parts[:-2]}
                | {"attention": parts[:-2].sum(), "mlp": parts[-2], "other": parts[-1]}
                for target in TARGETS
                for (step, role, span), by_layer in zip(
                    piece, _by_value(getattr(split, target)), strict=True
                )
                if np.isfinite(by_layer).all()
                for layer, parts in enumerate(by_layer, -1)
            ]
            yield "logit_attribution", rows


def _values(trace: Trace) -> Iterator[tuple[int | None, str, Span]]:
    """Each written value's step, role and span."""
    problem = trace.problem
    for step in trace.steps:
        value = value_span(step)
        yield from ((step.number, "operand", span) for span in operand_spans(step) if span != value)
        if value and problem.steps:
            true = problem.steps[step.number - 1]
            copies = [problem.values[name] for name in true.reads] in ([], [true.value])
            yield step.number, "copied" if copies else "computed", value
        elif value:
            yield step.number, "number", value
    if answer := trace.reading.answer:
        yield None, "answer", (answer.start, answer.end)


def _by_value(parts: Any) -> Float[np.ndarray, "value layer part"]:
    """Each head, the MLP and all else. The embedding and the output count as layers too."""
    layers, heads, values = parts.heads.shape
    table = parts.heads.new_zeros(layers + 2, heads + 2, values)
    table[1:-1, :-2], table[1:-1, -2], table[1:-1, -1] = parts.heads, parts.mlp, parts.other
    table[0, -1], table[-1, -1] = parts.embedding, parts.output
    return table.permute(2, 0, 1).cpu().numpy()


def margins(tables: Tables) -> pd.DataFrame:
    """The `value` that each `part` of each layer adds to a written value's margin."""
    require(tables, "logit_attribution")
    keys = ["step", "start", "role", "layer"]
    rows = read_sampled(tables, "logit_attribution", [*keys, *PARTS], target=["margin"])
    # Before the first block and after the last there are no heads and no MLP.
    rows = rows.assign(block=rows["layer"].between(0, rows["layer"].max() - 1))
    rows = rows.melt(["problem_id", *keys, "block"], var_name="part")
    return rows[rows["block"] | (rows["part"] == "other")]


@result(role=str, part=str, layer=int, **ESTIMATE)
def value_origins(tables: Tables) -> Iterator[Row]:
    """The mean part of a value's margin, by role and layer. A null layer is the sum of all."""
    rows, keys = with_response(margins(tables), tables), ["role", "part"]
    totals = rows.groupby(["source_id", "problem_id", "start", *keys])["value"].sum().reset_index()
    for frame, by in ((totals, keys), (rows, [*keys, "layer"])):
        yield from mean_interval(frame, "value", by, "source_id", NATS).to_dict("records")


LOGIT_ATTRIBUTION = Work(
    "logit_attribution",
    measure,
    {"logit_attribution": _TABLE},
    lambda size: Cost(size.response / 3, 30 * size.steps * size.layers * (size.heads + 3)),
)
