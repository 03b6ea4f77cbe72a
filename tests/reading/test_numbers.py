import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp import Problem
from interp.reading.answers import same_answer
from interp.reading.numbers import find_numbers, last_digit_unit


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Step 3: S5 = S_{3} + s_4 + S₂ = 12", [12]),
        ("1. H2O covers 5 cm^2\n2) x_1 = 4", [5, 4]),
        ("16-3 - 4 -5 = -6, (−7), <a>-8", [16, 3, 4, 5, -6, -7, -8]),
        ("- 3 eggs\n-4 is less", [3, -4]),
        ("1,2,3 and 1,234,567 and 12,34 and 0,125", [1, 2, 3, 1234567, 12, 34, 0, 125]),
        ("$.50, 5. and -$2", [0.5, 5, -2]),
        ("48/2=24, then 3/4", [48, 2, 24, 0.75]),
        ("\\frac{60}{4} = 15, \\dfrac{-1}{4}, \\frac12", [60, 4, 15, -0.25, 0.5]),
        ("1e3, 2.5E-2, 2 \\times 10^{-2}, 3×10⁴, 10^3", [1000, 0.025, 0.02, 30000, 1000]),
        ("3x4 and 3\\times4 and 2 * 100", [3, 4, 3, 4, 2, 100]),
        ("\\text{a}5 \\mathbf{6}", [5, 6]),
        ("information, a banana, inf, -∞", [math.inf, -math.inf]),
        ("1.5e400, 10^999999999, 1e-999999999", [15 * 10**399, math.inf, 0]),
        ("9" * 100_000, [math.inf]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_find_numbers(text, values):
    assert [number.value for number in find_numbers(text)] == values


def test_a_range_keeps_the_offsets_of_the_whole_text():
    assert find_numbers("1 and -22 and 3", 2, 12) == [(-22, 6, 9)]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(-(10**200), 10**200) | st.floats(allow_nan=False))
def test_printed_numbers_read_back_exactly(value):
    for written in str(value), f"{value:,}":
        assert find_numbers(f"S3 = {written}.") == [(value, 5, 5 + len(written))]


@pytest.mark.parametrize(
    ("written", "unit"),
    [("12", 1), ("-2.58", 0.01), ("1.5e6", 1e5), ("2 × 10^-3", 1e-3), ("1/3", 0)],
)
def test_last_digit_unit(written, unit):
    assert last_digit_unit(written) == unit


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (1, 1.001, True),
        (1, 1.0011, False),
        (math.nan, math.nan, True),
        (math.nan, 0, False),
        (math.inf, math.inf, True),
        (math.inf, -math.inf, False),
        (10**400, math.inf, False),
        (10**400, 10**400 + 1, False),
        (10**400, 1.0, False),
        (10**23, 1e23, True),
        ("Positive", "positive", True),
        ("A", 1, False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_same_answer(a, b, same):
    assert same_answer(a, b) is same
    assert same_answer(b, a) is same


def test_a_relative_tolerance():
    assert same_answer(101 * 10**398, 10**400, relative=0.01)
    assert not same_answer(102 * 10**398, 10**400, relative=0.01)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("3 * 4 = 12. So 10 are left of the 12.", 10),
        ("9 * 2 = 18. She keeps 8 from the 18 she made.", 8),
        ("4 * 9 = 36. The 36 tiles cost 72 in total for 2 rooms.", 72),
        ("2 * 6 = 12. Adding 3 to 12 brings him to 15.", 15),
        ("2 * 6 = 12. That is 12 apples per day, so the week's total is 84.", 84),
        ("9 * 2 = 18. She makes 18 in 1 day.", 18),
    ],
)
def test_the_last_sentences_result_wins_over_an_earlier_one(text, answer):
    assert Problem("How many apples?", answer=1).read(text).answer.value == answer
