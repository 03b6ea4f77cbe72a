"""Paired shares, and the sources that a panel shows."""

import pandas as pd
import pytest

from interp.charts.frames import strongest_sources
from interp.stats.result import share
from interp.stats.tables import Tables


def test_a_few_cases_that_all_change_alike_leave_a_doubt():
    mended = pd.Series(True, pd.Index(list("abcde"), name="source_id"))
    row = share(mended, ~mended)
    assert (row["estimate"], row["baseline"], row["gain"]) == (1, 0, 1)
    assert 0 < row["gain_low"] < 0.5


def test_on_many_pairs_the_interval_is_walds():
    first = pd.Series([True] * 944 + [False] * 656).rename_axis("source_id")
    second = pd.Series([True] * 794 + [False] * 150 + [True] * 86 + [False] * 570, first.index)
    row, margin = share(second, first), 1.96 * ((236 / 1600 - 0.04**2) / 1600) ** 0.5
    assert (row["gain_low"], row["gain_high"]) == pytest.approx(
        (-0.04 - margin, margin - 0.04), abs=5e-4
    )


def test_more_steps_of_the_same_problems_do_not_rule_out_a_harm():
    few, many = (pd.Series(False, pd.Index([*"abcde"] * n, name="source_id")) for n in (1, 20))
    assert share(many, many)["gain_high"] == pytest.approx(share(few, few)["gain_high"])


def test_a_panel_keeps_a_true_operand_that_is_not_among_the_largest_sources():
    steps = pd.DataFrame({"problem_id": ["p"], "step": [20], "operands": [[2, 19]]})
    sources = range(1, 20)
    edges = pd.DataFrame({"problem_id": "p", "step": 20, "source": sources, "mass": sources})
    rows = strongest_sources(Tables({"steps": steps}, {}), edges, "mass")
    assert rows["earlier_step"].tolist() == [2, *range(8, 20)]
    assert rows.dropna(subset="tag")["earlier_step"].tolist() == [2, 19]
