"""The manual's examples run as written, but on a tiny model and few problems."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import interp
from interp import analyses
from interp.analyses import registry
from interp.analyses.framework.selection import builtin_works, select
from interp.runs.study import Study, load_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL_RUN = ROOT / "tests/runs/released/generated"


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [text.replace("\\\n", " ") for kind, text in found if kind == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def commands(page):
    lines = (line for block in blocks(page, "") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("interp ")]


@pytest.fixture
def scratch(tmp_path, monkeypatch, tiny_folder):
    """The files that the examples name, and every study shrunk."""
    monkeypatch.chdir(tmp_path)
    for folder in ("data/samples", "experiments/examples"):
        shutil.copytree(ROOT / folder, folder)
    Path("study.toml").write_text(blocks(ROOT / "docs/first-study.md", "toml")[0])
    for name in ("RUN", "A", "B", "C"):
        shutil.copytree(SMALL_RUN, name)
    resolved = Study.resolved

    def shrunk(study):
        several = isinstance(study.model, list) and len(study.model) > 1
        small = {"model": [tiny_folder] * (1 + several), "n": 1, "steps": (5,), "max_tokens": 2}
        small |= {"example_steps": (2,), "server": None, "workers": 0, "device_map": None}
        small |= {"chat_template_args": {}}
        return resolved(study).model_copy(update=small)

    monkeypatch.setattr(Study, "resolved", shrunk)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda p: p.name)
@pytest.mark.slow
def test_commands(page, scratch, cli, unreported, monkeypatch):
    monkeypatch.setattr("interp.runs.results.render_report", lambda *_: "")
    for command in commands(page):
        # Images have their own test, and take a while.
        status, _, errors = cli(*("csv" if word == "png,pdf,svg" else word for word in command))
        assert status == 0, (command, errors)


def run_example(page):
    Path("example.py").write_text(blocks(ROOT / "docs" / page, "python")[0])
    return runpy.run_path("example.py")


@pytest.mark.parametrize("page", ["python-api.md", "your-own-task.md", "your-own-analysis.md"])
@pytest.mark.slow
def test_python_examples(page, scratch):
    run_example(page)
    assert list(Path("runs").glob("*/report.html"))


@pytest.mark.parametrize("page", ["README.md", "docs/hooks.md"])
@pytest.mark.slow
def test_the_hook_examples_run_on_a_known_model(page, capsys):
    code = re.sub(r"blocks\.\d+", "blocks.2", blocks(ROOT / page, "python")[0])
    code = re.sub(r"HuggingFaceTB/[\w-]+", "faithful", code).replace("arithmetic", "variables")
    exec(re.sub(r"\(20, \d\)", "(2, 0)", code), names := {})
    assert names["trace"].correct and names["mlp"].shape == (1, names["model"].d_model)
    assert " = " in capsys.readouterr().out


@pytest.mark.slow
def test_a_new_analysis_is_one_file_and_one_line(scratch, monkeypatch):
    Path("norms.py").write_text(blocks(ROOT / "docs/architecture.md", "python")[0])
    monkeypatch.setattr(analyses, "__path__", [*analyses.__path__, str(Path.cwd())])
    monkeypatch.setitem(registry._DECLARATIONS, "norms", "norms:ANALYSIS")
    monkeypatch.setattr(registry, "NAMES", (*registry.NAMES, "norms"))
    problems = [replace(p, response=p.solution()) for p in interp.problems(n=1)[:1]]
    run = interp.run(problems=problems, analyses="norms", progress=False)
    assert run.table("norms").query("norm > 0")["step"].tolist() == [1, 2, 3, 4, 5]
    assert registry.load("norms").figures["norm_by_step"](run).data


@pytest.mark.parametrize(
    "study", sorted(ROOT.glob("experiments/studies/*.toml")), ids=lambda p: p.name
)
def test_the_shipped_studies_are_valid(study):
    assert select(load_study(study).analyses).works


def test_links_lead_somewhere_and_every_name_is_documented():
    for page in PAGES:
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8"))
        for target, anchor in links:
            found = page.parent / target if target else page
            assert found.exists() and (not anchor or anchor in anchors(found)), (
                page.name,
                target,
                anchor,
            )
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [*registry.NAMES, *(work.limit_name for work in builtin_works()[1:])]
    names += [*interp.__all__, *interp.figures.__all__]
    assert [name for name in names if f"`{name}" not in manual] == []
