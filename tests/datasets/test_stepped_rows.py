import json

import pandas as pd
import pytest

from interp.datasets.sources import load_problems
from interp.datasets.task import Task
from interp.errors import InterpError, InterpWarning
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.steps import Step
from interp.runs.score import score_file

STEPS = [
    {"name": "a", "value": "3"},
    {"name": "c", "value": "9"},
    {"name": "b", "value": "3", "reads": ["a"]},
]
ROW = {"question": "a = 3; c = 9; b = a. What is b?", "answer": "3", "returns": "b", "steps": STEPS}

SAVE = {
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "python.csv": lambda frame, path: frame.to_csv(path, index=False),
    "json.tsv": lambda frame, path: frame.assign(steps=json.dumps(STEPS)).to_csv(
        path, sep="\t", index=False
    ),
}


@pytest.mark.parametrize("name", SAVE)
def test_true_steps_are_read_from_every_kind_of_file(tmp_path, name):
    SAVE[name](pd.DataFrame([ROW]), tmp_path / name)
    [problem] = load_problems(None, tmp_path / name)
    assert (problem.id, problem.answer, problem.values) == ("0", 3, {"a": 3, "c": 9, "b": 3})
    assert (problem.live, problem.operands(3)) == ({1, 3}, (1,))


def test_rows_with_and_without_steps_keep_their_order():
    problems = Task("t", [ROW, {"question": "2 + 5?", "answer": 7}, ROW]).problems()
    assert [(problem.answer, len(problem.steps)) for problem in problems] == [
        (3, 3),
        (7, 0),
        (3, 3),
    ]


def test_an_answer_is_read_as_a_number_and_held_against_its_step():
    with pytest.warns(InterpWarning, match="row 2: the answer is not the value of the step"):
        problems = Task("t", [ROW | {"answer": "$3"}, ROW | {"answer": "−1,250"}]).problems()
    assert [(p.answer, p.answer_type) for p in problems] == [(3, "number"), (-1250, "number")]
    with pytest.raises(InterpError, match="not a plain number"):
        Task("t", [ROW | {"answer": "(3)"}]).problems()


def test_steps_go_with_options():
    [problem] = Task("t", [ROW | {"options": ["9", "3"], "answer": "B"}]).problems()
    assert (problem.answer, problem.labels, len(problem.steps)) == ("B", ("A", "B"), 3)


@pytest.mark.parametrize(
    "steps",
    [
        [*STEPS, STEPS[0]],
        [STEPS[0] | {"reads": ["b"]}, *STEPS[1:]],
        [*STEPS[:2], STEPS[2] | {"reads": ["z"]}],
        json.dumps(STEPS)[:-3],
    ],
    ids=["repeated", "cycle", "unknown", "broken"],
)
def test_bad_steps_are_refused_with_their_row(steps):
    with pytest.raises(InterpError, match="Task 't', row 2: "):
        Task("t", [ROW, ROW | {"steps": steps}]).problems()


def test_a_family_reads_the_rows(tmp_path):
    class Twice(Family):
        def parse(self, question):
            return Problem(question, [Step("d", 2 * int(question.split()[-1]))])

    path = tmp_path / "a.csv"
    path.write_text("question,response\nTwice 4,d = 8. <answer>8</answer>\n")
    assert score_file(path, tmp_path / "out.jsonl", family=Twice()).correct == 1
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["values"], row["execution"]) == ({"d": 8}, "exact")


def test_a_file_cannot_name_code_as_its_family(tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit")
    [problem] = Task("t", [ROW | {"family": f"{tmp_path}/mine.py:Mine"}]).problems()
    assert type(problem.family) is Family


def test_other_keys_of_a_step_are_named_and_only_a_slip_is_refused():
    def load(*steps):
        return Task("t", [{"question": "a?", "answer": 3, "steps": list(steps)}]).problems()[0]

    with pytest.warns(InterpWarning, match="key 'text' is not used"):
        assert load(STEPS[0] | {"text": "a is 3"}).values == {"a": 3}
    with pytest.warns(InterpWarning, match="key 'remarks' is not used"):
        assert load(STEPS[0] | {"remarks": "given"}).values == {"a": 3}
    with pytest.warns(InterpWarning, match="not used: 'steps'"):
        assert not load({"name": "add", "op": "+"}).steps
    with pytest.raises(InterpError, match="Did you mean 'reads'"):
        load(STEPS[0], STEPS[1] | {"read": ["a"]})


def test_earlier_turns_are_kept_or_else_refused():
    turns = [{"role": "system", "content": "a = 3"}, {"role": "user", "content": "b = a. b?"}]
    task = Task("t", [ROW | {"question": turns}])
    [problem] = task.problems()
    assert "System: a = 3\n\nUser: b = a. b?" in problem.messages[-1]["content"]
    assert len(problem.steps) == 3

    class Parsed(Family):
        def parse(self, question):
            return Problem(question, [Step("b", 3)])

    with pytest.raises(InterpError, match="has earlier turns"):
        task.problems(family=Parsed())
