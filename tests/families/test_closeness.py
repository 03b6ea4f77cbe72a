"""Whole numbers must be equal, and other numbers relatively close, in answers and in steps."""

import pytest

from interp import Problem, Step
from interp.families.arithmetic.family import Arithmetic
from interp.families.scoring.rows import problem_row, step_rows

PRODUCT = "S3 = S1 + S2; S4 = S3 * S2"


def graded(problem, text, **tolerances):
    reading = problem.read(text)
    return problem_row(problem, reading, **tolerances), step_rows(problem, reading)[-1]


@pytest.mark.parametrize(
    "inputs, written, right, by_the_paper",
    [
        ("x = 5, y = 20", "500", True, True),
        ("x = 5, y = 20", "500.0", True, True),
        ("x = 5, y = 20", "504", False, False),
        ("x = 5, y = 20", "500.0004", False, True),
        ("x = 5.0, y = 20.0", "504", False, False),
        ("x = 1000, y = 1000", "2000001", False, False),
        ("x = 0.01, y = 0.01", "0", False, True),
        ("x = 0.01, y = 0.01", "0.0003", False, True),
        ("x = 0.0000001, y = 0.0000001", "0", False, True),
        ("x = 0.01, y = 0.0123", "0.000274", True, True),
        ("x = 1000.5, y = 1000.25", "2001250.2", True, False),
    ],
)
def test_an_answer_and_a_step(inputs, written, right, by_the_paper):
    problem = Arithmetic().parse(f"{PRODUCT}\n{inputs}")
    text = f"S3 = {problem.values['S3']:.8f}\nS4 = {written}\n<answer>{written}</answer>"
    row, step = graded(problem, text)
    assert (row["correct"], step["correct"], row["paper_correct"]) == (right, right, by_the_paper)
    assert (row["first_error"] is None) == right


def test_zero_is_right_where_floats_leave_a_residue_of_it():
    steps = "S3 = S1 + S2; S4 = S3 - S2; S5 = S4 - S1; S6 = S5 * S2"
    problem = Arithmetic().parse(f"{steps}\nx = 0.1, y = 0.2")
    row, step = graded(problem, "S3 = 0.3\nS4 = 0.1\nS5 = 0\nS6 = 0\n<answer>0</answer>")
    assert problem.answer != 0 and row["correct"] and step["correct"] and not row["first_error"]


def test_a_tolerance_that_the_user_widens_holds_for_whole_numbers_too():
    problem = Arithmetic().parse(f"{PRODUCT}\nx = 5, y = 20")
    for tolerances in ({"tolerance": 5}, {"relative": 0.01}):
        row, _ = graded(problem, "<answer>504</answer>", **tolerances)
        assert row["correct"] and not row["paper_correct"]


@pytest.mark.parametrize("value, written", [(500.0, 504), (1e-15, 0)])
def test_the_steps_of_any_family(value, written):
    row, step = graded(Problem("What is a?", [Step("a", value)]), f"a = {written}")
    assert not row["correct"] and step["correct"] is False
