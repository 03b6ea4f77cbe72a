"""Each layout is rebuilt here from its tool's source, with rows of our own."""

import gzip
import json
import warnings
import zipfile

import pandas as pd
import pytest

from interp.datasets.sources import load_entries, load_problems
from interp.datasets.task import Task
from interp.errors import InterpError, InterpWarning

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")

ASKED, SAID = "What is 4 * 6?", "4 * 6 = 24. The answer is 24."
PLAIN = {"question": ASKED, "answer": "24", "response": SAID}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": ASKED}
ASSISTANT = {"role": "assistant", "content": SAID}
CHOICES = [{"index": 0, "message": ASSISTANT, "finish_reason": "stop"}]
BATCH = {"id": "req_1", "custom_id": "q", "response": {"body": {"choices": CHOICES}}, "error": None}
HARNESS = {
    "doc_id": 0,
    "doc": {"question": ASKED, "answer": "Work.\n#### 24"},
    "target": "Work.\n#### 24",
    "arguments": {"gen_args_0": {"arg_0": f"Q: {ASKED}\nA: ", "arg_1": {"until": ["Q:"]}}},
    "resps": [[SAID]],
    "filter": "strict-match",
}
SAMPLE = {
    "id": 1,
    "epoch": 1,
    "input": [SYSTEM, USER],
    "target": ["24"],
    "messages": [SYSTEM, USER, ASSISTANT],
    "output": {"model": "m", "choices": [{"message": ASSISTANT, "stop_reason": "stop"}]},
}
OPTIONS = ["trout", "otter", "heron", "newt"]
LOGLIKELIHOOD = {
    "doc": {"question": "Which?"},
    "target": "1",
    "arguments": {f"gen_args_{n}": {"arg_0": "Q", "arg_1": f" {o}"} for n, o in enumerate(OPTIONS)},
    "resps": [[["-1.5", "False"]]] * 4,
}


@pytest.fixture
def write(tmp_path):
    def write(*rows, name="a.jsonl"):
        path = tmp_path / name
        path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
        return path

    return write


def given(path, **options):
    return load_problems(None, path, with_responses=True, **options)


def core(problems):
    return [(problem.question, problem.answer, problem.response) for problem in problems]


def notices(function, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args, **options)
    return "\n".join(str(warning.message) for warning in caught)


RESPONSES = {
    "harness": HARNESS,
    "older harness": HARNESS | {"arguments": [["Q", {}]]},
    "inspect": {"eval": {}, "results": {}, "samples": [SAMPLE], "reductions": [{}]},
    "chat": {"messages": [SYSTEM, USER, ASSISTANT], "answer": 24},
    "sharegpt": {
        "conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": SAID}],
        "answer": 24,
    },
    "prompt and completion": {"prompt": [USER], "completion": [ASSISTANT], "ground_truth": "24"},
    "batch": PLAIN | BATCH,
    "completion": {"question": ASKED, "answer": 24, "choices": CHOICES},
    "parts": PLAIN | {"response": ASSISTANT | {"content": [{"type": "text", "text": SAID}]}},
    "zeroeval": {"question": ASKED, "answer": "# 24", "output": [SAID]},
    "math": {"problem": ASKED, "solution": r"So $\boxed{24}$.", "response": SAID},
    "reasoning gym": {
        "results": [
            {
                "question": ASKED,
                "expected_answer": "24",
                "completions": [{"full_model_response": SAID}],
            }
        ]
    },
}


@pytest.mark.parametrize("layout", RESPONSES)
def test_every_layout_gives_the_same_response(write, layout):
    assert core(given(write(RESPONSES[layout]))) == [(ASKED, 24, SAID)]


