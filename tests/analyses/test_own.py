"""Analyses that bring only what `interp.Analysis` takes."""

import numpy as np
import pandas as pd
import plotly.express as px
import plotly.io as pio
import pytest

from interp.analyses.framework.analysis import Analysis
from interp.analyses.summary import analyze
from interp.charts.chart import figure_chart
from interp.errors import InterpError
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run


@pytest.fixture(scope="module")
def tables():
    frames, info = simulated_run(2, 1, 1, lengths=(3, 5), look_backs=(1,))
    return Tables({"problems": frames["problems"]}, info)


def sizes(run):
    return {"sizes": run.table("problems").groupby("num_steps").size().to_frame("count")}


def test_an_analysis_adds_its_tables_and_sentences(tables):
    own = Analysis(
        "own", summarize=sizes, sentences=lambda run: f"{len(run.table('sizes'))} sizes."
    )
    derived, summary = analyze(tables, [own])
    assert derived["sizes"].to_dict("list") == {"num_steps": [3, 5], "count": [1, 1]}
    assert summary["findings"][-1].items() >= {"section": "own", "text": "2 sizes."}.items()


@pytest.mark.parametrize(
    ("summarize", "words"),
    [
        (lambda run: 1 / 0, "summarize of the analysis own failed: ZeroDivisionError"),
        (lambda run: run.table("nope"), "no table 'nope'"),
        (lambda run: [], "must return DataFrames by name"),
        (lambda run: {"rates": pd.DataFrame()}, "already a table"),
        (lambda run: {"../out": pd.DataFrame()}, "cannot name"),
    ],
)
@pytest.mark.slow
def test_a_summary_that_cannot_be_stored_is_refused(tables, summarize, words):
    with pytest.raises(InterpError, match=words):
        analyze(tables, [Analysis("own", summarize=summarize)])


@pytest.mark.parametrize(
    "options",
    [{"name": "My Analysis"}, {"requires": "weights"}, {"measure": 3}, {"figures": [print]}],
)
def test_a_malformed_declaration_is_refused(options):
    assert Analysis("own", needs="lens").needs == ("lens",)
    with pytest.raises(InterpError):
        Analysis(**{"name": "own"} | options)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.slow
def test_a_figures_numbers_are_those_of_its_traces(tables, stored):
    def numbers(figure):
        made = pio.from_json(figure.to_json()) if stored else figure
        chart = figure_chart("own", "own", lambda _: made)
        points = chart.numbers(tables)
        assert chart.draw(points).data[0].type == figure.data[0].type
        return points.drop(columns="series").to_numpy().tolist()

    assert numbers(px.line(x=np.array([1, 2]), y=np.array([0.5, 3]))) == [[1, 0.5], [2, 3]]
    assert numbers(px.imshow(np.array([[7, 8]]))) == [[0, 0, 7], [1, 0, 8]]
