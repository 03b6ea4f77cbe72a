"""A part that was deleted or damaged is named by a report, and redone by a run."""

import os
import shutil
from pathlib import Path

import pytest

import interp
from interp.runs import worker
from tests.runs.small import assert_same_tables, small_run, without_page

pytestmark = pytest.mark.slow

OPTIONS = {"n": 3, "batch_size": 1, "analyses": "direct"}
PART = "direct.parquet/batch-000001.parquet"
RECEIPT = "parts/batch-000001.json"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with without_page():
        return small_run(tmp_path_factory.mktemp("whole"), **OPTIONS).path


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


def lose_the_part(path):
    for file in path.parents[1].rglob("batch-000001.*"):
        file.unlink()


@pytest.mark.parametrize(
    ("name", "harm", "state"),
    [
        (PART, Path.unlink, "missing"),
        (PART, flip_a_byte, "damaged"),
        (RECEIPT, lambda path: path.write_text(""), "damaged"),
        (RECEIPT, lambda path: path.write_text("[]"), "damaged"),
        (RECEIPT, lose_the_part, "missing"),
    ],
)
def test_harm(whole, tmp_path, name, harm, state, computed, unsummarized):
    out = Path(shutil.copytree(whole, tmp_path / "run"))
    harm(out / name)
    with pytest.raises(interp.InterpError, match=f"{name} is {state}. Run the study's command"):
        interp.Run(out)
    with pytest.warns(interp.InterpWarning, match=name):
        run = small_run(out, **OPTIONS)
    assert {problem for _, problem in computed} == {"variables/steps3/look_back3/1"}
    assert run.table("direct").equals(interp.Run(whole).table("direct"))


@pytest.mark.parametrize("renames", [3, 7, 11, 14, 19])
def test_an_interruption_at_any_rename_loses_nothing_that_was_stored(
    renames, tmp_path, monkeypatch, unsummarized, computed
):
    grown = {"steps": [3, 4], "batch_size": 2}
    small_run(tmp_path / "run", steps=4, batch_size=2)
    left, replace = iter(range(renames, -99, -1)), os.replace

    def interrupted(*paths):
        if next(left) == 0:
            raise KeyboardInterrupt
        replace(*paths)

    computed.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupted)
        small_run(tmp_path / "run", **grown)
    small_run(tmp_path / "run", **grown)
    assert not any("steps4" in problem for _, problem in computed)
    small_run(tmp_path / "fresh", **grown)
    assert_same_tables(tmp_path / "run", tmp_path / "fresh")


def test_a_long_part_stores_its_work_as_it_goes(tmp_path, monkeypatch, unsummarized, computed):
    def stops(model, traces):
        if not (tmp_path / "again").exists():
            raise KeyboardInterrupt
        yield from ()

    monkeypatch.setattr(worker, "PATIENCE", 0.0)
    with pytest.raises(KeyboardInterrupt):
        small_run(tmp_path / "run", analyses=["direct", stops])
    computed.clear()
    (tmp_path / "again").touch()
    small_run(tmp_path / "run", analyses=["direct", stops])
    assert {work for work, _ in computed} == {"stops"}


def test_copies_of_parts_and_tables_are_neither_counted_nor_deleted(
    whole, tmp_path, computed, unsummarized
):
    out = Path(shutil.copytree(whole, tmp_path / "run"))
    copies = [
        shutil.copytree(out / "direct.parquet", out / "mine.parquet") / "batch-000001.parquet",
        shutil.copy(out / PART, out / "direct.parquet/batch-000001 2.parquet"),
        shutil.copy(out / PART, out / "direct.parquet/batch-000001.sync-conflict-1.parquet"),
        shutil.copy(out / RECEIPT, out / "parts/batch-000001 (copy).json"),
    ]
    with pytest.warns(interp.InterpWarning, match="batch-000001 2.parquet"):
        assert len(interp.Run(out).table("direct")) == 3
        assert small_run(out, **OPTIONS).summary["usage"] == interp.Run(whole).summary["usage"]
        assert not computed
        grown = small_run(out, **OPTIONS | {"n": 4, "batch_size": 2})
    assert len(grown.table("direct")) == 4 and all(path.exists() for path in copies)


@pytest.mark.parametrize("renames", [1, 2, 4])
def test_a_run_that_was_killed_while_its_rows_moved_opens_whole(
    renames, whole, tmp_path, monkeypatch, unsummarized
):
    out = Path(shutil.copytree(whole, tmp_path / "run"))
    moved, replace = [], os.replace

    def killed(source, target):
        if Path(target).name.startswith("batch-"):
            moved.append(target)
        if len(moved) >= renames:
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", killed)
        small_run(out, **OPTIONS | {"n": 4, "batch_size": 2})
    assert (out / ".batch.journal").exists()
    for table in ("problems", "steps", "direct"):
        assert interp.Run(out).table(table).equals(interp.Run(whole).table(table))


def test_a_run_that_is_copied_over_a_larger_one_counts_none_of_its_rows(
    whole, tmp_path, unreported
):
    merged = shutil.copytree(whole, tmp_path / "merged")
    smaller = small_run(tmp_path / "smaller", **OPTIONS | {"n": 2, "seed": 1})
    shutil.copytree(smaller.path, merged, dirs_exist_ok=True)
    with pytest.raises(interp.InterpError, match="batch-000002 is another run's"):
        interp.Run(merged)