@pytest.mark.parametrize(
    "row",
    [
        "Which?,trout,otter,heron,newt,B",
        "Animals, part 1\n\nWhich?;trout;otter;heron;newt;B;",
        {"question": "Which?", "subject": "s", "choices": OPTIONS, "answer": 1},
        {"question": "Which?", "choices": {"text": OPTIONS, "label": [*"ABCD"]}, "answerKey": "B"},
        {"question": "Which?", "choices": {"text": OPTIONS, "label": [*"1234"]}, "answerKey": "2"},
        {
            "question": {
                "stem": "Which?",
                "choices": [{"text": t, "label": n} for n, t in zip("ABCD", OPTIONS, strict=True)],
            },
            "answerKey": "B",
        },
        LOGLIKELIHOOD,
    ],
)
def test_every_layout_gives_the_same_options(write, row):
    [problem] = load_problems(None, write(row, name="a.txt"))
    assert problem.question == "Which?\n\nA. trout\nB. otter\nC. heron\nD. newt"
    assert problem.answer == "B"


def test_mmlu_options_that_are_names_of_columns_are_no_header(write):
    path = write("Solve.,1,2,3,4,A", "Which varies?,x,y,answer,id,B", name="a.csv")
    assert [problem.answer for problem in load_problems(None, path)] == ["A", "B"]


@pytest.mark.parametrize(("places", "letters"), [((0, 2), ["A", "C"]), ((4, 2), ["D", "B"])])
def test_the_first_or_last_place_shows_how_places_count(places, letters):
    rows = [{"question": "Which?", "options": OPTIONS, "answer": place} for place in places]
    assert [problem.answer for problem in Task("t", rows).problems()] == letters


def test_big_bench_hard_and_cruxeval(write):
    example = {"input": "Which?\nOptions:\n(A) tin\n(B) oak", "target": "(B)"}
    [problem] = load_problems(None, write({"canary": "", "examples": [example]}))
    assert (problem.question, problem.answer) == (example["input"], "B")

    path = write({"code": "def f(v):\n    return len(v)", "input": "'abc'", "output": "3"})
    [problem] = load_problems(None, path)
    assert problem.question.endswith("len(v)\n\nWhat does f('abc') return?")
    assert (problem.answer, problem.answer_type) == ("3", "text")
    with pytest.raises(InterpError, match="no column 'response'"):
        given(path)


def test_parquet_gzip_and_inspect_archives(tmp_path):
    pd.DataFrame([RESPONSES["chat"]]).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame([RESPONSES["chat"]]).to_csv(tmp_path / "b.csv.gz")
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(json.dumps(PLAIN).encode()))
    with zipfile.ZipFile(tmp_path / "d.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", "{}")
        archive.writestr("samples/1_epoch_1.json", json.dumps(SAMPLE))
    problems = given(tmp_path)
    assert core(problems) == [(ASKED, 24, SAID)] * 4
    assert [problem.id for problem in problems] == ["a/0", "b/0", "c/0", "d/1"]


def test_nested_names(write):
    path = write({"item": {"Text": ASKED, "gold": [24]}, "runs": [{"out": "no"}, {"out": SAID}]})
    columns = {"question": "item.text", "answer": "item.gold[0]", "response": "runs.-1.out"}
    assert core(given(path, columns=columns)) == [(ASKED, 24, SAID)]
    every = given(path, columns=columns | {"response": "runs.*.out"})
    assert [(problem.id, problem.response) for problem in every] == [("0", "no"), ("0#2", SAID)]
    with pytest.raises(InterpError, match=r"no column 'runs\.2\.out'"):
        given(path, columns=columns | {"response": "runs.2.out"})


def test_the_answers_column_is_never_taken_for_the_response(write):
    with pytest.raises(InterpError, match="no column 'response'"):
        given(write({"question": ASKED, "output": "24"}), columns={"answer": "output"})


def test_the_harness_counts_each_response_once_and_invents_none(write, tmp_path):
    write(HARNESS, HARNESS | {"filter": "flexible-extract"}, name="samples_gsm8k.jsonl")
    write({"results": {}}, name="results_2025-01-31T09-30-00.123456.json")
    with pytest.warns(InterpWarning, match="Only the rows of flexible-extract"):
        assert len(given(tmp_path)) == 1
    with pytest.raises(InterpError, match="log-likelihoods"):
        given(write(LOGLIKELIHOOD))


