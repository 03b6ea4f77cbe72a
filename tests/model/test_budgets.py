"""How far a response goes on after a prefill."""

import pytest

import interp
from tests.model.test_going_on import PROBLEM, Writing, musing

SOLVED, BUDGET = PROBLEM.solution(), PROBLEM.budget
FIRST_STEP, REST = SOLVED.split("\n", 1)


@pytest.mark.parametrize(
    ("original", "continuation", "last_budget"),
    [
        (SOLVED, musing(5000), BUDGET),
        (musing(4096), musing(5000), BUDGET),
        (f"{musing(3 * BUDGET)}\n{SOLVED}", f"{musing(3 * BUDGET)}\n{REST}", 4 * BUDGET),
        (SOLVED, f"{musing(BUDGET // 2)}\n{FIRST_STEP}\n{musing(BUDGET)}", 2 * BUDGET),
    ],
    ids=["derailed", "always babbled", "always wordy", "still writing steps"],
)
def test_babble_does_not_multiply_the_cost(original, continuation, last_budget):
    model = interp.Model(engine := Writing(continuation))
    trace = model.trace(PROBLEM, original)
    assert model.generate(trace, prefill="So:\n").continuation == continuation[:last_budget]
    assert engine.budgets[-1] == last_budget
