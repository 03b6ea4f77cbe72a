import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from interp.errors import InterpError, InterpWarning
from interp.families.problem import Problem
from interp.families.scoring.rows import problem_row
from interp.reading import algebra

pytestmark = pytest.mark.slow


def test_the_time_limit_holds_off_the_main_thread_and_the_next_formula_is_unharmed(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch, pytest.raises(algebra.Undecided, match="seconds"):
            patch.setattr(algebra, "SECONDS", 0.2)
            pool.submit(algebra.evaluate, "9^{9^{9^{9}}}").result()
        assert pool.submit(algebra.evaluate, "2^{70}").result() == (2**70, True)


def test_time_without_the_processor_does_not_count(monkeypatch):
    monkeypatch.setattr(algebra, "SECONDS", 0.5)
    worker = algebra._worker(os.getpid())
    worker.send_signal(signal.SIGSTOP)
    threading.Timer(1, worker.send_signal, [signal.SIGCONT]).start()
    assert algebra.evaluate("2^{71}") == (2**71, True)


def test_an_answer_that_cannot_be_compared_is_not_wrong(monkeypatch):
    monkeypatch.setattr(algebra, "MAX_LENGTH", 3)
    problem = Problem("Simplify.", answer="2x", answer_type="symbolic")
    with pytest.raises(InterpError, match="3 characters"):
        problem_row(problem, problem.read(r"\boxed{x+x+0}"))
    with pytest.warns(InterpWarning, match="3 characters"):
        assert problem_row(problem, problem.read(r"\boxed{2x} So \boxed{x+x+0}"))["correct"]


def test_text_is_not_run_as_code(tmp_path):
    """SymPy would run this text, were it ever passed on as a string."""
    mark = tmp_path / "ran"
    code = f"open({str(mark)!r}, 'w')"
    assert algebra.evaluate(code) is None
    script = f"""
import sympy
from interp.reading.algebra_worker import refuse_code
refuse_code()
assert sympy.Number("1.5") == 1.5
for run in sympy.sympify, sympy.parse_expr:
    try:
        run({code!r})
    except ValueError:
        print("refused")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["refused"] * 2
    assert not mark.exists()


def test_plain_answers_need_no_algebra(monkeypatch):
    monkeypatch.setattr(algebra, "_ask", None)
    assert algebra.equivalent("\\left( 2, 3 \\right)", "(2,3)")
