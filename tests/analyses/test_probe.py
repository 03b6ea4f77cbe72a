"""`interp.probe` against scikit-learn, and on what a known model is known to hold."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.stats.probing import Probe, fit_probes
from interp.stats.ridge import VectorFile

BEFORE = interp.at(part="before_value")


@pytest.fixture(scope="module")
def model():
    return interp.load("faithful")


@pytest.fixture(scope="module")
def traces(model):
    problems = interp.problems("variables", steps=5, n=36, examples=0, seed=0)
    return [model.trace(problem, problem.solution()) for problem in problems]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "metric"),
    [
        (lambda trace, step: step.value > 50, roc_auc_score),
        (lambda trace, step: "abc"[step.value % 3], accuracy_score),
        (lambda trace, step: step.value, r2_score),
    ],
)
def test_every_kind_of_label_scores_as_in_scikit_learn(model, traces, label, metric):
    splits = traces[:24], traces[24:]
    result = interp.probe(model, *splits, label, layers=[2], untrained=False)
    (row,) = result.data.itertuples()
    x, x_test = (np.vstack(model.read(s, "blocks.2.hook_resid_post", BEFORE)) for s in splits)
    y, y_test = (np.array([label(t, step) for t in s for step in t.steps]) for s in splits)
    x, x_test = x[:, x.std(0) > 1e-4], x_test[:, x.std(0) > 1e-4]
    ridge = make_pipeline(StandardScaler(), Ridge(float(row.method.split()[-1]) * len(y)))
    if metric is accuracy_score:
        guesses = np.unique(y)[ridge.fit(x, pd.get_dummies(y) * 1.0).predict(x_test).argmax(1)]
    else:
        guesses = ridge.fit(x, y * 1.0).predict(x_test)
    assert row.estimate == pytest.approx(metric(y_test, guesses), abs=2e-3)
    assert metric(*result.predictions[["label", "score"]].T.to_numpy().tolist()) == pytest.approx(
        row.estimate
    )
    assert row.low <= row.estimate <= row.high and (row.n, row.problems) == (60, 12)


@pytest.mark.slow
def test_a_value_is_read_from_the_layer_that_fetches_it_and_by_no_control(model, traces):
    def copied_code(trace, step):
        """A number that is linear in the embedding of the value that the step is about to copy."""
        code = codes[trace][step.number - 1] @ codes[traces[0]][0]
        return code if trace.problem.operands(step.number) else None

    embedded = model.read(traces, "blocks.0.hook_resid_pre", interp.at(part="value"))
    codes = dict(zip(traces, embedded, strict=True))
    result = interp.probe(model, traces[:24], traces[24:], copied_code)
    data = result.data.set_index("layer")
    assert data.index.tolist() == list(range(-1, model.layers))
    assert data.loc[:1, "estimate"].max() < 0.1 and data.loc[2:, "estimate"].min() > 0.5
    assert data.index[data["chosen"]].item() >= 2
    assert (data[["shuffled", "untrained", "position"]] < 0.2).all(axis=None)
    series = {trace.name for trace in result.figure().data}
    assert series == {"probe", "shuffled labels", "untrained model", "position"}


def test_a_column_is_the_steps_or_else_the_problems(model, traces):
    def scores(label, where=BEFORE):
        options = {"layers": [2], "untrained": False}
        return interp.probe(model, traces[:9], traces[9:15], label, where, **options).data

    same = partial(pd.testing.assert_frame_equal, atol=1e-3)
    same(scores("written"), scores(lambda trace, step: step.value))
    end = interp.at(part="prompt")
    same(scores("expected", end), scores(lambda trace, step: trace.problem.answer, end))
    first = scores(lambda trace, step: step is None, interp.at([0, 1], "boundary"))
    assert (first["estimate"].item(), first["n"].item()) == (1, 12)


def test_a_column_of_the_users_file_is_a_label(model, tmp_path):
    letters = "abcdefghijkl"
    rows = {"question": [f"{a} = {50 + i % 2}" for i, a in enumerate(letters)], "answer": 1}
    pd.DataFrame(rows | {"kind": ["even", "odd"] * 6}).to_csv(tmp_path / "mine.csv", index=False)
    traces = [model.trace(problem, "") for problem in interp.problems(data=tmp_path / "mine.csv")]
    where = interp.at(prompt_text=" = 5")
    result = interp.probe(model, traces[:8], traces[8:], "kind", where, layers=[0], untrained=False)
    assert result.data["estimate"].item() == 1
    assert sorted(result.predictions["label"]) == ["even", "even", "odd", "odd"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": slice(5, 12)}, "share 1 of their problems"),
        ({"train": slice(2)}, "2 training problems have a label, and it takes 3"),
        ({"label": "correct"}, "in the training problems every label is True"),
        ({"label": "lives"}, "Did you mean 'live'.*num_steps"),
        ({"label": lambda trace, step: [1]}, "A label is"),
        ({"label": lambda trace, step: None}, "0 training problems"),
        ({"where": interp.at(step=9)}, "No trace of `train` has the place"),
        ({"layers": [99]}, "The layers are -1"),
    ],
)
def test_what_cannot_be_probed_is_refused(model, traces, options, message):
    options = {"train": slice(6), "test": slice(6, 12), "label": "live"} | options
    with pytest.raises(interp.InterpError, match=message):
        interp.probe(model, traces[options.pop("train")], traces[options.pop("test")], **options)


def _rows(count, size=4):
    problems = np.arange(count) // size
    return pd.DataFrame({"source_id": problems, "split": np.where(problems % 2, "dev", "test")})


def test_a_problems_label_is_shuffled_with_the_whole_problem():
    rows = _rows(80)
    probe = Probe(rows, rows["source_id"] % 4 > 1, seed=0)
    for control in probe.shuffled():
        assert pd.Series(control.truth).groupby(rows["source_id"]).nunique().max() == 1
        assert np.array_equal(control.truth[probe.test], probe.truth[probe.test])
    assert not np.array_equal(control.truth, probe.truth)


def test_a_tie_on_dev_goes_to_the_probe_with_the_smaller_error():
    rows, rng = _rows(80), np.random.default_rng(0)
    labels, noise = rows["source_id"] % 4 > 1, rng.uniform(size=(80, 1))
    probe, signal = Probe(rows, labels, seed=0), labels.to_numpy(float)[:, None]
    noisy, clean = (
        next(fit_probes([probe], signal + size * noise, rows.index)) for size in (0.6, 0.1)
    )
    assert noisy.merit[0] == clean.merit[0] == 1 and clean.merit > noisy.merit


def test_memory_does_not_hold_the_activations(tmp_path):
    def peak(count):
        vectors, rng, rows = (
            VectorFile(tmp_path / str(count)),
            np.random.default_rng(0),
            _rows(count),
        )
        vectors.append(rng.standard_normal((count, 256), np.float32))
        probe = Probe(rows, pd.Series(rng.random(count) > 0.5), seed=0)
        tracemalloc.start()
        next(fit_probes([probe], vectors, rows.index))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(24_000) - peak(8_000) < 0.1 * 16_000 * 256 * 4
