"""Runs that earlier releases stored open whole and give a report, but are never added to."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import interp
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
    assert "ccuracy" in run.report().read_text()
    assert snapshot(old).items() >= before.items()
    if (figures := HERE / f"{name}.figures.txt").exists():
        assert set(figures.read_text().split()) <= set(run.figures)


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_does_not_go_on(finished, tmp_path):
    old = copied("released/generated", tmp_path)
    if not finished:
        (old / "summary.json").unlink()
    before = snapshot(old)
    with pytest.raises(interp.InterpError, match=r"earlier release.*another --out"):
        interp.run(RELEASED / "generated.toml", out=old)
    assert snapshot(old) == before


def test_runs_of_two_releases_are_not_pooled(tmp_path, unsummarized):
    runs = [small_run(tmp_path / str(seed), seed=seed) for seed in (0, 1)]
    (runs[0].path / "run.json").write_text(json.dumps(runs[0].info | {"format_version": 2}))
    with pytest.raises(interp.InterpError, match="Different releases"):
        interp.pool(runs, tmp_path / "pooled")
