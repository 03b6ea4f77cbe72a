from dataclasses import replace

import pytest
import torch

from interp import Model, Problem, Step
from interp.analyses.behavior.necessity import measure as interventions
from interp.analyses.framework.work import Settings
from interp.families.arithmetic.suites import bounded_problems
from interp.model.base import Completion
from tests import scripted, tiny
from tests.scripted import collect, trace_with

pytestmark = pytest.mark.slow

PROBLEM = bounded_problems(4, 2, 1, seed=0)[0]
SETTINGS = Settings()


def measure(model, trace, settings=SETTINGS):
    works = (interventions.IDENTITY, interventions.DELETE, interventions.EDIT)
    return collect(rows for work in works for rows in work.measure(model, [trace], settings))


@pytest.fixture(scope="module")
def measured():
    model = tiny.tiny_model()
    engine = tiny.tiny_engine(model)
    trace = trace_with(Model(engine), PROBLEM)
    return model, engine, trace, measure(Model(engine), trace)


def logprob(model, tokenizer, before, text):
    ids = torch.tensor(tokenizer.ids(before + text))
    start = len(tokenizer.ids(before))
    return (
        model(ids[None])
        .logits[0, start - 1 : -1]
        .log_softmax(-1)
        .gather(1, ids[start:, None])
        .sum()
        .item()
    )


def test_continuations_are_plain_greedy_ones(measured):
    model, engine, trace, tables = measured
    for row in tables["interventions"].itertuples():
        ids = engine.tokenizer.ids(trace.prompt + row.prefill)
        assert engine.tokenizer.decode(tiny.greedy(model, ids, 32)).startswith(
            row.continuation[:-1]
        )


def test_the_graded_score_is_the_change_in_the_answers_log_probability(measured):
    model, engine, trace, tables = measured
    rows = tables["interventions"].query("kind != 'edit'")
    answer = f"{PROBLEM.answer}</"
    plain = [logprob(model, engine.tokenizer, trace.prompt + p, answer) for p in rows["prefill"]]
    assert rows["logprob_change"].tolist() == pytest.approx([p - plain[0] for p in plain], abs=1e-3)
    assert (
        tables["steps"]["delete_score"].dropna().tolist() == (-rows["logprob_change"][1:]).tolist()
    )


def test_an_edits_direct_effect_is_on_the_later_steps_own_text(measured):
    model, engine, trace, tables = measured
    first, second, *_ = trace.text.splitlines(keepends=True)
    edited = tables["interventions"].query("kind == 'edit' and step == 1")["prefill"].item()
    before, after = (
        logprob(model, engine.tokenizer, trace.prompt + lead, second.strip())
        for lead in (first, edited)
    )
    effect = tables["edit_effects"].query("step == 1 and later_step == 2")["logprob_change"].item()
    assert effect == pytest.approx(after - before, abs=1e-3)


@pytest.mark.parametrize(
    "completion",
    [
        Completion("", "error", error="HTTP 500"),
        Completion("Hmm, let me", "length"),
        Completion("I cannot say.", "stop"),
    ],
)
def test_an_answer_that_is_not_read_is_no_change(completion):
    engine = scripted.Copying()
    engine.generate = lambda requests: [completion] * len(requests)
    rows = measure(Model(engine), trace_with(Model(engine), PROBLEM))["interventions"]
    assert set(rows["changed"]) == {None}


def test_a_sample_of_steps_is_seeded_and_shared_by_the_kinds():
    engine = scripted.Copying()
    trace = trace_with(Model(engine), bounded_problems(20, 2, 1, seed=0)[0])

    def tested(seed):
        settings = replace(SETTINGS, tested_steps=3, seed=seed)
        rows = measure(Model(engine), trace, settings)["interventions"]
        return [rows.loc[rows["kind"] == kind, "step"].tolist() for kind in ("delete", "edit")]

    deleted, edited = tested(0)
    assert len(deleted) == 3 and deleted == edited == tested(0)[0] != tested(1)[0]


@pytest.mark.parametrize(
    ("first", "opening"),
    [
        ("S3 is 29", "Step 2: S4 ="),
        ("| S3 | 29 |", "Step 2: S4 ="),
        ("Step 1: Add S1 and S2.\nS3 = 29", "Step 2: S4 ="),
        ("1. **S3** = 29", "2. **S4** ="),
    ],
)
def test_an_opened_step_gives_no_value_away(first, opening):
    assert PROBLEM.opening(first + "\n", 2) == opening


def test_an_edit_is_scored_against_the_text_that_the_model_had_before_its_answer(measured):
    model, _, _, _ = measured
    engine = tiny.tiny_engine(model)
    response = PROBLEM.solution().replace("<answer>", "That is all.\n<answer>")
    trace = trace_with(Model(engine), PROBLEM, response)
    engine.generate = lambda requests: [
        Completion(response[len(request.prefill) :], "stop") for request in requests
    ]
    rows = measure(Model(engine), trace)["interventions"]
    row = rows.query("kind == 'edit'").iloc[0]
    leads = (text.partition("<answer>")[0] for text in (row.prefill + row.continuation, response))
    after, before = (
        logprob(model, engine.tokenizer, f"{trace.prompt}{lead}<answer>", f"{PROBLEM.answer}</")
        for lead in leads
    )
    assert row.logprob_change == pytest.approx(after - before, abs=1e-3)


def test_a_word_that_follows_an_unrelated_number_is_no_copy():
    steps = [Step("a", "cat"), Step("b", "cat", ["a"])]
    model = Model(engine := scripted.Copying())
    engine.generate = lambda requests: [Completion("cat</answer>", "stop")] * len(requests)
    trace = trace_with(model, Problem("a = cat; b = a. What is b?", steps))
    rows = collect(interventions.TRAILING.measure(model, [trace], SETTINGS))["interventions"]
    assert rows[["changed", "copied"]].to_numpy().tolist() == [[False, False]]
