"""The findings' figures can be drawn from data/ alone, and their own tables count rightly."""

import re
from pathlib import Path

import pandas as pd
import pytest

from experiments.findings import derived, draw, run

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


def test_a_wrong_answer_is_blamed_on_the_first_fault_that_it_rests_on():
    problems = pd.DataFrame(
        [
            ("lucky", True, True),
            ("slip", False, True),
            ("misread", False, True),
            ("long", False, False),
            ("misnamed", False, True),
        ],
        columns=["problem_id", "correct", "answered"],
    )
    steps = pd.DataFrame(
        [
            ("lucky", 1, True, "wrong_operand", None),
            ("slip", 3, True, "ended_early", None),
            ("slip", 1, False, "wrong_operand", None),
            ("slip", 2, True, "arithmetic", None),
            ("misread", 1, False, "skipped", None),
            ("long", 1, True, None, None),
            ("misnamed", 1, True, "wrong_operand", "wrong_name"),
        ],
        columns=["problem_id", "step", "live", "error_kind", "operand_error"],
    )
    assert derived.outcomes(problems, steps).to_dict() == {
        "lucky": "right",
        "slip": "wrong computation",
        "misread": "answered another value",
        "long": "no answer",
        "misnamed": "wrong instruction",
    }
