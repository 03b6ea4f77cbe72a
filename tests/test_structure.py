"""The design, as far as imports and public names show it."""

import ast
import re
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import interp
from interp.analyses.framework.responses import RESPONSES
from interp.analyses.framework.selection import builtin_works
from interp.analyses.registry import NAMES

PACKAGE = Path(interp.__file__).parent
#: A package may import only from the lines above its own.
LAYERS = [
    {"errors"},
    {"user_code", "fingerprint", "output"},
    {"reading"},
    {"families"},
    {"datasets"},
    {"stats"},
    {"charts"},
    {"model"},
    {"analyses"},
    {"report"},
    {"runs"},
    {"cli", "figures"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SINGLE_ANALYSES = tuple(f"interp.analyses.{kind}." for kind in ("behavior", "signals", "circuits"))


@cache
def syntax_trees():
    """By module name. A package has the name of its folder, with `.__init__`."""
    trees = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        trees[name] = ast.parse(path.read_text(encoding="utf-8"))
    return trees


@cache
def imports():
    """Each module with each dotted name that it imports, in a function or for typing too."""
    pairs = []
    for module, tree in syntax_trees().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                pairs += [(module, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                pairs += [(module, f"{node.module}.{alias.name}") for alias in node.names]
    return pairs


@cache
def internal_imports():
    """Each module with each of the package's modules that it imports from."""
    pairs = set()
    for module, name in imports():
        parent = name.rpartition(".")[0]
        candidates = (name, f"{name}.__init__", parent, f"{parent}.__init__")
        if imported := next((other for other in candidates if other in syntax_trees()), None):
            pairs.add((module, imported))
    return sorted(pairs)


def layer(module):
    return module.split(".")[1]


def test_imports_point_one_way():
    crossings = [pair for pair in internal_imports() if layer(pair[0]) != layer(pair[1])]
    assert crossings
    assert [(a, b) for a, b in crossings if RANK[layer(b)] >= RANK[layer(a)]] == []


def test_no_modules_import_each_other_in_a_circle():
    # A Problem holds its Family and its Prompter, which name it only in their annotations.
    for_typing = {
        (f"interp.families.{m}", "interp.families.problem") for m in ("family", "prompts")
    }
    graph = TopologicalSorter()
    for module, imported in set(internal_imports()) - for_typing:
        graph.add(module, imported)
    # A CycleError names the modules of one circle.
    order = list(graph.static_order())
    assert order.index("interp.errors") < order.index("interp.cli")


@pytest.mark.parametrize("folder", ["analyses.framework", "report", "runs"])
def test_general_code_imports_no_single_analysis(folder):
    pairs = [pair for pair in internal_imports() if pair[0].startswith(f"interp.{folder}.")]
    # Guidance is an option of a run, as well as the subject of an analysis.
    assert (pairs := [pair for pair in pairs if pair[0] != "interp.runs.guiding"])
    assert [pair for pair in pairs if pair[1].startswith(SINGLE_ANALYSES)] == []


def test_runs_the_report_and_its_scripts_name_no_analysis_and_no_table_of_one():
    every_run = {name for schema in RESPONSES.tables.values() for name in schema.names}
    tables = {table for work in builtin_works() for table in work.tables}
    # These are also a column that every run has, or a view of the explorer. The table `reruns`
    # is declared by the framework, and not by an analysis.
    names = {*NAMES, *tables} - {*RESPONSES.tables, *every_run, "graph", "reruns"}
    strings = {
        (module, node.value)
        for module, tree in syntax_trees().items()
        if layer(module) in ("runs", "report")
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    scripts = list((PACKAGE / "report").rglob("*.js"))
    assert scripts and "lens" in names
    for script in scripts:
        # A script names something by a quoted word, or by a property.
        words = re.findall(r"""["'`.](\w+)""", script.read_text(encoding="utf-8"))
        strings |= {(script.name, word) for word in words}
    assert sorted(pair for pair in strings if pair[1] in names) == []


def test_only_the_model_knows_transformers_or_a_server():
    libraries = ("transformer_lens", "transformers", "openai", "peft")
    uses = [(layer(module), name) for module, name in imports() if name.startswith(libraries)]
    assert "model" in dict(uses)
    # The Jacobian lens is TransformerLens's own, and is fitted on `model.bridge`.
    assert [name.split(".")[-1] for user, name in uses if user != "model"] == ["JacobianLens"]


def test_public_names():
    """A released name stays, and every public name can be imported."""
    released = [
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
    assert {*released, "hide", "focus", "silence", "patch"} <= set(interp.__all__)
    assert all(getattr(interp, name) for name in interp.__all__)


@pytest.mark.slow
def test_commands_without_a_model_do_not_import_torch(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"question": "2+2?", "answer": "4", "response": "4"}\n')
    script = """
import sys
from interp.cli import app
for line in ("--help", "run --help", "generate --n 1 --out suite", "score in.jsonl --out s.jsonl"):
    app(line.split(), standalone_mode=False)
assert "pandas" not in sys.modules
app(["report", "s.jsonl"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "s.html").exists()


def test_analyses_use_the_model_through_its_public_names():
    used = {
        name.split(".")[-1]
        for module, name in imports()
        if layer(module) == "analyses" and name.startswith("interp.model.")
    }
    # The other two are what a hook's function is told, and what `at` returns.
    assert {"Model", "Trace"} <= used <= {*interp.__all__, "HookInfo", "Place"}
