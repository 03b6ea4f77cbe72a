import json
import sys
from itertools import islice
from types import SimpleNamespace

import pytest

from interp.datasets.sources import load_problems
from interp.errors import InterpError
from interp.families.arithmetic.suites import PAPER_DATASETS, published_row

ALGORITHM = "Step 1: S3 = S1 + S2\nStep 2: S4 = S3 / S2\nFinal Step: Return S4"
MEDQA = {"question": "?", "answer": "no", "options": {"A": "yes", "B": "no"}, "answer_idx": "B"}
GSM8K = {"question": "How many?", "answer": "2 * 9 = <<2*9=18>>18\n#### 18"}

# For each task: its place on the Hub, a row there, the same as a public file, and the answer.
PUBLIC = {
    "gsm8k": (("openai/gsm8k", "main", "test"), GSM8K, json.dumps(GSM8K), 18),
    "sst2": (
        ("stanfordnlp/sst2", None, "validation"),
        {"idx": 0, "sentence": "dull , but long ", "label": 0},
        "sentence\tlabel\ndull , but long \t0\n",
        "negative",
    ),
    "ag_news": (
        ("fancyzhx/ag_news", None, "test"),
        {"text": "Late goal They won, again.", "label": 1},
        '"2","Late goal","They won, again."\n',
        "Sports",
    ),
    "medqa": (("GBaker/MedQA-USMLE-4-options", None, "test"), MEDQA, json.dumps(MEDQA), "B"),
}


@pytest.fixture
def load(tmp_path):
    def load(content, task=None, **options):
        path = tmp_path / "mine.txt"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return load_problems(task, path, **options)

    return load


def use_hub(monkeypatch, load_dataset):
    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=load_dataset))


@pytest.mark.parametrize("task", PUBLIC)
def test_the_hub_and_the_public_file_give_the_same_problem(task, load, monkeypatch):
    place, record, text, expected = PUBLIC[task]
    use_hub(monkeypatch, lambda name, config, split: {place: [record]}[name, config, split])
    [problem] = load_problems(task, None)
    assert (problem.answer, problem.tags) == (expected, {"task": task})
    assert load(text, task) == [problem]


def test_a_hub_failure_suggests_a_local_file(monkeypatch):
    def offline(*args, **options):
        raise ConnectionError("Couldn't reach it\nsecond line")

    use_hub(monkeypatch, offline)
    with pytest.raises(InterpError, match=r"\(Couldn't reach it\).*--data"):
        load_problems("gsm8k", None)


def test_a_published_folder_gives_the_suite_back(tmp_path):
    expected = []
    for dataset in (PAPER_DATASETS[10], PAPER_DATASETS[14]):
        problems = list(islice(dataset.problems(), 3))
        path = tmp_path / f"{dataset.name}.jsonl"
        path.parent.mkdir(parents=True)
        rows = (published_row(row, problem.data) for row, problem in enumerate(problems))
        path.write_text("\n".join(map(json.dumps, rows)))
        expected += problems
    loaded = load_problems(None, tmp_path)
    assert [(p.id, p.data, p.tags | {"task": "paper"}) for p in loaded] == [
        (p.id, p.data, p.tags) for p in expected
    ]


def test_procedures_in_a_table_keep_their_number_types(load):
    whole, real = load(f'Algorithm;X;Y\n"{ALGORITHM}";8;2\n"{ALGORITHM}";8.0;−2')
    assert (whole.answer, whole.tags["number_type"]) == (5, "int")
    assert (real.answer, real.tags["number_type"]) == (-3, "float")


@pytest.mark.parametrize(("y", "stated"), [(2, "5.0"), (3, 3.667), (0, "nan")])
def test_an_expected_output_that_agrees_is_accepted(load, y, stated):
    assert load({"algorithm": ALGORITHM, "x": 8, "y": y, "expected_output": stated})[0].data.y == y


def test_the_users_column_names(load):
    text = " FRAGE ,Gold,answer,Model Answer\nHow many?,7,8, It is 7\n"
    columns = {"question": "frage", "answer": "Gold", "response": "model_answer"}
    [problem] = load(text, columns=columns, with_responses=True)
    assert (problem.question, problem.answer, problem.response) == ("How many?", 7, " It is 7")
    assert problem.tags == {"task": "mine"}
    assert load(text, columns=columns)[0].response is None


def test_half_a_surrogate_pair_can_be_stored(load):
    [problem] = load(
        {"question": "a\ud83d", "answer": 1, "response": "b\ud83d"}, with_responses=True
    )
    assert (problem.question, problem.response) == ("a?", "b?")


def test_a_comma_groups_thousands_only_where_it_cannot_be_a_decimal_mark(load):
    assert load('question,answer\nq,"1,250"')[0].answer == 1250
    assert load("question;answer\nq;#### 1,250")[0].answer == 1250
    with pytest.raises(InterpError, match="line 2: the answer '1,250' may have a decimal comma"):
        load("question;answer\nq;1,250")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("Frage,Gold\nq,1", {}, "no column 'question' among 'Frage', 'Gold'.*--column question="),
        ("question,Answer,answer\nq,1,2", {}, "both 'Answer' and 'answer'"),
        (GSM8K, {"columns": {"id": "key"}}, "no column 'key'"),
        (GSM8K, {"columns": {"gold": "answer"}}, "'gold' is not a column"),
        (GSM8K, {"task": "gsm"}, "no task 'gsm'"),
        (GSM8K, {"with_responses": True}, "no column 'response'"),
        ({**GSM8K, "response": None}, {"with_responses": True}, "line 1: no response in the file"),
        ("sentence\tlabel\nfine\t-1", {"task": "sst2"}, "line 2: the answer '-1' is not one of"),
        ({"algorithm": "Step 1: go", "x": 1, "y": 2}, {}, "line 1: Procedure line 1"),
        ({"algorithm": ALGORITHM, "x": 1}, {}, "no column 'y'"),
        ({"algorithm": ALGORITHM, "x": "3,142", "y": 2}, {}, "decimal comma"),
        ({"algorithm": ALGORITHM, "x": True, "y": 2}, {}, "x 'true' is not a finite number"),
        ({"algorithm": ALGORITHM, "x": 8, "y": 2, "expected_output": "6"}, {}, "returns '5.0'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(load, content, options, cause):
    with pytest.raises(InterpError, match=cause):
        load(content, **options)
