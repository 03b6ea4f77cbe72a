"""Every script in experiments/examples runs, on the small model whose circuit is known."""

import ast
import runpy
import sys
from pathlib import Path

import pytest

import interp
from tests import tiny

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "experiments/examples").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_on_public_names_alone(path, monkeypatch, tmp_path, capsys):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.module.startswith("interp.")
        elif isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            assert ast.unparse(node.value) != "interp" or node.attr in interp.__all__
    monkeypatch.chdir(tmp_path)
    arguments = ["40"] if path.stem == "learn_subspace" else ["faithful", "variables"]
    if path.stem == "indirect_object":
        # The known models have no tokens for its words.
        arguments = [str(tiny.save_tiny(tmp_path / "model"))]
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    names = runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
    if path.stem == "learn_subspace":
        assert names["directions"].grad.abs().max() > 0
    if path.stem == "ablate_head":
        clean, silenced = (trace.steps for trace in names["changed"][:2])
        assert silenced[:2] == clean[:2] and silenced[2].value != clean[2].value
