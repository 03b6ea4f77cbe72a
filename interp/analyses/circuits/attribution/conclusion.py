"""What the conclusion says of the heads that fetch, and of the model's own graph."""

from collections.abc import Iterator
from typing import Any

from interp.analyses.circuits.attribution.barring import CURVE
from interp.analyses.circuits.attribution.graph import SCORES
from interp.analyses.circuits.attribution.heads import FETCH_HEADS, top_count
from interp.analyses.circuits.attribution.paths import NECESSITY
from interp.analyses.circuits.attribution.pointing import POINTED
from interp.analyses.framework.old_claims import Claim, against_baseline, brief
from interp.stats.intervals import MIN_PROBLEMS
from interp.stats.rates import Rates
from interp.stats.result import first_estimated
from interp.stats.tables import Tables
from interp.stats.wording import counted

# Beside a head with this share, the other top heads only make up the number.
_ALONE = 0.9
_MOST = 0.5


def _heads(tables: Tables, rates: Rates) -> Iterator[Claim]:
    if FETCH_HEADS.name not in tables:
        return
    table = tables.read(FETCH_HEADS.name)
    top = table.dropna(subset="rank").head(top_count(len(table)))
    if top.empty or top["test_share"].isna().any() or top["problems"].max() < MIN_PROBLEMS:
        return
    best, first, last = top.iloc[0], top["layer"].min(), top["layer"].max()
    head, share = f"head {best['head']} of layer {best['layer']}", best["test_share"]
    work = "of the fetching from earlier steps"
    total = max(0, top["test_share"].sum())
    if share > _ALONE or (len(top) == 1 and share > _MOST):
        text = f"One of its {len(table)} heads, {head}, does {share:.0%} {work}."
    elif total > _MOST:
        layers = f"layer {first}" if first == last else f"layers {first} to {last}"
        text = f"{len(top)} of its {len(table)} heads, in {layers}, do {total:.0%} {work}"
        text += f"; {head} does {share:.0%}." if share > 0 else "."
    else:
        text = f"Its top {len(top)} of {len(table)} heads do only {total:.0%} {work}."
    yield Claim("inside", text, weight=6)
    if tested := " ".join(_interventions(tables)):
        yield Claim("inside", tested, weight=5)


def _interventions(tables: Tables) -> Iterator[str]:
    """The ranking is an estimate. Barring and pointing the heads are what test it."""
    barred = _row(tables, CURVE.name, test="removed", head_set="top", chosen=True)
    if barred and barred.gain_high < 0:
        yield (
            f"With the top {counted(barred.heads, 'heads')} barred, {brief(barred, 'fetches')} "
            f"still succeed, against {barred.baseline:.0%} with random heads barred."
        )
    elif barred and barred.gain_high >= 0:
        yield "But barring the top heads does not clearly hurt more than barring random heads."
    mended = _row(tables, POINTED.name, level="steps", outcome="mended", condition="top_heads")
    if mended and mended.gain_low > 0:
        yield (
            f"Pointing the top heads at the right value mends {brief(mended, 'wrong steps')}, "
            f"against {mended.baseline:.0%} for random heads."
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
        "a measured graph that matches the operands it used",
        "Attribution finds the operands that it used with AUROC {}",
        "position alone",
    ),
)
