"""A sweep reads its models on one text, and a run leads back to its traces and its file."""

import csv
from unittest.mock import patch

import pytest
import torch
import transformers

import interp
from interp.errors import InterpError
from interp.model.known import find_model
from interp.runs import launch, runner
from interp.runs.study import load_study
from tests.runs.small import OPTIONS, without_page

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:These columns")]


def sweep(folder, **options):
    sized = {"data": folder / "rows.csv", "analyses": "lens", "n": 3, "max_tokens": 40}
    models = {"model": ["faithful", folder / "noisy"], "out": folder / "sweep", "progress": False}
    with without_page(), patch.object(interp.Comparison, "report"):
        return interp.sweep(**OPTIONS | sized | models | options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A file with columns of the user's own, and a copy of a model with noise in its last layer."""
    folder = tmp_path_factory.mktemp("same_text")
    with (folder / "rows.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["question", "level", "step", "note"])
        for place, problem in enumerate(interp.problems("variables", steps=3, n=6)):
            rows.writerow([problem.question, place % 2, "mine", "=1+1"])
    model = transformers.AutoModelForCausalLM.from_pretrained(find_model("faithful"))
    torch.manual_seed(0)
    for weight in model.model.layers[-1].parameters():
        weight.data += torch.randn_like(weight)
    model.save_pretrained(folder / "noisy")
    tokenizer = transformers.AutoTokenizer.from_pretrained(find_model("faithful"))
    tokenizer.save_pretrained(folder / "noisy")
    return folder


@pytest.fixture(scope="module")
def comparison(folder):
    """Made small and then grown."""
    with patch.object(runner, "write_results"):
        sweep(folder)
    return sweep(folder, n=6)


def test_a_noisy_copy_parts_exactly_where_its_noise_is(comparison):
    last = comparison.runs["noisy"].info["model"]["layers"] - 1
    own, common = (c.table("problems").groupby("run") for c in (comparison, comparison.same_text))
    assert own["correct"].mean().to_dict() == {"faithful": 1, "noisy": 0}
    assert common["response"].agg(tuple).nunique() == 1 and (common.size() == 6).all()

    curves = comparison.curve("lens.logprob", target="written")
    assert curves.parts_at == {"noisy": last} and "depth" not in curves.data
    difference = curves.difference().data.set_index("layer")
    assert (difference["estimate"].drop(last) == 0).all() and difference["high"][last] < 0
    assert f"part at {last}" in curves.figure().to_json()
    turned = comparison.curve("lens.logprob", target="written", run=["noisy", "faithful"])
    assert turned.parts_at == {"faithful": last}
    assert comparison.table("lens").groupby("run").size().nunique() == 1
    shown = comparison.figure_data("compare_layers")
    assert shown.equals(curves.difference().data.assign(reference="Minus faithful"))
    assert set(comparison.figure_data("compare_formation")["run"]) == {"faithful", "noisy"}
    assert "noisy against faithful" in comparison._repr_html_()


def test_the_columns_of_a_file_reach_steps_and_curves(comparison):
    steps = comparison.steps().query("run == 'faithful'")
    assert steps.groupby("problem_id")["level"].first().tolist() == [0, 1] * 3
    assert {*steps["file_step"]} == {"mine"} and {*steps["note"]} == {"=1+1"}
    data = comparison.curve("lens.logprob", by="level", target="written", layer=0).data
    assert data[["run", "level"]].to_numpy().tolist() == [
        [run, level] for run in comparison.runs for level in (0, 1)
    ]


def test_traces_have_the_stored_prompts_and_ids(comparison, tiny_folder):
    run = comparison.runs["faithful"]
    rows, traces = run.table("problems"), run.traces(interp.load("faithful"))
    assert [(t.problem.id, t.prompt, t.text, list(t.response_ids)) for t in traces] == [
        (row.problem_id, row.prompt, row.response, list(row.response_ids))
        for row in rows.itertuples()
    ]
    assert all(trace.correct and len(trace.steps) == 3 for trace in traces)
    assert [trace.problem.columns["level"] for trace in traces] == [0, 1] * 3
    with pytest.raises(InterpError, match="tokenizer"):
        run.traces(interp.load(tiny_folder))
    # Fine-tuning may change a tokenizer's settings, and leave prompts and ids as they were.
    tuned = interp.load("faithful")
    tuned._engine.tokenizer.identity = "another"
    assert [trace.ids for trace in run.traces(tuned)] == [trace.ids for trace in traces]


@pytest.mark.parametrize(("compare_on", "passes"), [("first", 4), ("own", 2)])
def test_a_dry_run_counts_the_pass_on_the_common_text(compare_on, passes):
    options = {"model": ["faithful", "quitter"], "analyses": "lens", "compare_on": compare_on}
    checked = launch.check_study(load_study(None, OPTIONS | options | {"steps": 3, "n": 2}))
    assert "".join(launch.forecasts(checked)).count("Tokens: about") == passes
