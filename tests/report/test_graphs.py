"""The true graph beside the model's, from responses whose slips are known."""

import pandas as pd
import pytest

import interp
from interp.analyses.behavior.execution.graphs import PANEL
from interp.families.scoring.rows import problem_row, step_rows, truth_row
from interp.report.figures import figure, figure_numbers
from interp.stats.tables import Tables, _frame
from tests.report.runs import ODD, RIGHT, scored
from tests.scripted import to_table

pytestmark = pytest.mark.slow


def edges(tables, *kinds):
    rows = figure_numbers(tables, "dependency_graph").query("kind in @kinds and source > 0")
    return sorted(zip(rows["source"], rows["step"].fillna(0), strict=True))


def test_the_first_wrong_fetch_is_marked_and_its_problem_is_the_one_shown(tmp_path):
    tables = scored(tmp_path)
    numbers = figure_numbers(tables, "dependency_graph")
    assert set(numbers["problem_id"]) == {"slip"}
    assert (edges(tables, "missed"), edges(tables, "wrong")) == ([(1, 3)], [(2, 3)])
    assert edges(tables, "used") == [(1, 2), (2, 4), (3, 4), (4, 0)]
    assert numbers.dropna(subset="note")["label"].tolist() == ["S5 = 25"]
    drawn = figure(tables, "dependency_graph")
    texts = {note.text for note in drawn.layout.annotations}
    assert {"<b>first wrong fetch</b>", "S5 = 18", "S5 = 25", "S1 = 4"} <= texts
    assert {"read in error", "new error", "wrong value"} <= {trace.name for trace in drawn.data}


def test_of_equal_problems_the_one_that_a_limit_left_in_is_shown(tmp_path):
    tables = scored(tmp_path)
    twins = {
        name: pd.concat(
            [tables.read(name), tables.read(name, problem_id=["slip"]).assign(problem_id="twin")],
            ignore_index=True,
        )
        for name in ("problems", "steps")
    }
    for name in ("slip", "twin"):
        measured = tables.including(twins | {"lens": pd.DataFrame({"problem_id": [name]})})
        assert set(figure_numbers(measured, "dependency_graph")["problem_id"]) == {name}


def test_a_wrong_fetch_is_shown_when_the_operation_is_wrong_too(tmp_path):
    tables = scored(tmp_path)
    steps = tables.read("steps").replace({"error_kind": {"wrong_operand": "wrong_operation"}})
    assert edges(tables.including({"steps": steps}), "missed", "wrong") == [(1, 3), (2, 3)]


def test_attribution_is_drawn_where_it_is_strong(tmp_path):
    scores = {(3, 1): 0.1, (3, 2): 9.0, (4, 1): 1.0, (4, 3): 8.0, (2, 1): -4.0, (None, 4): 3.0}
    rows = pd.DataFrame([(*edge, score) for edge, score in scores.items()])
    rows = rows.set_axis(["step", "source", "score"], axis=1).astype({"step": "Int64"})
    rows = rows.assign(problem_id="slip", method="attribution")
    tables = scored(tmp_path).including({"dependencies": rows})
    assert edges(tables, "attributed") == [(2, 3), (3, 4), (4, 0)]


def stories(tables, name):
    """By step: its mistakes, and its note."""
    rows = PANEL.rows(tables, [name]).dropna(subset="story").fillna({"note": ""})
    return {
        row.step: (row.story.partition(f"{row.step} ")[2], row.note) for row in rows.itertuples()
    }


def test_every_mistake_is_named_and_the_first_is_marked(tmp_path):
    tables, first = scored(tmp_path, **ODD), "first wrong fetch"
    nowhere = "read a value that nothing before it holds"
    assert stories(tables, "chance") == {
        2: (f"{nowhere} (12) in place of S3 (11); {nowhere} (6) in place of S2 (7).", first),
        4: ("read S1 (4) in place of S4 (18).", ""),
    }
    both = "read S1 (4) in place of S3 (11); got 12 from 4 and 7, which is a wrong result."
    assert stories(tables, "both")[2] == (both, first)
    copied = "took the operands of step 1's line; named and read S1 (4) in place of S3 (11)."
    assert stories(tables, "copied")[2] == (copied, first)
    assert stories(tables, "skipped") == {2: ("was skipped.", "first mistake")}
    assert stories(tables, "right") == {}
    inputs = PANEL.rows(tables, ["both"]).query("step == 2 and source == 0")
    drawn = {("wrong", "S1 = 4"), ("used", "S2 = 7"), ("true", "S2 = 7")}
    assert {*zip(inputs["kind"], inputs["label"], strict=True)} == drawn

    # A user's family cannot be read again, and the tables still tell which step was read.
    unknown = tables.including({"problems": tables.read("problems").assign(family="mine")})
    assert stories(unknown, "slip") == {3: ("read step 2 (18) in place of step 1 (11).", first)}


def test_the_opening_example_has_an_error_that_its_answer_depends_on(tmp_path):
    harmless = RIGHT.replace("11 + 7 = 18", "4 + 7 = 11", 1) + "<answer>36</answer>"
    harmful = RIGHT.replace("= 36", "= 37") + "<answer>37</answer>"
    tables = scored(tmp_path, slip=harmless, under=harmless, harmful=harmful)
    assert set(figure_numbers(tables, "dependency_graph")["problem_id"]) == {"harmful"}


@pytest.mark.parametrize(
    "family", ["arithmetic", "variables", "boxes", "program", "tracking_shuffled_objects"]
)
def test_in_every_family_a_right_response_has_the_true_graph(family):
    problem = interp.problems(family, steps=6, n=1)[-1]
    reading, key = problem.read(problem.solution()), {"problem_id": problem.id}
    rows = {
        "problems": [key | truth_row(problem) | problem_row(problem, reading)],
        "steps": [key | row for row in step_rows(problem, reading)],
    }
    rows["problems"][0]["response"] = reading.text
    tables = Tables({name: _frame(to_table(name, table)) for name, table in rows.items()}, {})
    true = [(s, n) for n in range(1, len(problem.steps) + 1) for s in problem.operands(n)]
    assert true and [edge for edge in edges(tables, "true") if edge[1]] == sorted(true)
    assert set(true) <= set(edges(tables, "used", "possible"))
    assert edges(tables, "wrong", "missed") == [] and stories(tables, problem.id) == {}


def test_a_step_may_read_a_later_or_an_invented_one():
    problem = interp.problems("program", steps=2, n=1)[0].family.parse(
        "a = 1\nb = a + 1\nc = a + 2\nprint(b + c)"
    )
    text = "c = a + 2 = 1 + 2 = 3\na = a + 8 = 9\nb = a + 1 = 3 + 1 = 4\nprint(b + c): 9 + 3 = 12"
    reading, key = problem.read(text), {"problem_id": problem.id}
    rows = {
        "problems": [key | truth_row(problem) | problem_row(problem, reading)],
        "steps": [key | row for row in step_rows(problem, reading)],
    }
    rows["problems"][0]["response"] = reading.text
    tables = Tables({name: _frame(to_table(name, table)) for name, table in rows.items()}, {})
    assert edges(tables, "wrong") == [(2, 1)]
    assert figure(tables, "dependency_graph").to_json()
