"""Reports of runs that are odd, partial or large."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest

from interp.charts.plots import dots, lines
from interp.charts.theme import Axis
from interp.report import explorer
from interp.report.comparison import render_comparison
from interp.report.explorer import explorer_sample, mark
from interp.report.figures import available, figure_names
from interp.report.layout import _says_nothing
from interp.stats.tables import Tables
from tests.report.runs import finished, free_form, report, simulated, standard, summarize, without
from tests.stats.simulated import simulated_run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("standard")]

KEYS = {"problem_id", "step", "layer", "head", "lens", "target", "source", "later_step", "kind"}


def data(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


def test_the_report_opens_with_its_claims_and_says_what_was_left_out():
    frames, info = simulated_run(12, under_rate=0, failed=1, layers=1, heads=1)
    tables = finished({"problems": frames["problems"]}, info)
    text = re.sub(r"<[^>]*>", "", report(tables).partition('id="data"')[0])
    first = summarize(tables)["findings"][0]["text"]
    assert text.index(first) < text.index("Accuracy by length")
    assert "1 × The server answered 500." in text


@pytest.mark.parametrize(
    ("marks", "reference", "left_out"),
    [
        ([(0.5, 0.45, 0.55)], None, True),
        ([(0, 0, 0.43), (0.2, 0, 0.6)], None, True),
        ([(0, 0, 0.01), (0, 0, 0.01)], None, False),
        ([(0.1, 0, 0.4), (0.9, 0.6, 1)], None, False),
        ([(0.8, 0.6, 1), (0.8, 0.6, 1)], 0.5, False),
    ],
)
def test_a_single_dot_or_nothing_but_whiskers_is_left_out(marks, reference, left_out):
    numbers = pd.DataFrame(marks, columns=["estimate", "low", "high"]).reset_index()
    for draw in (dots, lines):
        figure = draw(numbers, "index", "", Axis("", reference=reference))
        assert _says_nothing(numbers, figure) == left_out


def test_the_breakdown_comes_with_and_without_non_finite_results():
    frames, info = simulated_run(4, layers=2)
    problems = frames["problems"].assign(
        operation=["add", "add", "divide", "divide"],
        finite=[True, True, True, False],
        correct=[False, False, True, False],
    )
    table = report(finished({"problems": problems}, info)).partition("By operation")[2]
    cells = dict(re.findall(r"<dt>(.*?)</dt><dd>([^<]*)", table.partition("</dl>")[0]))
    assert (cells["divide"], cells["divide, finite only"]) == ("50%", "100%")


def test_a_run_in_which_every_request_failed_has_no_figure_and_keeps_its_rows():
    page = data(report(simulated(3, failed=3)))
    assert page["figures"] == {}
    assert [problem["error"] for problem in page["problems"]] == ["The server answered 500."] * 3


def test_a_free_form_task_has_only_the_figures_that_need_no_graph():
    names = ["answer_rates", "necessity_by_position", "prefill_effects", "verdicts"]
    assert figure_names(free_form()) == [*names, "answer_settling"]


def test_unlike_runs_can_be_compared():
    runs = {"hooked": simulated(4), "served": free_form(), "failed": simulated(2, failed=2)}
    html = render_comparison(runs, {name: summarize(run) for name, run in runs.items()})
    assert "no paired differences" in html
    assert "compare_formation" in data(html)["figures"]
    assert "compare_training" not in data(html)["figures"]


@pytest.mark.parametrize("seed", range(4))
def test_any_table_may_be_absent_and_any_measure_missing(seed):
    rng = random.Random(seed)
    frames, info = simulated_run(4, layers=2, heads=2)
    frames = {
        name: rows for name, rows in frames.items() if name == "problems" or rng.random() < 0.8
    }
    blank = {
        name: " ".join(c for c in rows if c not in KEYS and rng.random() < (seed + 1) / 4)
        for name, rows in frames.items()
    }
    tables = finished(without(frames, **blank), info)
    assert len(explorer_sample(tables).problems) == 4
    for chart, numbers in available(tables):
        assert numbers.filter(["estimate"]).notna().all(axis=None) and chart.draw(numbers).layout


def test_marked_pieces_rebuild_the_text_and_each_span():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices("a😀\n<", k=rng.randint(0, 12)))
        spans = [(*sorted(rng.choices(range(15), k=2)), {name: True}) for name in "xyz"]
        pieces = mark(text, [*spans, (None, None, {"w": True})])
        assert "".join(piece["text"] for piece in pieces) == text
        for name, (start, end, _) in zip("xyz", spans, strict=True):
            assert "".join(piece["text"] for piece in pieces if name in piece) == text[start:end]


def test_a_sample_keeps_rare_kinds(monkeypatch):
    monkeypatch.setattr(explorer, "MAX_PROBLEMS", 4)
    problems = pd.concat([standard().read("problems")[2:3]] * 200, ignore_index=True)
    problems["problem_id"] = problems.index.astype(str)
    problems.loc[77, "first_error"] = "operands_swapped"
    sample = explorer_sample(Tables({"problems": problems}, {}))
    assert (len(sample.problems), sample.total) == (4, 200)
    assert "77" in [problem["problem_id"] for problem in sample.problems]


def test_a_looping_response_is_clipped_and_says_by_how_much():
    problems = standard().read("problems")[2:3].assign(response="again " * 200_000)
    (problem,) = explorer_sample(Tables({"problems": problems}, {})).problems
    shown = sum(len(piece["text"]) for piece in problem["pieces"])
    assert (shown, shown + problem["hidden"]) == (explorer.MAX_TEXT, 1_200_000)


def test_ten_thousand_long_problems_stay_under_20_mb():
    frames, info = simulated_run(1, lengths=(95,), under_rate=0, layers=1, heads=1)
    large = {}
    for name in ("problems", "steps"):
        ids = np.repeat(np.arange(10_000).astype(str), len(frames[name]))
        rows = frames[name].iloc[np.tile(np.arange(len(frames[name])), 10_000)]
        large[name] = rows.assign(problem_id=ids)
    large["problems"]["source_id"] = large["problems"]["problem_id"]
    html = report(Tables(large, info))
    assert len(html.encode()) < 20_000_000
    shown = len(data(html)["problems"])
    assert 20 < shown < 10_000
    assert f"A sample of {shown} of the run's 10,000 responses" in " ".join(html.split())
