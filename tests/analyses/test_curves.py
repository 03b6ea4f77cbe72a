"""Curves and regressions, against plain pandas and statsmodels and against planted answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import interp
from interp.analyses.framework.curves import CurveSpec, curve
from interp.analyses.framework.regression import regress
from interp.errors import InterpError, InterpWarning
from interp.stats.tables import Tables

RUNS = Path(__file__).parents[1] / "runs"


def planted():
    """Mass rises with the step, and is 1 higher in responses that stop, which have fewer steps."""
    rng = np.random.default_rng(0)
    problems = pd.DataFrame({"problem_id": list("abcdefghijklmnop"), "error": None})
    problems = problems.assign(source_id=problems["problem_id"], correct=[True, False] * 8)
    problems["depth"] = [1, 2] * 8
    problems["execution"] = ["under"] * 8 + ["exact"] * 8
    lengths = zip(problems["problem_id"], [2, 3] * 4 + [9] * 8, strict=True)
    steps = pd.DataFrame(
        [(name, step, step % 2 == 0) for name, length in lengths for step in range(1, length + 1)],
        columns=["problem_id", "step", "correct"],
    ).assign(operator="+")
    rows = steps[["problem_id", "step"]].merge(pd.DataFrame({"layer": [0, 1]}), how="cross")
    rows = rows.merge(pd.DataFrame({"probe": ["near", "far"]}), how="cross")
    rows["mass"] = rows["step"] + (rows["problem_id"] < "i") + 100.0 * (rows["probe"] == "far")
    rows = rows.assign(noisy=rng.normal(size=len(rows)), word=[f"w{i}" for i in rows.index])
    return Tables({"problems": problems, "steps": steps, "mine": rows}, {})


def numbers(measure, by=(), match=(), transform=None, **filters):
    return curve(planted(), CurveSpec(measure, by, match, filters, transform, strict=True)).data


def test_a_curve_is_the_plain_mean_with_errors_clustered_by_problem():
    data = numbers("mine.noisy", "correct", probe="near")
    assert list(data) == ["layer", "correct", "estimate", "low", "high", "n"]
    rows = planted().read("mine", probe=["near"]).merge(planted().read("steps"))
    for row in data.itertuples():
        group = rows[(rows["layer"] == row.layer) & (rows["correct"] == row.correct)]
        clusters = {"groups": pd.factorize(group["problem_id"])[0]}
        fit = smf.ols("noisy ~ 1", group).fit(cov_type="cluster", cov_kwds=clusters, use_t=True)
        expected = [group["noisy"].mean(), *fit.conf_int().iloc[0], len(group)]
        assert [row.estimate, row.low, row.high, row.n] == pytest.approx(expected)
    of_problems = numbers("mine.noisy", "problem_correct", probe="near", layer=0)
    assert of_problems["n"].tolist() == [4 * 3 + 4 * 9, 4 * 2 + 4 * 9]


def test_matching_undoes_a_reversal():
    def gap(**matching):
        data = numbers("mine.mass", "execution", probe="near", layer=1, **matching)
        means = data.set_index("execution")["estimate"]
        return means["under"] - means["exact"]

    assert gap() == pytest.approx(2.8 - 5)
    assert gap(match="step") == pytest.approx(1)


def test_rows_of_different_kinds_are_kept_apart():
    data = numbers("mine.mass", layer=0).set_index("probe")
    assert data.loc["far", "estimate"] - data.loc["near", "estimate"] == pytest.approx(100)


def test_a_measure_that_is_never_positive_has_no_interval_above_zero():
    data = numbers("mine.mass", transform=lambda mass: -1.0 * (mass.index == 0), probe="near")
    assert data["high"].tolist() == [0, 0] and data["low"][0] < data["estimate"][0] < 0


def test_a_users_depth_splits_a_curve_and_is_not_its_axis():
    figure = curve(planted(), CurveSpec("mine.mass", "depth", filters={"probe": "near"})).figure()
    lines = [(line.name, line.x) for line in figure.data]
    assert lines == [("depth = 1", (0, 1)), ("depth = 2", (0, 1))]


@pytest.mark.parametrize(
    ("measure", "options", "listed"),
    [
        ("min.mass", {}, "Did you mean 'mine'"),
        ("mine.word", {}, "mass, noisy"),
        ("mine.mass", {"by": "executed"}, "Did you mean 'execution'"),
        ("mine.mass", {"by": "graph_reach"}, "signal of the analysis attribution"),
        ("mine.mass", {"by": "n"}, "of its own"),
        ("mine.mass", {"transform": 3}, "is a function"),
        ("mine.mass", {"transform": lambda mass: 1 / (mass - 1)}, "finite numbers"),
        ("mine.mass", {"transform": lambda mass: "x"}, "finite numbers"),
        ("mine.mass", {"layer": 7}, "Choose from: 0, 1"),
        ("mine.mass", {"probe": ["near", "for"]}, "Choose from: far, near"),
        ("mine.mass", {"execution": "over"}, "Choose from: exact, under"),
        ("mine.mass", {"match": "step"}, "needs by="),
        ("mine.mass", {"by": "execution", "match": "problem_id"}, "all of the groups"),
    ],
)
def test_a_slip_is_answered_with_what_exists(measure, options, listed):
    with pytest.raises(InterpError, match=listed):
        numbers(measure, **options)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["format_1", "format_2/procedures"])
def test_stored_runs_give_curves_and_steps(folder):
    run = interp.Run(RUNS / folder)
    lens = run.table("lens").query("target == 'written' and lens == 'logit'")
    result = run.curve("lens.logprob", target="written", lens="logit")
    expected = lens.groupby("layer")["logprob"].mean().tolist()
    assert result.data["estimate"].tolist() == pytest.approx(expected, rel=1e-4)
    assert "lens.logprob" in result.figure().layout.title.text
    steps = run.steps()
    assert len(steps) == len(run.table("steps")) and {*steps["operator"]} <= {*"+-*/"}
    assert steps["value_formation"].notna().any()
    assert "<p>" in run._repr_html_()


@pytest.mark.slow
def test_stored_runs_give_their_traces_and_samples():
    model = interp.load(RUNS / "released/model")
    for folder in ("released/generated", "format_2/own"):
        run = interp.Run(RUNS / folder)
        assert [(t.problem.id, t.prompt, t.response_ids) for t in run.traces(model)] == [
            (row.problem_id, row.prompt, tuple(row.response_ids))
            for row in run.table("problems").itertuples()
        ]


def observed():
    rng = np.random.default_rng(0)
    steps = pd.DataFrame(rng.normal(size=(300, 2)), columns=["reach", "position"])
    steps["changed"] = pd.array(steps["reach"] + rng.logistic(size=300) > 0, "boolean")
    return steps.assign(source_id=np.arange(300) // 10, kind=rng.choice(["a", "[b]_5%&"], 300))


def test_a_regression_is_that_of_statsmodels_and_its_latex_is_escaped():
    steps = observed()
    result = regress(steps, "changed", ["reach", "kind"], "position")
    fit = smf.logit("changed ~ reach + position + kind", steps.astype({"changed": int})).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": steps["source_id"]}
    )
    data, shared = result.data.set_index("term"), ["reach", "position"]
    assert data["estimate"][shared].tolist() == pytest.approx(fit.params[shared].tolist())
    assert data["std_error"][shared].tolist() == pytest.approx(fit.bse[shared].tolist())
    assert data.loc["reach", "low"] < 1 < data.loc["reach", "high"]
    latex = regress(steps.replace({"kind": {"a": "A"}}), "changed", "kind", ()).to_latex()
    assert r"{kind = [b]\_5\%\&} & $" in latex
    assert list(result.figure().data[0].y) == ["reach", "position", "kind = a"]


def test_numbers_that_are_stored_as_text_are_one_term():
    steps = observed()
    as_text = regress(steps.astype({"reach": str}), "changed", "reach", ())
    pd.testing.assert_frame_equal(as_text.data, regress(steps, "changed", "reach", ()).data)


def test_a_regression_says_what_the_steps_cannot_support():
    steps = observed()
    with pytest.warns(InterpWarning, match="separate changed perfectly"):
        result = regress(steps.assign(changed=steps["reach"] > 0), "changed", "reach", ())
    assert result.title.startswith("Linear") and result.data["low"][1] > 0
    with pytest.warns(InterpWarning, match="come from 4 problems"):
        assert regress(steps[:40], "changed", "reach", ()).data["p"].isna().all()
    with pytest.warns(InterpWarning, match="constant or follow"):
        result = regress(steps.assign(twice=2 * steps["reach"]), "changed", "reach", "twice")
    assert result.data["estimate"].isna().tolist() == [False, False, True]
    with pytest.raises(InterpError, match="does not vary"):
        regress(steps.assign(changed=True), "changed", "reach", ())
