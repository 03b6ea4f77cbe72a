import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from interp.errors import InterpWarning
from interp.reading import algebra

pytestmark = pytest.mark.slow


def test_the_time_limit_holds_off_the_main_thread_and_the_next_formula_is_unharmed(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch, pytest.warns(InterpWarning, match="seconds"):
            patch.setattr(algebra, "SECONDS", 0.2)
            assert pool.submit(algebra.evaluate, "9^{9^{9^{9}}}").result() is None
        assert pool.submit(algebra.evaluate, "2^{70}").result() == (2**70, True)


def test_a_formula_that_is_too_long_is_reported():
    with pytest.warns(InterpWarning, match="1,000 characters"):
        assert not algebra.equivalent("x+" * 600 + "1", "600x+1")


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
