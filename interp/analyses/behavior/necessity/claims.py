"""Whether the model uses its steps: by edits where there are any, since deletion can mislead."""

from collections.abc import Iterator
from dataclasses import replace

from interp.analyses.behavior.necessity.rates import prefill_claim, prefill_rate
from interp.analyses.behavior.necessity.verdict import run_verdict
from interp.analyses.framework.claims import Claim
from interp.stats.rates import Rates
from interp.stats.tables import Tables

#: An answer that changes this often when it should not says little by changing when it should.
NOISY = 0.3
#: How much more often edits must change the answer than their control does. With less, it would
#: take hundreds of problems to say no.
LEAST = 0.25
_QUOTED = (
    "The steps were quoted in the user's message, which is a weaker test than true prefill "
    "because the model can solve the problem anew."
)


def claims(tables: Tables) -> Iterator[Claim]:
    rates, study = Rates(tables), tables.info.get("study", {})
    edits = list(_edits(rates))
    tests = [*edits, *_deletions(rates, leads=not edits)]
    if tests and tests[0].name.startswith("quoted_"):
        tests[0] = replace(tests[0], note=_QUOTED, short_answer="Not tested by prefill")
    elif tests and (noise := prefill_rate(rates, "identity_changed")) and noise.estimate > NOISY:
        tests[0] = replace(tests[0], short_answer="Unclear")
    if tests:
        yield from (*tests, *_doubts(rates))
    elif "necessity" in study.get("analyses", ()) or study.get("prefills"):
        reason = "the run holds no edit or deletion that led to an answer"
        yield Claim("use", "it uses its steps", reason=reason, topic="use")


def _edits(rates: Rates) -> Iterator[Claim]:
    """Edits that the executor says matter, against the best control that the run has."""
    edits = "edits that matter"
    test = prefill_claim(rates, "edit_changed_predicted", "", "edits")
    figure = "edit_agreement" if test else "necessity_by_position"
    note = "Edits of the last step written are left out, as the answer can copy it."
    if test is None:
        # With no executor, nothing says which edits should matter.
        edits, note = "edits before the last step", ""
        test = prefill_claim(rates, "edit_changed", "", "edits", "position", "earlier")
    if test is None:
        return
    statement = f"{edits} change the answer"
    test = replace(test, statement=statement, topic="use", note=note, figure=figure)
    controls = {"edit_changed_unpredicted": "harmless edits", "identity_changed": "unchanged steps"}
    for measure, against in controls.items():
        if control := prefill_rate(rates, measure):
            statement = f"{test.statement} more often than {against} do"
            test = replace(test, statement=statement, control=control, against=against, least=LEAST)
            break
    # If edits change the answer whether they should or not, it does read its steps.
    if test.verdict == "no" and _share(test) > NOISY:
        test = replace(test, short_answer="Not as the procedure does")
    yield test

    statement = "the answer is the one that the procedure would give"
    if follows := prefill_claim(rates, "edit_follows_predicted", statement, "edits that matter"):
        if test.verdict == "yes":
            astray = "Yes, but not as the procedure does" if _share(follows) < 0.5 else None
            follows = replace(follows, topic="use", short_answer=astray)
        yield follows


def _deletions(rates: Rates, leads: bool) -> Iterator[Claim]:
    """The paper's tests and its verdict, which answer the question only if there is no edit."""
    topic, verdict = "use" if leads else None, run_verdict(rates)
    deleted = prefill_claim(rates, "necessity", "deleting a step changes the answer", "tries")
    alone = prefill_claim(rates, "sufficiency", "a step alone gives the same answer", "tries")
    if deleted and verdict:
        note = f"{alone} By the thresholds of Basu and Chakraborty, that is “{verdict['name']}”"
        note += ", though this sample leaves it in doubt." if verdict["straddles"] else "."
        note += _before_the_last_step(rates)
        note += " Edits are the better test, as later steps may hold a deleted value." * (not leads)
        figure = "necessity_by_position" if leads else None
        yield replace(deleted, topic="use", note=note, figure=figure)
    else:
        yield from (replace(claim, topic=topic) for claim in (deleted, alone) if claim)
    statement = "when the steps end on another step's value, it answers with that"
    copied = prefill_claim(rates, "prefill_copied", statement, "prefills")
    for evidence in (copied, copies_unrelated_number(rates)):
        if deleted and evidence and _share(evidence) > 0.5:
            note = "Deletion misleads here: a step can look unnecessary though later steps used it."
            yield replace(
                evidence, name="copies_last", topic=topic, note=note, short_answer="Unclear"
            )
            break


def _before_the_last_step(rates: Rates) -> str:
    """Both of the paper's rates can come from the last step alone, which the answer copies."""
    measures = ("necessity", "sufficiency")
    deleted, alone = (prefill_rate(rates, name, "position", "earlier") for name in measures)
    if not deleted or not alone:
        return ""
    return (
        f" Before the last step, deletion changes the answer in {deleted.count:,} of {deleted.n:,} "
        f"tries, and a step alone gives it in {alone.count:,} of {alone.n:,}."
    )


def copies_unrelated_number(rates: Rates) -> Claim | None:
    statement = "it answers with an unrelated number that follows its steps"
    return prefill_claim(rates, "trailing_copied", statement, "tries")


def _doubts(rates: Rates) -> Iterator[Claim]:
    """What weakens every test: answers that change by themselves, and prefills with no answer."""
    statement = "with its steps unchanged, the answer already changes"
    noise = prefill_claim(rates, "identity_changed", statement, "tries")
    if noise and _share(noise) > 0:
        yield replace(noise, topic="use") if _share(noise) > NOISY else noise
    lost = prefill_claim(rates, "prefill_unanswered", "no answer followed", "prefills")
    if lost and _share(lost) > 0.1:
        yield replace(lost, topic="use", note="Those are left out.")
    cut_off = prefill_claim(rates, "edit_cut_off", "the tokens ran out before an answer", "edits")
    if cut_off and _share(cut_off) > 0:
        yield replace(cut_off, note="Those have no outcome. A higher --max-tokens gives them room.")


def _share(claim: Claim) -> float:
    return claim.estimate.estimate if claim.estimate else 0
