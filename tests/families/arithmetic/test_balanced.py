"""The balanced suite, and the options that take confounds out of arithmetic's prompts."""

from collections import Counter
from statistics import mean

import pytest
from sklearn.metrics import roc_auc_score

from interp.errors import InterpError
from interp.families.arithmetic.family import Arithmetic
from interp.families.arithmetic.suites import balanced_problems, bounded_problems
from interp.families.scoring.rows import problem_row, step_rows
from interp.runs.problems import study_problems
from interp.runs.study import load_study

LENGTH = 6


@pytest.fixture(scope="module")
def cell():
    return list(balanced_problems(LENGTH, None, 140, seed=0))


def table_auroc(problems):
    """How well edge rates from one half of the problems rank each step's sources in the other."""
    scores = []
    for step in range(3, LENGTH + 1):
        rates = Counter(source for problem in problems[:70] for source in problem.operands(step))
        pairs = [(source, problem) for problem in problems[70:] for source in range(1, step)]
        edges = [source in problem.operands(step) for source, problem in pairs]
        scores.append(roc_auc_score(edges, [rates[source] for source, _ in pairs]))
    return mean(scores)


@pytest.mark.slow
def test_a_table_of_step_and_source_is_near_the_floor(cell):
    assert abs(table_auroc(cell) - 0.5) < 0.04
    assert table_auroc(bounded_problems(LENGTH, 1, 140, seed=0)) == 1


def test_values_are_distinct_and_equally_long(cell):
    for problem in [*cell, *balanced_problems(60, None, 1, 0)]:
        values = [str(value) for value in problem.values.values()]
        assert len(set(values)) == len(values) and len(set(map(len, values))) == 1


def test_operands_are_drawn_evenly(cell):
    for step in range(2, LENGTH + 1):
        reads = Counter(name for problem in cell for name in problem.steps[step - 1].reads)
        assert len(reads) == step + 1
        assert all(abs(count / len(cell) - 2 / (step + 1)) < 0.07 for count in reads.values())


def test_every_position_but_the_last_is_often_dead_and_often_live(cell):
    dead = [mean(step not in problem.live for problem in cell) for step in range(1, LENGTH + 1)]
    assert dead[-1] == 0 and all(0.3 < share < 0.75 for share in dead[:-1])


def test_a_larger_n_only_adds_problems(cell):
    assert list(balanced_problems(LENGTH, None, 3, seed=0)) == cell[:3]


@pytest.mark.parametrize(
    "length, look_back, symbols, max_value, values",
    [
        (10, 1, "+-", None, "1-99"),
        (95, 7, "+-", None, "100-999"),
        (8, 3, "-", None, "-99-99"),
        (8, None, "+-", 20, "1-20"),
        (60, None, "+-", 99, "1-99"),
        pytest.param(10_000, None, "+-", None, "10000-99999", marks=pytest.mark.slow),
    ],
)
def test_the_range_widens_until_values_are_distinct(length, look_back, symbols, max_value, values):
    problem = next(balanced_problems(length, look_back, 1, 0, symbols, max_value))
    low, high = map(int, values.rsplit("-", 1))
    assert problem.tags["range"] == values and len(set(problem.values.values())) == length + 2
    assert all(low <= value <= high for value in problem.values.values())
    assert problem.data.procedure.look_back <= (look_back or length)


def test_every_operator_that_is_asked_for_is_used():
    calls = [problem.data for problem in balanced_problems(8, None, 8, 0, "+-*/")]
    assert {step.symbol for call in calls for step in call.procedure.instructions} == set("+-*/")


def test_a_largest_value_that_was_asked_for_is_never_passed():
    with pytest.raises(InterpError, match="Raise --max-value or leave it out"):
        next(balanced_problems(8, None, 1, 0, max_value=9))
    (short,) = problems(steps=2, look_back=2, max_value=5, n=1)
    assert max(short.values.values()) <= 5 and short.example_steps == (6, 4)


def problems(**options):
    return study_problems(load_study(None, {"steps": 4, "n": 12} | options))


def test_examples_can_vary_in_length_by_problem():
    varied = problems(example_range="2,8")
    for problem in varied:
        shown = [turn["content"].count("\n") for turn in problem.messages[1::2]]
        assert tuple(shown) == problem.example_steps and len(set(shown)) == 2
    assert {length for problem in varied for length in problem.example_steps} == set(range(2, 9))
    assert {problem.example_steps for problem in problems()} == {(6, 4)}
    for clash in ({"examples": 0}, {"example_steps": "3,3"}):
        with pytest.raises(InterpError, match="sets their lengths itself"):
            problems(example_range="2,8", **clash)


def test_the_values_format_hides_the_fetch():
    problem = problems(format="values")[0]
    text = problem.solution()
    assert text.splitlines()[:-1] == [f"{step.name} = {step.value}" for step in problem.steps]
    assert "Step" not in problem.messages[1]["content"]
    assert problem.foresees("value") and not problem.foresees("operands")
    assert text.startswith(problem.drafter()("")) and problem.opening("", 1) == "S3 ="
    row = problem_row(problem, problem.read(text))
    assert (row["execution"], row["paper_count"]) == ("exact", None)


@pytest.mark.parametrize(
    "line, fault, used, unclear",
    [
        ("S6 = S3 + S4 = 10 + 13 = 23", None, [1, 2], []),
        ("S6 = S3 + S2 = 10 + 3 = 13", "wrong_name", [1], []),
        ("S6 = S3 + S4 = 10 + 3 = 13", "wrong_value", [1], []),
        ("S6 = S3 + S5 = 10 + 7 = 17", "wrong_name", [1, 3], []),
        ("S6 = 10 + 7 = 17", None, [1], [3]),
        ("S6 = 23", None, None, None),
    ],
)
def test_a_wrong_operand_is_split_and_the_steps_used_are_kept(line, fault, used, unclear):
    problem = Arithmetic().parse("S3=S1+S2; S4=S3+S2; S5=S3-S2; S6=S3+S4\nx = 7, y = 3")
    reading = problem.read("\n".join([*problem.solution().splitlines()[:3], line]))
    step = step_rows(problem, reading)[-1]
    assert (step["operand_error"], step["used"], step["used_unclear"]) == (fault, used, unclear)
    assert step["error_kind"] == (None if line.endswith("23") else "wrong_operand")
    assert problem_row(problem, reading)["first_operand_error"] == fault
