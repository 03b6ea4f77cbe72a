"""No command replaces a file that interp did not write, and each replaces its own."""

import json
import os
import shutil
import signal
from pathlib import Path
from unittest.mock import patch

import filelock
import pandas as pd
import pytest

import interp
from interp.report import export
from tests.runs.small import small_run, snapshot

pytestmark = pytest.mark.slow

OLD_SCORES = Path(__file__).parent / "format_2/scored.jsonl"
ROWS = [{"question": f"{n} + 1?", "answer": n + 1, "response": f"{n + 1}"} for n in range(6)]


@pytest.fixture
def responses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := Path("responses.jsonl")).write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return path


def test_scores_replace_only_scores(cli, responses):
    out = Path("out.jsonl")
    for theirs in (responses.read_bytes(), OLD_SCORES.read_bytes() + b'{"a": 1}\n', b"\xff"):
        out.write_bytes(theirs)
        status, _, errors = cli("score", responses, "--out", out)
        assert status == 1 and "not interp's own output" in errors and out.read_bytes() == theirs
    shutil.copy(OLD_SCORES, out)
    for _ in range(2):
        assert cli("score", responses, "--out", out)[0] == 0
        assert len(out.read_text().splitlines()) == len(ROWS)


def test_our_output_is_kept_once_the_user_has_edited_it(cli, responses):
    for command, name, old, new in [
        (("score", responses), "out.jsonl", b'{"question"', b'{"note": 1, "question"'),
        (("report", "out.jsonl"), "page.html", b"<title>", b"<title>My "),
    ]:
        path = Path(name)
        assert cli(*command, "--out", path)[0] == 0
        path.write_bytes(edited := path.read_bytes().replace(old, new))
        assert "was edited" in cli(*command, "--out", path)[2] and path.read_bytes() == edited


def test_a_summary_that_fails_leaves_a_finished_run_as_it_was(tmp_path, unreported):
    small_run(
        tmp_path,
        analyses=[interp.Analysis("mine", summarize=lambda run: {"a": pd.DataFrame({"x": [1]})})],
    )
    record = {tmp_path / "run.json": None}
    before = snapshot(tmp_path) | record
    other = {"b": pd.DataFrame({"x": [2]})}
    for broken in (
        interp.Analysis("mine", summarize=lambda run: 1 / 0),
        interp.Analysis("mine", summarize=lambda run: other, figures={"f": lambda run: 1 / 0}),
    ):
        with pytest.raises(interp.InterpError, match="division by zero"):
            small_run(tmp_path, analyses=[broken])
        assert snapshot(tmp_path) | record == before


def test_a_report_replaces_only_a_report(tmp_path):
    run, page = interp.Run(OLD_SCORES), tmp_path / "page.html"
    page.write_text("<title>Mine</title>")
    for result in (run, interp.Comparison([run])):
        with pytest.raises(interp.InterpError, match=r"page\.html exists"):
            result.report(page)
    assert page.read_text() == "<title>Mine</title>"
    page.write_text("<title>As release 0.1 wrote it · interp</title>", encoding="utf-8")
    assert run.report(run.report(page)).stat().st_size > 10_000


@pytest.mark.parametrize("name", ["report.html", "figures.json", "rates.parquet"])
def test_a_run_keeps_a_users_file_among_its_own(name, tmp_path, unreported):
    small_run(tmp_path, n=1)
    pd.DataFrame({"mine": [1]}).to_parquet(tmp_path / name)
    with pytest.raises(interp.InterpError, match=f"{name} exists"):
        small_run(tmp_path, n=1)
    assert pd.read_parquet(tmp_path / name)["mine"].tolist() == [1]


@pytest.fixture(scope="module")
def one_figure():
    """A run that exports only `answer_rates`."""
    run = interp.Run(OLD_SCORES)
    kept = [pair for pair in export.available(run._source) if pair[0].name == "answer_rates"]
    with patch.object(export, "available", return_value=kept):
        yield run


@pytest.mark.parametrize("suffix", [".csv", ".png", ".svg", ".pdf"])
@pytest.mark.parametrize("exported_before", [[], ["csv"], ["png", "svg", "pdf"]])
def test_figures_replace_no_other_file(suffix, exported_before, one_figure, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_rendered", lambda images: dict.fromkeys(images, b"drawn"))
    if exported_before:
        one_figure.export_figures(tmp_path, exported_before)
    with (tmp_path / f"answer_rates{suffix}").open("a") as file:
        file.write("my,own\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(interp.InterpError, match=f"answer_rates{suffix} exists"):
        one_figure.export_figures(tmp_path, ["png", "svg", "pdf"])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_figures_replace_their_own_also_without_a_ledger(
    one_figure, tmp_path, chromium, monkeypatch
):
    """Earlier releases kept no ledger."""
    _, *images = one_figure.export_figures(tmp_path, ["png", "svg", "pdf"])
    (tmp_path / ".interp-figures").unlink()
    monkeypatch.setattr(export, "_rendered", lambda images: dict.fromkeys(images, b"again"))
    for _ in range(2):
        one_figure.export_figures(tmp_path, ["png", "svg", "pdf"])
    assert [path.read_bytes() for path in images] == [b"again"] * 3


def test_sigterm_leaves_no_temporary_file(cli, responses, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: signal.raise_signal(signal.SIGTERM))
    assert cli("score", responses, "--out", "scored.jsonl")[0] == 143
    assert list(Path().iterdir()) == [responses]


def test_a_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    def denied(*_, **__):
        raise PermissionError(13, "Permission denied")

    for owner, name in ((filelock.FileLock, "acquire"), (Path, "mkdir")):
        monkeypatch.setattr(owner, name, denied)
        with pytest.raises(interp.InterpError, match=r"Cannot write .*run: Permission denied"):
            small_run(tmp_path / "run")
