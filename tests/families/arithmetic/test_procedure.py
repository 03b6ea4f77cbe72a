import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp.errors import InterpError
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, build_procedure, parse_procedure
from interp.reading.values import apply, from_text, to_text

quick = settings(derandomize=True, max_examples=60, deadline=None)


@st.composite
def procedures(draw, symbols="+-*/"):
    def step(number):
        operand = st.integers(1, number + 1)
        return draw(operand), draw(st.sampled_from(symbols)), draw(operand)

    return build_procedure([step(number) for number in range(1, draw(st.integers(1, 8)) + 1)])


@quick
@given(procedures())
def test_a_printed_procedure_parses_back(procedure):
    text = str(procedure)
    loose = text.lower().replace(" = ", "=").replace("\n", ".\r\n\r\n").replace("*", "×")
    assert parse_procedure(text) == parse_procedure(loose) == procedure


@quick
@given(procedures(), st.data())
def test_damaged_text_parses_or_is_refused_in_one_line(procedure, data):
    text = str(procedure)
    at = data.draw(st.integers(0, len(text)))
    damaged = text[:at] + data.draw(st.text("S0129+=: \nx", max_size=3)) + text[at + 1 :]
    try:
        parsed = parse_procedure(damaged)
    except InterpError as error:
        assert "\n" not in str(error)
    else:
        assert parsed.returns in parsed.execute(1, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no step"),
        ("Step 1: S3 = S1 + S2", "does not end"),
        ("Step 1: S3 = S1 + S3\nReturn S3", "uses S3 before"),
        ("Step 2: S4 = S1 + S2\nReturn S4", "should be step 1"),
        ("Step 1: S3 = S1 + S2\nReturn S4", "never defined"),
        ("Step 1: S3 = S1 + S2\nReturn S3\nReturn S3", "after the Return"),
        ("Step 1: S3 = print(S1)\nReturn S3", "line 1"),
    ],
)
def test_malformed_procedures(text, cause):
    with pytest.raises(InterpError, match=cause):
        parse_procedure(text)


@quick
@given(procedures("+-*"), st.integers(-99, 99), st.integers(-99, 99))
def test_integers_are_exact(procedure, x, y):
    def value(index):
        if index <= 2:
            return Fraction((x, y)[index - 1])
        step = procedure.instructions[index - 3]
        left, right = value(step.left), value(step.right)
        return {"+": left + right, "-": left - right, "*": left * right}[step.symbol]

    assert procedure.execute(x, y) == {i: value(i) for i in range(1, len(procedure) + 3)}


@quick
@given(procedures("+"))
def test_the_graph_is_what_a_perturbation_reaches(procedure):
    # With sums alone no two paths cancel, so a change reaches exactly what depends on it.
    before, problem = procedure.execute(2, 3), procedure_problem("", Call(procedure, 2, 3))
    for step in range(1, len(procedure) + 1):
        after = procedure.execute(2, 3, given={step + 2: before[step + 2] + 1})
        changed = {index - 2 for index in before if after[index] != before[index]}
        assert changed - {step} == problem.descendants(step)
        assert (procedure.returns - 2 in changed) == (step in procedure.live)


def test_look_back_counts_steps_and_not_inputs():
    assert build_procedure([(1, "+", 2), (2, "+", 3), (1, "+", 4)]).look_back == 1
    assert build_procedure([(1, "+", 2), (2, "+", 3), (3, "+", 4)]).look_back == 2


def test_values_at_the_edges():
    assert math.isnan(apply("/", 1, 0)) and math.isnan(apply("/", 1.0, 0.0))
    assert apply("*", -(10**400), 0.5) == -math.inf
    assert apply("/", 10**400, 10**399) == 10
    with pytest.raises(InterpError, match="4,000 digits"):
        apply("*", 10**2000, 10**2000)


@quick
@given(st.integers(-(10**300), 10**300) | st.floats())
def test_values_are_stored_without_loss(value):
    assert repr(from_text(to_text(value))) == repr(value)
