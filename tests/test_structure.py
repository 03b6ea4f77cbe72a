"""The design, as far as imports and public names show it."""

import ast
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import interp

PACKAGE = Path(interp.__file__).parent
ORDER = [
    {"errors"},
    {"user_code", "fingerprint", "output"},
    {"text"},
    {"families"},
    {"model"},
    {"stats"},
    {"charts"},
    {"analyses"},
    {"report"},
    {"runs"},
    {"cli", "figures"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(ORDER) for name in names}


@cache
def imports():
    return list(_imports())


def _imports():
    for path in PACKAGE.rglob("*.py"):
        area = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((area, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((area, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_point_left():
    crossings = {(area, to[1]) for area, to in imports() if to[0] == "interp" and to[1] != area}
    assert crossings
    assert {(area, other) for area, other in crossings if RANK[other] >= RANK[area]} == set()


def test_only_the_model_knows_transformers_or_a_server():
    libraries = {"transformer_lens", "transformers", "openai", "peft"}
    assert {area for area, to in imports() if to[0] in libraries} == {"model", "analyses"}
    # The Jacobian lens is TransformerLens's own, and is fitted on `model.bridge`.
    assert [to[-1] for area, to in imports() if to[0] in libraries and area == "analyses"] == [
        "JacobianLens"
    ]


def test_public_names():
    """A released name stays. This list may only grow."""
    assert interp.__all__ == [
        "Analysis",
        "Comparison",
        "Family",
        "Hook",
        "InterpError",
        "InterpWarning",
        "Model",
        "Operand",
        "Problem",
        "Run",
        "Step",
        "Task",
        "Trace",
        "WrittenStep",
        "at",
        "check_family",
        "figures",
        "load",
        "pool",
        "problems",
        "run",
        "sweep",
        "trace",
    ]
    assert all(getattr(interp, name) for name in interp.__all__)


@pytest.mark.slow
def test_commands_without_a_model_do_not_import_torch(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"question": "2+2?", "answer": "4", "response": "4"}\n')
    script = """
import sys
from interp.cli import app
for line in ("--help", "run --help", "generate --n 1 --out suite", "score in.jsonl --out s.jsonl",
             "report s.jsonl"):
    app(line.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "s.html").exists()


def test_analyses_use_the_model_through_its_public_names():
    used = {
        to[-1] for area, to in imports() if area == "analyses" and to[:2] == ["interp", "model"]
    }
    # The other two are what a hook's function is told, and what `at` returns.
    assert {"Model", "Trace"} <= used <= {*interp.__all__, "HookInfo", "Place"}


def test_runs_and_the_report_import_no_single_analysis():
    from interp.analyses.registry import NAMES

    named = {
        (area, to[2])
        for area, to in imports()
        if area in ("runs", "report") and to[:2] == ["interp", "analyses"] and to[2] in NAMES
    }
    # A scored file has the two tables that every run has.
    assert named == {("runs", "execution")}
