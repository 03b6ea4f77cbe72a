import pytest

from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, build_procedure
from interp.families.scoring.rows import problem_row, step_rows, truth_row
from tests.reading.problems import LINES, NUMBER, PROCEDURE, SENTIMENT, WORK
from tests.scripted import SCHEMAS, to_table


def row_of(response, problem=PROCEDURE, cut_off=False, **options):
    return problem_row(problem, problem.read(response, cut_off=cut_off), **options)


def steps_of(response, problem=PROCEDURE, **options):
    return step_rows(problem, problem.read(response, **options))


def columns(table, first, last):
    names = SCHEMAS[table].names
    return names[names.index(first) : names.index(last) + 1]


@pytest.mark.parametrize("problem", [PROCEDURE, NUMBER, SENTIMENT], ids=lambda p: p.id)
def test_rows_fit_the_tables(problem):
    response = f"{WORK}\n<answer>{problem.answer}</answer>"
    row, steps = row_of(response, problem), steps_of(response, problem)
    assert set(row) == set(columns("problems", "first_answer", "stopped_at_example"))
    assert [set(step) for step in steps] == [set(columns("steps", "step", "error_kind"))] * 3
    assert to_table("problems", [row | truth_row(problem)])["correct"].to_pylist() == [True]
    assert to_table("steps", steps)["written"].to_pylist() == ["10", "30", "-27"]
    assert (row["execution"] is None) == (problem.family is None)


def test_truth():
    truth = truth_row(PROCEDURE)
    assert (truth["x"], truth["expected"], truth["num_steps"], truth["finite"]) == (
        "7",
        "-27",
        3,
        True,
    )
    assert [
        (s["expected"], s["operands"], s["written"], s["correct"]) for s in steps_of("S3 = 10")
    ] == [
        ("10", [], "10", True),
        ("30", [1], None, None),
        ("-27", [2], None, None),
    ]


def test_a_premature_answer_that_is_corrected():
    row = row_of(f"{LINES[0]}\n<answer>10</answer>\n{LINES[1]}\n{LINES[2]}\n<answer>-27</answer>")
    assert (row["first_answer"], row["correct"], row["answer_position"]) == ("10", False, 1)
    assert row["premature"] and row["copies_last"] and row["correct_any"] and row["self_corrected"]


def test_no_answer_is_wrong_and_has_no_position():
    row = row_of(WORK)
    assert (row["correct"], row["answered"], row["self_corrected"]) == (False, False, False)
    assert row["premature"] is row["answer_position"] is row["copies_last"] is None


def test_tolerances():
    assert not row_of("<answer>-27.1</answer>")["correct"]
    assert row_of("<answer>-27.1</answer>", tolerance=0.1)["correct"]
    assert row_of("<answer>-27.1</answer>", relative=0.01)["correct"]


@pytest.mark.parametrize(
    ("response", "cut_off", "execution", "cause", "error"),
    [
        (WORK, True, "under", "cut_off", None),
        (WORK + "\n", True, "exact", None, None),
        (WORK + "\nS6 = 1", False, "over", None, None),
        ("S3 = 10\n<answer>10</answer>", False, "under", "stopped_early", "ended_early"),
        ("S3 = 10\n<answer>10</answer> And so", True, "under", "stopped_early", "ended_early"),
        ("S3 = 10\nS5 = -27\nS6 = 1", False, "under", "skipped", "skipped"),
        ("<answer>-27</answer>", False, "under", "no_trace", "ended_early"),
        ("S3 = 10\nNext, S4", True, "under", "cut_off", None),
        ("Let me think about", True, "under", "cut_off", None),
        ("S3 = 10\n" + "Let me redo that. " * 9 + "Let", True, "under", "looped", "ended_early"),
        ("S3 = 10\nS4 = 3." + "3" * 200, True, "under", "looped", "ended_early"),
    ],
)
def test_execution_and_its_cause(response, cut_off, execution, cause, error):
    trace = PROCEDURE.read(response, cut_off=cut_off)
    row = problem_row(PROCEDURE, trace)
    assert (row["execution"], row["under_cause"], row["first_error"]) == (execution, cause, error)
    assert next(filter(None, (s["error_kind"] for s in step_rows(PROCEDURE, trace))), None) == error


@pytest.mark.parametrize(
    ("labels", "kind"), [(0, "under"), (1, "exact"), (5, "exact"), (6, "over")]
)
def test_the_papers_count(labels, kind):
    row = row_of("".join(f"Step {n + 1}: hm\n" for n in range(labels)) * 2 + "Final Step: Return")
    assert (row["paper_count"], row["paper_execution"]) == (labels - 3, kind)


@pytest.mark.parametrize(
    ("last_step", "kind"),
    [
        ("S5 = S4 - S2 = 27", "operands_swapped"),
        ("S5 = S2 - S4 = 30 - 3 = 27", "operands_swapped"),
        ("S5 = 27", "operands_swapped"),
        ("S5 = 3 + 30 = 34", "wrong_operation"),
        ("S5 = 90", "wrong_operation"),
        ("S5 = S2 - S3 = -8", "wrong_operand"),
        ("S5 = S2 - S4 = 3 - 31 = -28", "wrong_operand"),
        ("S5 = -7", "wrong_operand"),
        ("S5 = 3 - 30 = -26", "arithmetic"),
        ("S5 = 3 - 30 = 27", "arithmetic"),
        ("S5 = 1234", "arithmetic"),
    ],
)
def test_kinds_of_error(last_step, kind):
    row = row_of(f"S3 = 10\nS4 = 30\n{last_step}")
    assert (row["first_error"], row["first_error_step"]) == (kind, 3)


def test_an_inherited_error_is_wrong_but_consistent():
    steps = steps_of("S3 = 7 + 3 = 11\nS4 = 33\nS5 = -30")
    assert [(s["correct"], s["consistent"], s["error_kind"]) for s in steps] == [
        (False, False, "arithmetic"),
        (False, True, None),
        (False, True, None),
    ]


@pytest.mark.parametrize(
    ("written", "correct", "consistent"),
    [("0.4286", True, True), ("0.43", True, True), ("0.4", False, True), ("0.431", True, False)],
)
def test_rounding(written, correct, consistent):
    problem = procedure_problem("p", Call(build_procedure([(1, "+", 2), (2, "/", 3)]), 4, 3))
    step = steps_of(f"S3 = 7\nS4 = {written}", problem)[1]
    assert (step["correct"], step["consistent"]) == (correct, consistent)


def test_a_tiny_value_is_held_to_its_own_scale():
    problem = procedure_problem("p", Call(build_procedure([(1, "+", 2), (2, "/", 3)]), 10**20, 1))
    assert steps_of("S4 = 1e-20", problem)[1]["correct"]
    assert not steps_of("S4 = 5e-20", problem)[1]["correct"]
