"""The findings' figures can be drawn from data/ alone, and the page has their counts."""

import re
from pathlib import Path

import pytest

from experiments.findings import draw, run

ROOT = Path(__file__).parents[1]


def test_the_script_draws_just_the_figures_that_the_page_shows():
    page = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\(figures/(\w+)\.png\)", page)) == set(draw.FIGURES)
    assert set(draw.FIGURES) <= {path.stem for path in (ROOT / "docs/figures").glob("*.png")}


@pytest.mark.parametrize("name", draw.FIGURES)
def test_a_figure_has_marks(name):
    traces = draw.FIGURES[name]().data
    assert traces
    assert all(any(y is not None for y in trace.y) for trace in traces)


def test_the_stored_tables_are_those_that_the_studies_write():
    stored = {(path.parent.name, path.stem) for path in ROOT.glob("data/findings/*/*.csv")}
    assert stored == {(study, name) for study, own in run.TABLES.items() for name in own.split()}


def test_the_page_gives_the_count_of_every_cell_of_the_responses():
    page = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    for cell in draw.accuracy().itertuples():
        assert f"{cell.right} of {cell.n}" in page, cell
