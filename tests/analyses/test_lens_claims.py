"""What the lens claims of the answer before the last step."""

import numpy as np
import pandas as pd
import pytest

from interp.analyses.signals.lens import claims
from interp.stats.tables import Tables


def early_claims(answer, decoy, steps=(1, 2)):
    """Ten responses whose answer is on top after every step, with these two probabilities."""
    problems = pd.DataFrame({"problem_id": list("abcdefghij"), "error": None, "first_answer": "7"})
    written = problems[["problem_id"]].merge(pd.DataFrame({"step": steps, "start": steps}), "cross")
    targets = pd.DataFrame({"target": ["written", "decoy"], "logprob": np.log([answer, decoy])})
    lens = written.merge(targets, "cross").assign(lens="logit", layer=0, rank=0)
    frames = {"problems": problems, "steps": written.assign(written="3"), "answer_lens": lens}
    return list(claims(Tables(frames, {})))


@pytest.mark.parametrize(("answer", "verdict"), [(0.6, "yes"), (0.009, "no")])
def test_an_answer_is_known_ahead_only_if_it_is_well_above_the_decoy(answer, verdict):
    (claim,) = early_claims(answer, 0.008)
    assert (claim.verdict, claim.estimate.n) == (verdict, 10)
    assert claim.difference.estimate == pytest.approx(answer - 0.008, abs=1e-6)


def test_nothing_is_claimed_without_an_earlier_step():
    assert early_claims(0.6, 0.008, steps=(1,)) == []


@pytest.mark.parametrize(("result_layer", "verdict"), [(5, "yes"), (3, "not shown")])
def test_a_stage_arrives_where_most_of_its_tokens_lead(result_layer, verdict):
    problems = pd.DataFrame({"problem_id": list("abcdefghij"), "error": None})
    stages = pd.DataFrame({"stage": ["fetch", "result"], "arrives": [3, result_layer]})
    rows = problems.merge(stages, "cross").merge(pd.DataFrame({"layer": range(-1, 7)}), "cross")
    # What leads from the start by chance would pull a mean forward.
    rows["leads"] = (rows["layer"] >= rows["arrives"]) | (rows["problem_id"] == "a")
    tables = Tables({"problems": problems, "stage_lens": rows.assign(target="written")}, {})
    fetch, result = claims(tables)
    assert str(fetch).endswith("from layer 3 (CI 2.5 to 3.5; n = 10 fetches).")
    assert (result.estimate.estimate, result.verdict) == (result_layer, verdict)
