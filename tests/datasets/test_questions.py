import pytest

from interp.datasets.task import Task
from interp.errors import InterpError


def problems(*answers, labels=(), **fields):
    rows = [{"question": "Which?", "answer": answer, **fields} for answer in answers]
    return Task("mine", rows, labels).problems()


def test_a_task_takes_a_few_lines():
    rows = [{"question": "Is 7 odd?", "answer": "Yes"}]
    [problem] = Task("parity", rows, labels=("yes", "no")).problems()
    assert (problem.id, problem.question, problem.answer) == ("0", "Is 7 odd?", "yes")
    assert (problem.answer_type, problem.labels) == ("label", ("yes", "no"))
    assert problem.tags == {"task": "parity"}


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        (0, 0),
        (2.5, 2.5),
        (" 18 ", 18),
        ("Add 2 and 3.\n#### -6", -6),
        ("#### 2,125", 2125),
        ("$1,250.00", 1250),
        ("1\u202f250", 1250),
        ("−4.5", -4.5),
        ("3/4", 0.75),
        ("1E+03", 1000),
        ("50%", 50),
        (str(10**30 + 1), 10**30 + 1),
    ],
)
def test_numbers(answer, value):
    [problem] = problems(answer)
    assert (problem.answer_type, problem.answer) == ("number", value)


@pytest.mark.parametrize(
    ("answers", "given", "answer_type", "labels", "expected"),
    [
        (["spam", "Ham", "SPAM"], (), "text", (), ["spam", "Ham", "SPAM"]),
        ([True], (), "label", ("true", "false"), ["true"]),
        ([0, 1], ("0", "1"), "label", ("0", "1"), ["0", "1"]),
        (["c", "A"], (), "choice", ("A", "B", "C"), ["C", "A"]),
    ],
)
def test_the_whole_column_decides_the_labels(answers, given, answer_type, labels, expected):
    found = problems(*answers, labels=given)
    assert {(problem.answer_type, problem.labels) for problem in found} == {(answer_type, labels)}
    assert [problem.answer for problem in found] == expected


def test_the_prompt_lists_labels_but_never_an_answer_key():
    def asked(answers):
        rows = [{"question": f"Item {n}?", "answer": answer} for n, answer in enumerate(answers)]
        return Task("mine", rows).problems()[0]

    assert "(Ham, spam)" in asked(["spam", "Ham", "SPAM", "ham"]).messages[-1]["content"]
    problem = asked(["Lima", "Oslo", "Accra", "Lima"])
    assert "Lima" not in problem.messages[-1]["content"]
    assert problem.read("The answer is Cusco.").answer.value == "Cusco"


@pytest.mark.parametrize("said", ["Lima is the capital of Peru.", "The capital of Peru is Lima."])
def test_an_open_question_is_answered_in_a_sentence(said):
    [problem] = problems("Lima", question="What is the capital of Peru?")
    assert problem.read(said).answer.value == "Lima"


def test_options_inside_the_question_extend_the_letters():
    assert problems("A", question="Which? (A) x (B) y (C) z")[0].labels == ("A", "B", "C")


@pytest.mark.parametrize(
    "fields",
    [
        {"options": ["red", "blue"]},
        {"choices": ("A) red", "B) blue")},
        {"options": {"b": "blue", "a": "red", "c": None}},
        {"options": '["red", "blue"]'},
        {"options": "{'A': 'red', 'B': 'blue'}"},
        {"options": "red | blue"},
        {"options": "A. red\nB. blue"},
        {"A": "red", "B": "blue", "C": ""},
        {"Option A": "red", "Option B": "blue"},
    ],
)
def test_options(fields):
    for problem in problems("b", "Blue", "(B)", **fields):
        assert problem.question == "Which?\n\nA. red\nB. blue"
        assert (problem.answer_type, problem.labels, problem.answer) == (
            "choice",
            ("A", "B"),
            "B",
        )


def test_operands_named_a_and_b_are_not_options():
    assert problems(5, a=2, b=3)[0].answer_type == "number"


def test_options_whose_texts_are_letters():
    groups = ["O", "A", "B"]
    assert [problem.answer for problem in problems("A", "C", options=groups)] == ["A", "C"]
    assert [problem.answer for problem in problems("A", "O", options=groups)] == ["B", "A"]


def test_ids_are_the_users_and_unique():
    rows = [{"question": "?", "answer": 1, "id": id} for id in ("a", "a", "a#2", None, 3, "a")]
    ids = [problem.id for problem in Task("mine", rows).problems()]
    assert ids == ["a", "a#2", "a#2#2", "3", "3#2", "a#3"]


@pytest.mark.parametrize(
    ("answers", "options", "cause"),
    [
        ([], {}, "has no rows"),
        ([1, None], {}, "row 2: the answer is empty"),
        ([1, float("nan")], {}, "row 2: the answer is empty"),
        ([1, "n/a"], {}, "row 2: the answer 'n/a' is not a plain number"),
        (["2,5"], {}, "decimal comma"),
        (["0,125"], {}, "decimal comma"),
        ([["a", "b"]], {}, "one value"),
        (["maybe"], {"labels": ("yes", "no")}, "not one of the labels"),
        (["y"], {"labels": "yes,no"}, "two or more"),
        ([1], {"options": ["red", "blue"]}, "count from 0 or from 1"),
        (["green"], {"options": ["red", "blue"]}, "neither a letter from A to B"),
        (["A"], {"options": "red"}, "2 to 26"),
        (["A"], {"options": "[red"}, "not a list"),
    ],
)
def test_bad_rows_are_refused(answers, options, cause):
    with pytest.raises(InterpError, match=cause):
        problems(*answers, **options)


def test_answers_that_could_be_places_among_numeric_options_are_refused():
    with pytest.raises(InterpError, match="count from 0 or from 1"):
        problems(2, 3, options=["1", "2", "3", "4"])
    assert [p.answer for p in problems(2, 30, options=["1", "2", "30"])] == ["B", "C"]
