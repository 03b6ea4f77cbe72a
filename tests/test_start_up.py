"""A study imports only what it uses. Each of these libraries takes up to a second."""

import json
import subprocess
import sys

import pytest

from tests import tiny

pytestmark = pytest.mark.slow

UNUSED = {
    *("transformer_lens", "datasets", "peft", "openai", "ray", "math_verify"),
    *("sklearn", "statsmodels", "scipy.stats", "plotly.express"),
}
# Some versions of transformers import scikit-learn themselves, so its own imports do not count.
SCRIPT = """
import atexit, gc, json, sys
from transformers import LlamaForCausalLM
before = set(sys.modules)
atexit.register(lambda: print(json.dumps([list(set(sys.modules) - before), gc.isenabled()])))
from interp.cli import main
main()
"""


def test_a_small_study_of_a_llama_imports_no_library_that_it_does_not_use(tiny_folder, tmp_path):
    options = "--steps 2 --look-back 1 --n 2 --max-tokens 4 --analyses necessity,lens,attention"
    command = ["run", "--model", tiny_folder, *options.split(), "--out", tmp_path / "run"]
    done = subprocess.run([sys.executable, "-c", SCRIPT, *command], check=True, capture_output=True)
    imported, collects_garbage = json.loads(done.stdout.splitlines()[-1])
    assert (tmp_path / "run" / "report.html").exists()
    assert "interp.model.engine.hooked" in imported
    assert UNUSED.intersection(imported) == set()
    assert collects_garbage


def test_a_config_may_have_a_whole_number_for_a_float(tmp_path):
    """Only TransformerLens's import allows it, so this needs a process that has not had one."""
    config = tiny.save_tiny(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rms_norm_eps": 1}))
    script = "import interp, sys; print(interp.load(sys.argv[1]).layers)"
    done = subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
    assert done.stdout.split() == [b"2"]
