import pytest

import interp
from interp.analyses.behavior.graded import GRADED
from interp.analyses.behavior.necessity.measure import DELETE, EDIT
from interp.analyses.framework.work import Settings
from interp.families.arithmetic.suites import bounded_problems
from tests import tiny
from tests.analyses.test_interventions import logprob
from tests.scripted import collect, trace_with

PROBLEM = bounded_problems(3, 2, 1, seed=0)[0]


@pytest.fixture(scope="module")
def measured():
    engine = tiny.tiny_engine()
    model = interp.Model(engine)
    trace = trace_with(model, PROBLEM)
    rows = collect(GRADED.measure(model, [trace], Settings()))["graded"].set_index("step")
    return model, trace, rows, engine.take_usage()


def test_nothing_is_generated(measured):
    *_, usage = measured
    assert usage["computed_tokens"] > 0
    assert "completion_tokens" not in usage


def test_an_edit_is_scored_with_all_other_text_fixed(measured):
    model, trace, rows, _ = measured
    plain, tokenizer = tiny.tiny_model(), model._engine.tokenizer
    lead, step = trace.text[: trace.reading.answer.start], trace.steps[0]
    edited = lead[: step.value_start] + rows.loc[1, "edited_text"] + lead[step.value_end :]
    before, after = (
        logprob(plain, tokenizer, trace.prompt + own, f"{PROBLEM.answer}</")
        for own in (lead, edited)
    )
    assert rows.loc[1, "fixed_edit_answer"] == pytest.approx(before - after, abs=1e-3)
    assert rows["fixed_edit_steps"].isna().tolist() == [False, False, True]


@pytest.mark.slow
def test_it_agrees_with_necessity_where_they_measure_the_same(measured):
    model, trace, rows, _ = measured
    short = model.trace(trace, trace.text, max_tokens=2)
    tables = collect(r for work in (DELETE, EDIT) for r in work.measure(model, [short], Settings()))
    deleted = tables["steps"]["delete_score"].dropna()
    assert rows["graded_delete"].tolist() == pytest.approx(deleted.tolist(), abs=1e-3)
    later = -tables["edit_effects"].groupby("step")["logprob_change"].sum()
    assert rows["fixed_edit_steps"].dropna().tolist() == pytest.approx(later.tolist(), abs=1e-3)
