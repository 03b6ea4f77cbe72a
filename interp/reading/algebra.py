"""Evaluating and comparing formulas with Math-Verify.

It runs in a process of its own, started on first use. Its own time limit is a signal, which works
only on the main thread and cannot interrupt `9^{9^{9^9}}`. A process can always be ended.
"""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from interp.errors import InterpError
from interp.reading.numbers import MINUS_SIGNS
from interp.reading.values import Number

#: Of processor time, so that a busy machine gives the same verdicts.
SECONDS = 5.0
MAX_LENGTH = 1000

_LOCK = threading.Lock()
_SIGNS = str.maketrans(
    dict.fromkeys(MINUS_SIGNS, "-")
    | dict.fromkeys("×·⋅", "\\cdot ")
    | {"π": "\\pi ", "∞": "\\infty ", "÷": "/", "≤": "\\le ", "≥": "\\ge ", "±": "\\pm "}
)
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_ROOT = re.compile(r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|\{([^{}]*)\}|([0-9.]+|[a-z]))")
_BARE_NAME = re.compile(r"(?<![\\A-Za-z])(?=(?:pi|sin|cos|tan|log|ln|exp)(?![A-Za-z]))")
_EXPONENT = re.compile(r"(?:\^|\*\*)(-?[0-9]+)")
_BOLD = re.compile(r"\\text(?:bf)?\{([-0-9. ]+)\}")
_UNIT = re.compile(r"(?<=[^\s{])(?:\\?[ ,~])?\\(?:text|mbox)\{[A-Za-z ]{2,}\}(?:\^\{?[23]\}?)?$")
_LAYOUT = re.compile(r"\\(?:left|right|text(?:bf)?|[,;! ])|[\s$]")


class Undecided(InterpError):
    """A formula is past the limits, so it is neither right nor wrong."""


class Evaluated(NamedTuple):
    value: Number
    #: The value is the formula's own, as for `2^{5}`, and no approximation, as for `\sqrt{2}`.
    rational: bool


def evaluate(formula: str) -> Evaluated | None:
    """The real number that a formula stands for, if there is one."""
    reply = _ask(formula)
    return Evaluated(*reply) if reply else None


def equivalent(answer: str, reference: str) -> bool:
    """Whether two formulas say the same. Those that are written alike need no algebra."""
    return _written(answer) == _written(reference) or bool(_ask(answer, reference))


def _written(formula: str) -> str:
    bare = _LAYOUT.sub("", formula)
    return bare[1:-1] if re.fullmatch(r"\{[^{}]*\}", bare) else bare


def _latex(formula: str) -> str:
    """Plain-text mathematics, such as `3√2` and `2**10`, as LaTeX."""
    formula = _SUPERSCRIPT.sub(lambda s: "^" + unicodedata.normalize("NFKC", s[0]), formula)
    formula = _EXPONENT.sub(
        r"^{\1}", _UNIT.sub("", _BOLD.sub(r"\1", formula.strip("$"))).translate(_SIGNS)
    )
    return _BARE_NAME.sub(r"\\", _ROOT.sub(r"\\sqrt{\1\2\3}", formula))


def _ask(*formulas: str) -> Any:
    if max(map(len, formulas)) > MAX_LENGTH or not (reply := _reply(formulas)):
        raise Undecided(
            f"The formula {formulas[0][:40]!r} is over {MAX_LENGTH:,} characters long or takes "
            f"over {SECONDS:g} seconds of processor time to work out."
        )
    return json.loads(reply)


@lru_cache(maxsize=4096)
def _reply(formulas: tuple[str, ...]) -> str:
    """The worker's line of JSON, or nothing if it ran out of time."""
    with _LOCK:
        worker = _worker(os.getpid())
        assert worker.stdin and worker.stdout
        reply = ""
        try:
            print(json.dumps([SECONDS, *map(_latex, formulas)]), file=worker.stdin)
            reply = worker.stdout.readline()
        finally:
            # After an interrupt too, or the reply would be taken for that of the next request.
            if not reply:
                _end(worker)
                _worker.cache_clear()
        return reply


@cache
def _worker(owner: int) -> "subprocess.Popen[str]":
    """The worker of the process `owner`: a forked process must not share its parent's."""
    # Without -P, this folder's numbers.py would hide the standard library's.
    script = Path(__file__).with_name("algebra_worker.py")
    worker = subprocess.Popen(
        [sys.executable, "-P", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
        start_new_session=True,
    )
    assert worker.stdout
    if worker.stdout.readline() != "true\n":
        _end(worker)
        raise InterpError(
            "Formulas are compared with Math-Verify, which did not start. "
            "Install it with: pip install 'math-verify[antlr4_13_2]'"
        )
    atexit.register(lambda: _end(worker) if os.getpid() == owner else None)
    return worker


def _end(worker: "subprocess.Popen[str]") -> None:
    with worker:
        worker.kill()
