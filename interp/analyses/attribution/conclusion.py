"""What the conclusion says of the heads that fetch, and of the model's own graph."""

from collections.abc import Iterator
from typing import Any

from interp.analyses.attribution.barring import CURVE
from interp.analyses.attribution.graph import SCORES
from interp.analyses.attribution.heads import FETCH_HEADS, top_count
from interp.analyses.attribution.paths import NECESSITY
from interp.analyses.attribution.pointing import POINTED
from interp.analyses.claims import Claim, against_baseline, brief
from interp.stats.intervals import MIN_PROBLEMS
from interp.stats.rates import Rates
from interp.stats.result import first_estimated
from interp.stats.tables import Tables


def _heads(tables: Tables, rates: Rates) -> Iterator[Claim]:
    if FETCH_HEADS.name not in tables:
        return
    table = tables.read(FETCH_HEADS.name)
    top = table.dropna(subset="rank").head(top_count(len(table)))
    if top.empty or top["test_share"].isna().any() or top["problems"].max() < MIN_PROBLEMS:
        return
    first, last, best = top["layer"].min(), top["layer"].max(), top.iloc[0]
    layers = f"layer {first}" if first == last else f"layers {first} to {last}"
    text = f"{len(top)} of its {len(table)} heads, in {layers}, {'do' if len(top) > 1 else 'does'} "
    text += f"{top['test_share'].sum():.0%} of the fetching from earlier steps"
    if len(top) > 1:
        text += f"; head {best['head']} of layer {best['layer']} does {best['test_share']:.0%}"
    yield Claim("inside", f"{text}.", weight=6)
    if tested := " ".join(_interventions(tables)):
        yield Claim("inside", tested, weight=5)


def _interventions(tables: Tables) -> Iterator[str]:
    """The ranking is an estimate. Barring and pointing the heads are what test it."""
    barred = _row(tables, CURVE.name, test="removed", head_set="top", chosen=True)
    if barred and barred.gain_high < 0:
        yield (
            f"With them barred, {brief(barred, 'fetches')} still succeed, against "
            f"{barred.baseline:.0%} with random heads barred."
        )
    elif barred and barred.gain_high >= 0:
        yield "But barring them does not clearly hurt more than barring random heads."
    mended = _row(tables, POINTED.name, level="steps", outcome="mended", condition="top_heads")
    if mended and mended.gain_low > 0:
        yield (
            f"Pointing them at the right value mends {brief(mended, 'wrong steps')}, against "
            f"{mended.baseline:.0%} for random heads."
        )


def _row(tables: Tables, name: str, **where: object) -> Any:
    return first_estimated(tables.read(name), **where) if name in tables else None


CONCLUSION = (
    _heads,
    against_baseline(
        NECESSITY.name,
        "a link from its own graph to necessity",
        "Its own graph predicts which edits matter with AUROC {}",
        "position and the text",
        weight=3,
    ),
    against_baseline(
        SCORES.name,
        "attribution to the operands that it used",
        "Attribution finds the operands that it used with AUROC {}",
        "position alone",
    ),
)
