"""Whether the model uses its steps: by edits where there are any, since deletion can mislead."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.behavior.necessity.summary import quoted_outcomes, run_verdict
from interp.analyses.framework.old_claims import Claim, brief, degree
from interp.stats.rates import Rates
from interp.stats.tables import Tables

#: An answer that changes this often when it should not says little by changing when it should.
NOISY = 0.3


def use_of_steps(tables: Tables, rates: Rates) -> Iterator[Claim]:
    claims = [*_by_edits(rates), *_by_deletion(rates)]
    if (noise := rates.get("identity_changed")) and noise.estimate > NOISY:
        text = f"With its steps unchanged, its answer already changes in {brief(noise, 'tries')}."
        claims.append(Claim("use", text, "Unclear", weight=9))
    if outcomes := quoted_outcomes(rates, brief):
        text = (
            "The steps were quoted in the user's message, which is a weaker test than true prefill "
            f"because the model can solve the problem anew. There, {outcomes}."
        )
        claims.append(Claim("use", text, "Not tested by prefill"))
    lost = rates.get("prefill_unanswered") or rates.get("quoted_prefill_unanswered")
    if claims and lost and lost.estimate > 0.1:
        text = f"This leaves out the {lost.estimate:.0%} of prefills that led to no answer."
        claims.append(Claim("use", text))
    study = tables.info.get("study", {})
    if claims:
        yield from claims
    elif "necessity" in study.get("analyses", ()) or study.get("prefills"):
        yield Claim("use", "The run holds no edit or deletion that led to an answer.", "Not known")
    else:
        yield Claim("use", "A run with --analyses necessity edits and deletes them.", "Not tested")


def _by_edits(rates: Rates) -> Iterator[Claim]:
    if not (changed := rates.get("edit_changed_predicted")):
        # With no executor, nothing says which edits should matter.
        if changed := rates.get("edit_changed", "position", "earlier"):
            text = (
                f"Editing a value before the last changes the answer in {brief(changed, 'edits')}."
            )
            yield Claim("use", text, degree(changed), weight=2)
        return
    text = f"Editing a value that the result needs changes the answer in {brief(changed, 'edits')}"
    answer = degree(changed)
    if needless := rates.get("edit_changed_unpredicted"):
        text += f", against {needless.estimate:.0%} for edits that should not matter"
    doubts = [bool(needless and needless.estimate > NOISY)]
    if (follows := rates.get("edit_follows_executor")) and changed.estimate > 0.5:
        text += f". In {follows.estimate:.0%} of edits it gives the answer that the procedure would"
        doubts.append(follows.estimate < 0.5)
    if answer in ("Yes", "Mostly") and any(doubts):
        answer += ", but not as the procedure does"
    yield Claim("use", f"{text}.", answer, weight=2)


def _by_deletion(rates: Rates) -> Iterator[Claim]:
    if not (necessity := rates.get("necessity")):
        return
    verdict = run_verdict(rates) or {}
    if verdict.get("copies_last") and pd.notna(necessity.low):
        text = "The answer copies the last number, so deleting steps says little."
        yield Claim("use", text, "Unclear", weight=1)
    elif not rates.get("edit_changed_predicted"):
        text = f"Deleting a step changes the answer in {brief(necessity, 'steps')}"
        text += f", for a verdict of “{verdict['name']}”." if verdict else "."
        yield Claim("use", text, degree(necessity), weight=1)