def test_a_batch_is_joined_with_its_questions(write):
    batch = write(BATCH)
    with pytest.raises(InterpError, match="--join FILE"):
        given(batch)
    request = {"custom_id": "q", "body": {"messages": [SYSTEM, USER]}, "answer": 24}
    requests = write(request | {"custom_id": "z"}, request, name="b.jsonl")
    problem, failed = given(batch, join=requests)
    assert (failed.id, failed.response) == ("z", "") and failed.error
    assert (problem.id, problem.messages, problem.response) == ("q", (SYSTEM, USER), SAID)
    sheet = write("id,question,answer", f"q,{ASKED},24", "z,Other?,1", name="b.csv")
    with pytest.warns(InterpWarning, match="1 of the 2 rows to join match no row"):
        assert core(given(batch, join=sheet)) == [(ASKED, 24, SAID)]
    for rows, cause in [([request] * 2, "twice"), ([{"id": "z"}], "no row with the id 'q'")]:
        with pytest.raises(InterpError, match=cause):
            given(batch, join=write(*rows, name="b.jsonl"))


def test_a_thought_that_is_stored_apart_is_kept(write):
    parts = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": SAID}]
    messages = [ASSISTANT | {"reasoning_content": "Hm."}, ASSISTANT | {"content": parts}]
    problems = given(write(*(PLAIN | {"response": message} for message in messages)))
    assert {problem.response for problem in problems} == {f"<think>\nHm.\n</think>\n\n{SAID}"}


def test_a_response_keeps_the_prompt_that_it_answered(write):
    assert given(write(HARNESS))[0].prompt == f"Q: {ASKED}\nA: "
    sent = {"gen_args_0": {"arg_0": [json.dumps([SYSTEM, USER])]}}
    assert given(write(HARNESS | {"arguments": sent}))[0].messages == (SYSTEM, USER)
    path = write(PLAIN | {"prompt": ASKED})
    assert [(one.prompt, one.given_messages) for one in given(path)] == [(ASKED, (USER,))]
    assert not given(write(HARNESS, name="b.jsonl"))[0].given_messages
    [problem] = given(path, columns={"messages": "prompt"})
    assert (problem.prompt, problem.messages) == (None, (USER,))
    assert load_problems(None, path)[0].prompt is None
    [problem] = given(write(RESPONSES["chat"] | {"prompt": ASKED}))
    assert (problem.prompt, problem.messages) == (None, (SYSTEM, USER))


@pytest.mark.parametrize(
    "rival", [{"meta": {"gold": 7}}, {"meta.target": 7}, {"a": '{"b": {"gt": 7}}'}, {"y_true": 7}]
)
def test_a_rival_truth_is_found_inside_a_cell(write, rival):
    path = write(PLAIN | rival)
    with pytest.raises(InterpError, match="either could be the right answer"):
        given(path)
    assert given(path, columns={"answer": "answer"})[0].answer == 24


def test_a_name_inside_a_response_is_no_rival(write):
    assert given(write(PLAIN | {"response": '{"label": 7}'}))[0].answer == 24


def test_joined_files_must_agree_on_the_truth(write):
    key = write({"id": 1, "question": ASKED, "target": 7}, name="b.jsonl")
    with pytest.raises(InterpError, match="joined_answer"):
        given(write({"id": 1, "target": 5, "response": "5"}), join=key)


def test_a_question_is_never_asked_without_what_it_refers_to(write):
    turns = [USER, ASSISTANT, USER | {"content": "Double it."}]
    [problem] = load_problems(None, write({"messages": turns, "answer": 48}))
    assert problem.question == f"User: {ASKED}\n\nAssistant: {SAID}\n\nUser: Double it."
    shown = USER | {"content": [{"type": "image_url"}, {"type": "text", "text": ASKED}]}
    path = write({"messages": [shown, ASSISTANT], "answer": 24})
    with pytest.raises(InterpError, match="has an image"):
        given(path)
    assert load_entries(None, path, with_responses=True)[0].problem.response == SAID
    with pytest.raises(InterpError, match="has an image"):
        load_problems(None, path)


