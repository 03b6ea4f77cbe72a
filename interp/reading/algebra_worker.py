"""The process in which Math-Verify runs. `algebra.py` starts it as a script.

Each line of input is a JSON list: a time limit, then one formula to evaluate or two to compare.
"""

import cmath
import importlib
import json
import logging
import re
import signal
import sys
from typing import Any, NoReturn

import sympy
from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse, verify

# Math-Verify's list of units would make 4 of `4t` and 3 of `3ab`.
_LATEX = LatexExtractionConfig(
    boxed_match_priority=0,
    normalization_config=LatexNormalizationConfig(units=False, malformed_operators=True, nits=True),
)
_NUMERAL = re.compile(r"[0-9]*\.?[0-9]*(?:[eE][-+]?[0-9]+)?")
_BASE = re.compile(r"(?<=[0-9])_\{?([0-9]+)")


def refuse_code() -> None:
    """Close the two ways by which SymPy runs text as Python.

    The LaTeX parser passes its numerals through `parse_expr`, so those are converted directly.
    """

    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise ValueError("A response's text is never run as code.")

    def numeral(text: str, *arguments: Any, **options: Any) -> Any:
        if not _NUMERAL.fullmatch(text):
            refuse()
        return sympy.Integer(int(text)) if text.isdigit() else sympy.Float(text)

    # `simplify` imports this on first use, and it parses the names of its own units.
    importlib.import_module("sympy.physics.units")
    vars(importlib.import_module("sympy.parsing.sympy_parser")).update(
        parse_expr=numeral, eval=refuse
    )
    vars(importlib.import_module("sympy.utilities.lambdify")).update({"exec": refuse})


def _expression(formula: str) -> Any:
    # Math-Verify's other extractor, for plain expressions, is built on `parse_expr`.
    return parse(
        f"\\boxed{{{formula}}}",
        [_LATEX],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )[0]


def evaluate(formula: str) -> tuple[int | float, bool]:
    """The real value of a formula or of an assignment's right side, and whether it is rational."""
    expression = _expression(formula)
    value = (expression.rhs if isinstance(expression, sympy.Eq) else expression).doit()
    return int(value) if value.is_Integer else float(value), bool(value.is_Number)


def compare(answer: str, reference: str) -> bool:
    gold, given = _expression(reference), _expression(answer)
    if not verify(gold, given, allow_set_relation_comp=True, timeout_seconds=None):
        return False
    # Math-Verify drops the base of 204_5.
    if _BASE.findall(answer) not in ([], _BASE.findall(reference)):
        return False
    # Math-Verify rounds decimals to six places, where all tiny numbers are alike.
    rounded = all(getattr(side, "is_number", False) for side in (gold, given)) and any(
        side.is_Float for side in (gold, given)
    )
    return not rounded or cmath.isclose(complex(gold), complex(given), rel_tol=1e-5)


def main() -> None:
    logging.disable()
    refuse_code()
    # The parser is slow the first time, which must not count against a formula's time limit.
    print(json.dumps(compare("(x+1)^2", "x^2+2x+1")), flush=True)
    for line in sys.stdin:
        seconds, *formulas = json.loads(line)
        # This timer counts processor time. Its signal has no handler, and so ends the process.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            reply = json.dumps(evaluate(*formulas) if len(formulas) == 1 else compare(*formulas))
        except Exception:  # SymPy raises errors of every kind on what is no formula.
            reply = "null"
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(reply, flush=True)


if __name__ == "__main__":
    main()
