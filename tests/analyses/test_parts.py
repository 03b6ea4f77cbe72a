from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from interp.analyses.signals.probes import answer_only_labels, trace_labels, value_labels
from interp.analyses.signals.probes.measure import read_sites
from interp.stats import ridge
from interp.stats.tables import Tables
from tests.analyses.planted import planted


@pytest.mark.parametrize("width", [3, 200])
def test_chunked_ridge_equals_scikit_learns_on_the_other_folds(monkeypatch, width):
    monkeypatch.setattr(ridge, "_CHUNK", 7)
    rng = np.random.default_rng(0)
    vectors = rng.normal(300, [*rng.uniform(1, 20, width), 0], (90, width + 1)).astype(np.float16)
    index, folds = rng.permutation(90)[:80], np.arange(80) % 4 - 1
    x = vectors[index, :width].astype(float)
    y = x @ rng.normal(size=(width, 2)) + rng.normal(size=(80, 2))
    x = (x - x[folds >= 0].mean(0)) / x[folds >= 0].std(0)
    found = ridge.ridge_predictions(vectors, index, y, folds)
    for fold in (-1, 1):
        training = (folds >= 0) & (folds != fold)
        model = Ridge(ridge.PENALTIES[1] * training.sum()).fit(x[training], y[training])
        expected = model.predict(x[folds == fold])
        offset = y[folds >= 0].mean(0) - y[training].mean(0)
        assert found[1, folds == fold] == pytest.approx(expected + offset, abs=0.01)


@pytest.mark.slow
def test_stored_vectors_come_back_with_their_own_rows():
    tables = planted()
    for site, rows, vectors in read_sites(tables, role=["boundary"]):
        stored = tables.read("activations", **{key: [value] for key, value in site.items()})
        assert rows[["problem_id", "step"]].equals(stored[["problem_id", "step"]])
        assert np.array_equal(vectors[rows["vector"]], np.stack(list(stored["vector"])))
    assert site["layer"] == 2


def test_a_values_label_is_what_a_model_writes_first():
    labels = value_labels(pd.Series(["7", "-42", "1205", "0.25", "Fox", None]))
    assert labels.tolist() == ["7", "-", "1", "0", "fox", pd.NA]


@pytest.mark.slow
def test_operand_labels_are_the_numbers_that_the_model_restated():
    tables = Tables(Path(__file__).parents[1] / "runs/format_2/procedures", {})
    labels = trace_labels(tables)
    for problem in tables.read("problems", execution=["exact"]).itertuples():
        for step, line in enumerate(problem.response.splitlines()[:-1], 1):
            left, _, right = line.split(" = ")[2].split()
            row = labels.loc[problem.problem_id, step]
            assert row["left_operand"] == left.lstrip("(")[0]
            assert row["right_operand"] == right.lstrip("(")[0]
            assert row["steps_remaining"] == problem.num_steps - step


def test_a_value_that_equals_an_input_is_no_target_on_answer_only_prompts():
    def inputs(problems):
        return problems.assign(inputs=[["11", "22"]] * len(problems))

    def values(steps):
        return steps.assign(expected=steps["step"].map({1: "33", 2: "11", 3: "22"}))

    labels = answer_only_labels(planted(changed={"problems": inputs, "steps": values}))
    assert set(labels["step_1_value"]) == {"3"}
    assert labels[["step_2_value", "step_3_value"]].isna().all(axis=None)
