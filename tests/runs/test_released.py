"""Runs that earlier releases stored open whole and give a report, but are never added to."""

import html
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import interp
from interp.runs.folder import RunFolder
from tests.runs.small import RELEASED, small_run, snapshot

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
STORED = sorted(path.parent.relative_to(HERE).as_posix() for path in HERE.rglob("run.json"))


def copied(name, tmp_path):
    return Path(shutil.copytree(HERE / name, tmp_path / "old"))


@pytest.mark.parametrize("name", STORED)
def test_every_table_row_and_column_opens(name):
    run = interp.Run(HERE / name)
    assert run.summary == json.loads((run.path / "summary.json").read_text())
    for path in run.path.glob("*.parquet"):
        stored = pd.read_parquet(path)
        opened = run.table(path.stem)[stored.columns]
        assert opened.notna().equals(stored.notna()), path.stem
        numbers = stored.select_dtypes("number").astype(float)
        assert opened[numbers.columns].astype(float).equals(numbers), path.stem


@pytest.mark.parametrize("name", STORED)
def test_a_report_changes_nothing_that_is_stored(name, tmp_path):
    old = copied(name, tmp_path)
    before = snapshot(old)
    run = interp.Run(old)
    page = html.unescape(re.sub(r"</?span[^<>]*>", "", run.report().read_text()))
    # The first release's estimates are made again, and later ones are shown as they were stored.
    for row in run.summary.get("conclusion", ()):
        assert row["text"] in page
    assert "ccuracy" in page
    assert snapshot(old).items() >= before.items()
    assert run.figure("answer_rates").data


def test_a_column_that_was_added_later_is_missing_in_every_row():
    tables = RunFolder(HERE / "format_2/questions").tables
    rows = tables.read("problems", ["problem_id", "added_later"])
    assert len(rows) and rows["added_later"].isna().all()
    assert tables.read("problems", ["problem_id"], added_later=["a value"]).empty


def test_format_1_is_read_with_the_columns_that_format_2_stored_for_the_same_responses():
    converted, stored = (
        RunFolder(HERE / f"{release}/procedures").tables for release in ("released", "format_2")
    )
    for name, columns in {"problems": ["family", "inputs"], "steps": ["operand_values"]}.items():
        ours, theirs = (run.read(name, ["problem_id", *columns]) for run in (converted, stored))
        assert ours[columns].notna().all(axis=None)
        assert ours.to_json() == theirs.to_json()
    questions = RunFolder(HERE / "released/questions").tables
    assert questions.read("problems", ["family", "inputs"]).isna().all(axis=None)


def test_a_users_table_sentence_and_figure_are_still_shown(tmp_path):
    run = interp.Run(HERE / "format_2/drawn")
    page, longest = run.report(tmp_path / "page.html").read_text(), run.table("lengths").max()
    assert f"The longest response has {longest['characters']} characters." in page
    assert "length_histogram" in page and len(run.figure_data("length_histogram")) == 4


@pytest.mark.parametrize("name", ["released/questions", "format_2/procedures"])
def test_an_unfinished_run_is_estimated_from_its_rows(name, tmp_path):
    old = copied(name, tmp_path)
    for derived in (old / "summary.json", *filter(Path.is_file, old.glob("*.parquet"))):
        derived.unlink()
    run, finished = interp.Run(old), interp.Run(HERE / name)
    # Which other tables are derived is up to today's analyses.
    assert {"rates", *(path.stem for path in old.glob("*.parquet"))} <= set(run.tables)
    assert run.summary["responses"] == finished.summary["responses"]
    assert "ccuracy" in run.report().read_text()


@pytest.mark.parametrize("name", ["released/generated", "format_2/own"])
@pytest.mark.parametrize("finished", [True, False])
def test_a_run_does_not_go_on(name, finished, tmp_path):
    old = copied(name, tmp_path)
    if not finished:
        (old / "summary.json").unlink()
    before = snapshot(old)
    with pytest.raises(interp.InterpError, match=r"earlier release.*another --out"):
        interp.run(RELEASED / "generated.toml", out=old)
    assert snapshot(old) == before


@pytest.mark.parametrize("name", ["released/generated", "format_2/own"])
def test_only_runs_of_one_release_are_pooled(name, tmp_path, unsummarized):
    old, twin = interp.Run(HERE / name), copied(name, tmp_path)
    (twin / "run.json").write_text(
        json.dumps(old.info | {"study": old.info["study"] | {"seed": 99}})
    )
    pooled = interp.pool([old, twin], tmp_path / "pooled")
    assert len(pooled.table("problems")) == 2 * len(old.table("problems"))
    assert pooled.info["format_version"] == old.info["format_version"]
    with pytest.raises(interp.InterpError, match="Different releases"):
        interp.pool([old, small_run(tmp_path / "new", seed=98)], tmp_path / "mixed")
