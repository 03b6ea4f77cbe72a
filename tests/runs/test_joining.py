"""Several runs in one place: pooled seeds, and the folder of a sweep."""

import os

import pandas as pd
import pytest

import interp
from tests.runs.small import OPTIONS, small_run, snapshot, without_page

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    with without_page():
        return [small_run(tmp_path_factory.mktemp("seed"), seed=seed, n=3).path for seed in (0, 1)]


def test_pooled_seeds_keep_their_problems_apart(seeds, tmp_path, cli, unreported):
    before = [snapshot(path) for path in seeds]
    status, printed, _ = cli("report", "--pool", *seeds, "--out", tmp_path / "pooled")
    assert status == 0 and "6 problems" in printed
    problems, steps = (
        pd.read_parquet(tmp_path / f"pooled/{n}.parquet") for n in ("problems", "steps")
    )
    assert problems["source_id"].nunique() == 6
    assert set(steps["problem_id"]) == set(problems["problem_id"])
    assert interp.Run(tmp_path / "pooled").summary["headline"]["accuracy"]["n"] == 6
    assert cli("report", "--pool", *seeds, "--out", tmp_path / "page.html")[0] == 0
    assert [snapshot(path) for path in seeds] == before and (tmp_path / "page.html").exists()


def test_a_question_that_two_seeds_share_is_one_problem(tmp_path, unsummarized):
    options = {"model": "faithful", "problems": interp.problems("variables", n=1), "analyses": []}
    runs = [interp.run(out=tmp_path / str(seed), seed=seed, **options) for seed in (0, 1)]
    problems = interp.pool(runs, tmp_path / "pooled").table("problems")
    assert (problems["problem_id"].nunique(), problems["source_id"].nunique()) == (6, 3)
    with pytest.raises(interp.InterpError, match="pooled from several runs"):
        interp.run(out=tmp_path / "pooled", **options)


def test_only_runs_that_differ_in_seed_are_pooled(seeds, tmp_path, unsummarized):
    other = small_run(tmp_path / "other", seed=2, n=3, max_tokens=50)
    for runs, message in [
        ([seeds[0], other], "max_tokens = None"),
        ([seeds[0], seeds[0]], "both have the seed 0"),
        (seeds[:1], "at least two"),
        (other, "list of runs"),
    ]:
        with pytest.raises(interp.InterpError, match=message):
            interp.pool(runs, tmp_path / "pooled")
    with pytest.raises(interp.InterpError, match="holds another run"):
        interp.pool(seeds, other.path)


def test_a_sweep_leaves_other_things_and_other_studies_alone(tmp_path, unreported):
    options = OPTIONS | {"model": ["faithful", "quitter"], "steps": 3, "n": 1, "analyses": []}

    def refused(message, **changes):
        before = snapshot(tmp_path)
        with pytest.raises(interp.InterpError, match=message):
            interp.sweep(out=tmp_path, **options | changes)
        assert snapshot(tmp_path) == before

    (tmp_path / "quitter").mkdir()
    for name, message in {"report.html": "own output", "quitter/a.txt": "other than"}.items():
        (tmp_path / name).write_text("Mine.")
        refused(message)
        (tmp_path / name).unlink()
    (tmp_path / "log.txt").write_text("A file that is in nobody's way.")
    interp.sweep(out=tmp_path, **options)
    refused("seed = 0, not 1", seed=1, model=["decorative", "quitter"])
    refused("seed = 0, not 1", seed=1, model=["decorative"])
    assert len(interp.sweep(out=tmp_path, **options | {"n": 2}).runs) == 2
    (tmp_path / "report.html").write_text("Mine.")
    refused("own output", n=2)


def test_the_wrong_kind_of_argument_is_named(seeds):
    run = interp.Run(seeds[0])
    for call in (
        lambda: interp.Run(None),
        lambda: interp.Comparison(run),
        lambda: interp.Comparison(str(run.path)),
        lambda: interp.figures.accuracy_by_length(5),
        lambda: interp.run(problems=["1 + 1?"]),
    ):
        with pytest.raises(interp.InterpError, match=r", not "):
            call()
    assert interp.figures.accuracy_by_length(run.path).data


def test_seeds_on_a_file_that_was_edited_between_them_are_not_pooled(tmp_path, unsummarized):
    data, runs = tmp_path / "questions.csv", []
    for seed in (0, 1):
        data.write_text(f"question,answer,response\nWhat is {seed}?,{seed},{seed}\n")
        options = {"data": data, "given_responses": True, "analyses": [], "seed": seed}
        runs.append(interp.run(model="faithful", out=tmp_path / str(seed), **options))
    with pytest.raises(interp.InterpError, match="hash of its problems"):
        interp.pool(runs, tmp_path / "pooled")


def test_what_a_file_holds_decides_on_pooling_and_its_path_does_not(tmp_path, unsummarized):
    def seed(number, wording):
        (template := tmp_path / f"{number % 2}.txt").write_text(wording)
        return small_run(tmp_path / str(number), seed=number, template=template, max_tokens=5)

    first, moved, edited = seed(0, "{question}"), seed(1, "{question}"), seed(2, "a\n{question}")
    assert len(interp.pool([first, moved], tmp_path / "pooled").table("problems")) == 4
    with pytest.raises(interp.InterpError, match="family and template"):
        interp.pool([first, edited], tmp_path / "other")


@pytest.mark.parametrize("renames", [3, 9])
def test_interrupted_pooling_goes_on(renames, seeds, tmp_path, monkeypatch, unsummarized):
    left, replace = iter(range(renames, -99, -1)), os.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(os, "replace", lambda *paths: 1 / next(left) and replace(*paths))
        interp.pool(seeds, tmp_path)
    assert not (tmp_path / "run.json").exists()
    assert len(interp.pool(seeds, tmp_path).table("problems")) == 6
