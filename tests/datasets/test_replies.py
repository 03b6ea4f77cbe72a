"""Which column is the truth, and what an empty or unfinished reply is."""

import pytest

from interp.datasets.columns import Columns
from interp.datasets.entries import Source, read_entries
from interp.datasets.row import DataRow
from interp.datasets.sources import load_problems
from interp.errors import InterpError

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")

ASKED = {"question": "What is 40 plus 2?", "answer": 42}
THOUGHT = r"Maybe \boxed{42}? No, let me start again"


def problem(fields, **columns):
    source = Source("t", "t", [DataRow("row 1", fields)])
    [entry] = read_entries(source, Columns(columns), (), with_responses=True)
    return entry.problem


def chat(reason, **message):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    "fields",
    [
        *({"response": empty} for empty in (None, "", float("nan"), [], [None])),
        {"response": None, "error": None},
        {"response": chat("length", content=None)},
        {"response": chat("stop", content=[])},
        {
            "response": {
                "candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]
            }
        },
        {"response": {"candidates": [{"finishReason": "MAX_TOKENS", "index": 0}]}},
    ],
)
def test_an_empty_reply_is_the_same_however_it_is_stored(fields):
    assert problem(ASKED | fields).response == ""


@pytest.mark.parametrize(
    "fields",
    [
        {"response": None, "error": {"code": "batch_expired"}},
        {"response": "", "finish_reason": "error"},
        {"response": {"status_code": 500, "body": {"error": {"message": "Down."}}}},
        {"response": {"said": "42", "finish_reason": "stop"}},
    ],
)
def test_a_failed_request_or_an_unknown_form_is_no_empty_reply(fields):
    assert problem(ASKED | fields).response is None


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        (chat("length", content=None, reasoning_content=THOUGHT), None),
        (chat("length", content=[{"type": "thinking", "thinking": THOUGHT}]), None),
        (chat("length", parts=[{"thought": True, "text": THOUGHT}]), None),
        (chat(None, content="", reasoning=THOUGHT), None),
        (chat("stop", content="", reasoning=THOUGHT), 42),
    ],
)
def test_a_stored_thought_is_closed_only_if_the_model_finished_it(response, answer):
    given = problem(ASKED | {"response": response})
    read = given.read(given.response).answer
    assert (read and read.value) == answer


@pytest.mark.parametrize(
    "name", ["target", "Ground Truth", "gold", "reference", "label", "solution", "gt_answer"]
)
def test_two_columns_that_could_be_the_truth_must_agree(name):
    row = ASKED | {"response": "42"}
    assert problem(row | {name: "Add.\n#### 42"}).answer == 42
    with pytest.raises(InterpError, match=f"row 1: 'answer' is '42' and '{name}' is '43'"):
        problem(row | {name: 43})
    assert problem(row | {name: 43}, answer=name).answer == 43
    assert problem(row | {"target": 43}, response="answer").answer == 43


@pytest.mark.parametrize(
    ("answer", "other"),
    [
        (42, {"label": "arithmetic", "solution": "Add 2 to 40, and see.", "correct": 1}),
        ("Paris", {"reference": "An Atlas of France, second edition", "labels": ["a", "b"]}),
        ("C", {"label": 2}),
        (r"2\sqrt{2}", {"solution": r"It is \boxed{2\sqrt2}."}),
    ],
)
def test_a_topic_or_a_citation_is_no_rival_answer(answer, other):
    assert problem(ASKED | {"answer": answer, "response": "42"} | other).answer == answer


def test_the_truth_is_asked_for_in_a_public_task_and_in_a_joined_file(tmp_path):
    mine, key = tmp_path / "mine.csv", tmp_path / "key.csv"
    mine.write_text("id,question,answer,target\n1,Sum?,42,43")
    with pytest.raises(InterpError, match="either could be the right answer"):
        load_problems("gsm8k", mine)
    mine.write_text("id,question,answer\n1,Sum?,42")
    key.write_text("id,answer\n1,43")
    with pytest.raises(InterpError, match="'joined_answer' is '43'"):
        load_problems(None, mine, join=key)
    chosen = {"answer": "joined_answer"}
    assert load_problems(None, mine, join=key, columns=chosen)[0].answer == 43


def test_big_bench_mistake_is_read_as_published():
    steps = ["Add 17 and 25.", "So the answer is 32"]
    row = {"input": "17 + 25?", "steps": steps, "answer": "32", "target": "42"}
    given = problem(row | {"mistake_index": None})
    assert (given.answer, given.response) == (42, "Add 17 and 25.\nSo the answer is 32")


def test_a_cell_that_is_nested_too_deep_is_refused_with_its_row():
    cell = "42"
    for _ in range(600):
        cell = [cell]
    with pytest.raises(InterpError, match="row 1: a cell has lists or objects nested"):
        problem(ASKED | {"response": cell})


@pytest.mark.parametrize("column", ["error", "original_error"])
@pytest.mark.parametrize(
    ("error", "response", "failed"),
    [
        ("Rate limit reached", "Rate limit reached", True),
        (True, "Error code: 429 - slow down", True),
        ("timeout", "openai.APITimeoutError: no reply", True),
        ("timeout", "Request timed out.", True),
        (None, "Error: 5", False),
        ("off by one", "I may be off by one, but 40 + 2 = 43.", False),
        ("arithmetic", "The error is 43.", False),
        (21, "21", False),
    ],
)
def test_an_errors_text_is_no_response(column, error, response, failed):
    given = problem(ASKED | {"response": response, column: error})
    assert given.response == (None if failed else response)


def test_a_final_answer_is_a_rival_unless_it_is_the_models_own():
    row = ASKED | {"final_answer": 43}
    for response in ("Not 42. The answer is 43.", "I cannot say."):
        assert problem(row | {"response": response}).answer == 42
    with pytest.raises(InterpError, match="'final_answer' is '43'"):
        problem(row | {"response": "Not 43. The answer is 42."})
    named = {"question": "?", "gold": 42, "final_answer": 43, "response": "42"}
    assert problem(named).answer == 42