def test_a_runs_problems_read_back(request):
    table = request.config.rootpath / "tests/runs/format_1/problems.parquet"
    columns = ["question", "response", "prompt"]
    found = [[getattr(problem, name) for name in columns] for problem in given(table)]
    assert found == pd.read_parquet(table)[columns].to_numpy().tolist()


def test_a_response_without_its_prompt_is_reported(write):
    assert "no worked examples unless" in notices(given, write(PLAIN))
    assert "worked examples" not in notices(given, write(RESPONSES["chat"]))


@pytest.mark.parametrize(
    ("reason", "cut_off", "notice"),
    [
        *((word, True, "") for word in ("length", "MAX_TOKENS", "model_length", "maxTokens")),
        ("FinishReason.MAX_TOKENS", True, ""),
        ({"type": "length"}, True, ""),
        *((word, False, "") for word in ("stop", "end_turn", "", None)),
        ("content_filter", True, "'content_filter' (1 of 1) are not the model's own stop"),
        ("tired", False, "'tired' (1 of 1) are not known"),
    ],
)
def test_finish_reasons(write, reason, cut_off, notice):
    choice = CHOICES[0] | {"finish_reason": reason}
    for row in (PLAIN | {"finish_reason": reason}, PLAIN | {"response": {"choices": [choice]}}):
        path = write(row | {"messages": [USER]})
        assert given(path)[0].cut_off is cut_off
        assert notice in notices(given, path) if notice else not notices(given, path)


def test_unused_columns_are_named_once(write, tmp_path):
    for name in ("a.jsonl", "b.jsonl"):
        write({"question": ASKED, "answer": 24, "operands": [4, 6], "steps": 1}, name=name)
    assert notices(load_problems, None, tmp_path) == (
        "These columns are not used: 'operands', 'steps'. "
        "Their numbers and texts are kept, for splitting results and as labels of a probe."
    )


def test_a_total_is_not_a_question(write):
    path = write("question,answer", "average,5", "Total,5", name="a.csv")
    with pytest.warns(InterpWarning, match=r"line 3 \('Total'\)"):
        assert [problem.question for problem in load_problems(None, path)] == ["average"]


def test_a_bracketed_negative_is_refused(write):
    with pytest.raises(InterpError, match=r"line 3: the answer '\(7\)' may be a negative"):
        load_problems(None, write("question,answer", "q,5", "r,(7)", name="a.csv"))


def test_a_task_has_responses_too():
    assert core(Task("t", [PLAIN]).problems(with_responses=True)) == [(ASKED, 24, SAID)]
    assert Task("t", [PLAIN]).problems()[0].response is None
    rows = [PLAIN, PLAIN | {"response": {"said": "24"}}]
    assert [bool(p.error) for p in Task("t", rows).problems(with_responses=True)] == [False, True]


@pytest.mark.parametrize(
    "arguments",
    [("t", None), ("t", 5), ("t", "a.csv"), ("t", PLAIN), (None, [PLAIN]), ("t", [PLAIN], 5)],
)
def test_a_task_of_the_wrong_types_is_refused(arguments):
    with pytest.raises(InterpError, match=r"needs a list|must be a text"):
        Task(*arguments)


def test_a_run_that_is_stored_in_the_folder_is_not_data(write, tmp_path):
    write(PLAIN)
    (tmp_path / "runs/first/parts").mkdir(parents=True)
    write({"model": "m"}, name="runs/first/run.json")
    assert [problem.id for problem in given(tmp_path)] == ["a/0"]


def test_packed_files_add_nothing_to_a_folder_of_plain_ones(write, tmp_path):
    pd.DataFrame([PLAIN, PLAIN]).to_parquet(tmp_path / "older.parquet")
    assert len(given(tmp_path)) == 2
    (tmp_path / "other.eval").write_bytes(b"no rows")
    write(PLAIN, name="samples_a.jsonl")
    write(PLAIN, name="results_a.json")
    with pytest.warns(InterpWarning, match="not read: older.parquet and 1 more"):
        assert [problem.id for problem in given(tmp_path)] == ["results_a/0", "samples_a/0"]
