"""The manual's examples run as written, but on a tiny model and few problems."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from interp.analyses.measurement import Settings
from interp.runs.analyses import ANALYSES, WORK

import interp
from interp.families.arithmetic.suites import bounded_problems
from interp.runs.study import Study, load_study
from tests import tiny
from tests.scripted import attempt_with

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FORMAT_1 = ROOT / "tests/runs/format_1"


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [text.replace("\\\n", " ") for kind, text in found if kind == language]


def commands(page):
    lines = (line for block in blocks(page, "") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("interp ")]


@pytest.fixture
def scratch(tmp_path, monkeypatch, tiny_folder):
    """The files that the examples name, and every study shrunk."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data/samples", "data/samples")
    Path("study.toml").write_text(blocks(ROOT / "docs/first-study.md", "toml")[0])
    for name in ("RUN", "A", "B", "C"):
        shutil.copytree(FORMAT_1, name)
    resolved = Study.resolved

    def shrunk(study):
        several = isinstance(study.model, list) and len(study.model) > 1
        small = {"model": [tiny_folder] * (1 + several), "n": 1, "steps": (5,), "max_tokens": 2}
        small |= {"example_steps": (2,), "server": None, "workers": 0, "device_map": None}
        return resolved(study).model_copy(update=small)

    monkeypatch.setattr(Study, "resolved", shrunk)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda p: p.name)
def test_commands(page, scratch, cli):
    for command in commands(page):
        # Images have their own test, and take a while.
        status, _, errors = cli(*("csv" if word == "png,pdf,svg" else word for word in command))
        assert status == 0, (command, errors)


def run_example(page):
    Path("example.py").write_text(blocks(ROOT / "docs" / page, "python")[0])
    return runpy.run_path("example.py")


@pytest.mark.parametrize("page", ["python-api.md", "your-own-task.md"])
def test_python_examples(page, scratch):
    run_example(page)
    assert list(Path("runs").glob("*/report.html"))


def test_the_example_of_a_new_measurement(scratch):
    engine = tiny.tiny_engine()
    attempt = attempt_with(engine, bounded_problems(3, 1, 1, seed=0)[0])
    output = run_example("architecture.md")["measure"](engine, [attempt], Settings())
    assert [row["step"] for _, rows in output for row in rows if row["norm"] > 0] == [1, 2, 3]


@pytest.mark.parametrize(
    "study", sorted(ROOT.glob("experiments/studies/*.toml")), ids=lambda p: p.name
)
def test_the_shipped_studies_are_valid(study):
    assert "execution" in load_study(study).analyses


def test_links_lead_somewhere_and_every_name_is_documented():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [*ANALYSES, *WORK, *interp.__all__, *interp.figures.__all__]
    assert [name for name in names if f"`{name}" not in manual] == []
