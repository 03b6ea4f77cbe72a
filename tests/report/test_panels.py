"""Any analysis's panels in the trace explorer, and the limits that they keep."""

import numpy as np
import pandas as pd
import pytest

import interp
from interp.report import explorer, panels
from interp.stats.tables import Tables
from tests.report.runs import scored

IDS = [f"p{number}" for number in range(60)]


def sample(rows, *declared):
    problems = pd.DataFrame({"problem_id": IDS, "response": "", "response_ids": None})
    run = Tables({"problems": problems, "mine": rows}, {})
    return explorer.explorer_sample(run, [interp.Analysis("mine", panels=declared)])


def test_panels_of_one_title_are_one_and_rows_with_no_step_are_the_answers():
    rows = pd.DataFrame({"problem_id": "p0", "step": [1, None], "x": [0.5, np.inf]})
    first = interp.Panel("T", "mine", shape=lambda run, rows: rows[:1].assign(x=7))
    made = sample(rows, first, interp.Panel("T", "mine"))
    assert [panel["heading"] for panel in made.panels].count("T") == 1
    shown = made.problems[0]["panels"]["T"]
    assert {step: cells["columns"] for step, cells in shown.items()} == {
        "1": [[7]],
        "answer": [[None]],
    }


def test_any_value_can_be_shown_and_none_is_too_large():
    cells = {"when": pd.Timestamp(0), "raw": b"\xff", "text": "x" * 10_000}
    rows = pd.DataFrame([{"problem_id": "p0", "nested": [np.nan], "map": {"a": 1}, **cells}] * 500)
    shown = sample(rows, interp.Panel("T", "mine")).problems[0]["panels"]["T"]["answer"]
    assert (shown["rows"], len(shown["columns"][0])) == (500, panels.MAX_ROWS)
    assert len(explorer.to_json(shown)) < 10_000


def test_large_panels_leave_room_for_fewer_problems(monkeypatch):
    monkeypatch.setattr(explorer, "MAX_BYTES", 50_000)
    made = sample(pd.DataFrame({"problem_id": IDS, "x": "x" * 900}), interp.Panel("T", "mine"))
    assert 45_000 < len(explorer.to_json(made.problems)) <= 50_100
    assert explorer.FIRST_READ < len(made.problems) < made.total


@pytest.mark.slow
def test_runs_in_like_folders_are_not_named_by_the_folders_above(tmp_path):
    paths = [tmp_path / person / "scored.jsonl" for person in ("alice_k", "bob_m")]
    for path in paths:
        path.parent.mkdir()
        scored(path.parent)
    page = interp.Comparison(paths).report(tmp_path / "both.html").read_text(encoding="utf-8")
    assert "scored.jsonl-2" in page and "alice_k" not in page and "bob_m" not in page
    assert list(interp.Comparison({"old": paths[0], "new": paths[1]}).runs) == ["old", "new"]
