import random
from collections import Counter

import pytest

from interp.errors import InterpError
from interp.families.arithmetic.procedure import parse_procedure
from interp.families.arithmetic.suites import (
    PAPER_DATASETS,
    bounded_call,
    bounded_problems,
    published_row,
)

DATASETS = {dataset.name: dataset for dataset in PAPER_DATASETS}


def test_the_paper_suite_has_55_datasets():
    assert len(DATASETS) == 55


@pytest.mark.parametrize(
    ("name", "x", "y", "last_step", "result"),
    [
        ("range_1_10/int/look_back3/mixed", 9, 2, "S97 = S95 / S96", 0.25),
        ("range_0_1/float/look_back1/subtract", 0.532, 0.33, "S97 = S2 - S96", -1.778),
    ],
)
@pytest.mark.slow
def test_the_published_last_rows(name, x, y, last_step, result):
    calls = [problem.data for problem in DATASETS[name].problems()]
    assert [len(call.procedure) for call in calls] == sorted([*range(5, 96, 10)] * 100)
    row = published_row(999, calls[-1])
    assert (row["x"], row["y"], row["num_steps"]) == (x, y, 95)
    assert row["algorithm"].endswith(f"Step 95: {last_step}\nFinal Step: Return S97")
    assert float(row["expected_output"]) == pytest.approx(result)
    assert row["intermediate_values"][:2] == [str(x), str(y)]
    assert row["intermediate_values"][-1] == row["expected_output"]
    assert parse_procedure(row["algorithm"]) == calls[-1].procedure


@pytest.mark.parametrize(("symbols", "largest"), [("+-", 99), ("+-*/", 99), ("+-", 9), ("-", 20)])
@pytest.mark.parametrize(("length", "look_back"), [(1, 1), (5, 1), (5, 3), (30, 7)])
def test_bounded_values_and_operands(length, look_back, symbols, largest):
    if symbols == "-":
        length = min(length, 5)
    for problem in bounded_problems(length, look_back, 5, 0, symbols, largest):
        first, *rest = problem.data.procedure.instructions
        assert str(first) == "Step 1: S3 = S1 + S2" and len(rest) == length - 1
        assert all(v == int(v) and 0 <= v <= largest for v in problem.data.values.values())
        for step in rest:
            pool = {2} | {v for v in range(step.variable - look_back, step.variable) if v > 2}
            assert step.left != step.right and {step.left, step.right} <= pool
            assert step.symbol in symbols


def test_a_cell_depends_on_its_seed_and_not_on_its_size():
    assert bounded_problems(5, 3, 4, seed=1) == bounded_problems(5, 3, 8, seed=1)[:4]
    assert bounded_problems(5, 3, 4, seed=1) != bounded_problems(5, 3, 4, seed=2)


def test_dead_steps_need_a_look_back():
    def dead(look_back):
        problems = bounded_problems(10, look_back, 30, seed=0)
        return Counter(len(problem.data.procedure.live) < 10 for problem in problems)[True]

    assert dead(1) == 0 and dead(3) > 15


def test_bounds_that_cannot_be_kept_are_refused():
    with pytest.raises(InterpError, match="stays within 0 to 9"):
        bounded_call(random.Random(0), 20, 1, symbols="+", max_value=9)
