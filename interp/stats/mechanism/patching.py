"""The share of a changed input's effect that the residual stream at one span and layer carries."""

from collections.abc import Iterator

from interp.stats.intervals import floats
from interp.stats.mechanism.holdout import read_problems, require
from interp.stats.mechanism.result import Result, Row
from interp.stats.mechanism.scoring import Resamples
from interp.stats.tables import Tables


def patching_effects(tables: Tables) -> Iterator[Row]:
    require(tables, "patching")
    rows = tables.read("patching").dropna(subset=["logprob_change", "full_effect"])
    for (kind, span, layer), group in rows.merge(read_problems(tables)).groupby(
        ["kind", "span", "layer"]
    ):
        draws = Resamples(group["source_id"], tables.seed)
        change, full = floats(group["logprob_change"]), floats(group["full_effect"])
        means = {"logprob_change": change.mean(), "full_effect": full.mean()}
        # A mean of ratios would be ruled by the problems whose full effect is near zero.
        share = draws.summary(draws.ratio(change, full))
        yield {"kind": kind, "span": span, "layer": layer} | share | means


RESULTS = (
    Result(
        "patching_effects",
        "kind span layer:int",
        patching_effects,
        "logprob_change:float full_effect:float",
    ),
)
