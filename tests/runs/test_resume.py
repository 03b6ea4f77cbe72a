"""Whatever stops a run, the same command ends with the same tables."""

import errno
import os
import signal
import subprocess
import sys
import time
import weakref

import pandas as pd
import pytest
import torch

import interp
from interp.model.checkpoint import Checkpoint
from interp.runs.folder import RunFolder
from interp.runs.worker import Worker
from tests import tiny
from tests.runs.given import write_given
from tests.runs.small import without_page

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unreported")]

TABLES = ("problems", "steps", "interventions", "lens", "answer_attention", "associations")
OWN_ANALYSIS = """
import os

def lengths(model, traces):
    for trace in traces:
        yield {"problem_id": trace.problem.id, "length": length(trace), "process": os.getpid()}

def length(trace):
    return len(trace.text)
"""


@pytest.fixture(scope="module")
def study(tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_given(folder / "given.jsonl", n=4)
    options = 'data = "given.jsonl"\ngiven_responses = true\nmax_tokens = 6\nbatch_size = 1\n'
    extra = (
        f'examples = 1\ntested_steps = 2\ndtype = "float32"\nmodel = "{tiny_folder.as_posix()}"\n'
    )
    (folder / "study.toml").write_text(options + extra)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def whole(study, tmp_path_factory):
    with without_page():
        return interp.run(study, out=tmp_path_factory.mktemp("whole"), progress=False).path


def assert_same_tables(folder, whole, exact=True):
    for name in TABLES if exact else TABLES[:-1]:
        actual, expected = (pd.read_parquet(path / f"{name}.parquet") for path in (folder, whole))
        pd.testing.assert_frame_equal(
            actual, expected, check_exact=exact, **({} if exact else {"atol": 1e-4})
        )


def wait_for_a_part(process, out):
    while not list(out.glob("parts/*.json")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


def test_after_a_kill(study, whole, tmp_path):
    command = [sys.executable, "-m", "interp", "run", study, "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for_a_part(process, tmp_path)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(interp.InterpError, match="Another process"):
            interp.run(study, out=tmp_path)
        process.kill()
    assert len(list(tmp_path.glob("parts/*.json"))) < 8
    interp.run(study, out=tmp_path, progress=False)
    assert_same_tables(tmp_path, whole)


@pytest.mark.parametrize(
    ("failure", "code", "message"),
    [
        (KeyboardInterrupt(), 130, "same command"),
        (OSError(errno.ENOSPC, "No space left"), 1, "No space left"),
    ],
)
def test_after_a_failure_in_the_middle_of_a_part(
    study, whole, tmp_path, cli, monkeypatch, failure, code, message
):
    writes = iter(range(1000))

    def fsync(_):
        if next(writes) == 25:
            raise failure

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        status, _, errors = cli("run", study, "--out", tmp_path)
    assert status == code and message in errors.splitlines()[-1]
    assert 0 < (stored := len(interp.Run(tmp_path).table("problems"))) < 8

    done, do = [], Worker.do
    monkeypatch.setattr(Worker, "do", lambda self, shard: done.append(shard) or do(self, shard))
    status, _, errors = cli("run", study, "--out", tmp_path)
    assert status == 0 and "left" in errors
    # A part that fails for lack of room may have stored its responses, and not all its work.
    first_pass = [shard.index for shard in done if shard.stage == "batch"]
    assert first_pass in (list(range(stored, 8)), list(range(stored - 1, 8)))
    assert_same_tables(tmp_path, whole)


def test_a_model_too_large_for_the_device(study, tmp_path, cli, monkeypatch):
    def load(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Checkpoint, "load", load)
    status, _, errors = cli("run", study, "--out", tmp_path)
    assert status == 1 and "--device-map" in errors.splitlines()[-1]


def test_a_sweep_holds_one_model_at_a_time(tiny_folder, tmp_path, monkeypatch):
    weights, load = [], Checkpoint.load

    def load_alone(self, *arguments):
        assert not any(earlier() for earlier in weights)
        model = load(self, *arguments)
        weights.append(weakref.ref(model.lm_head.weight.untyped_storage()))
        return model

    monkeypatch.setattr(Checkpoint, "load", load_alone)
    models = [tiny_folder, tiny.save_tiny(tmp_path / "other", tiny.tiny_model(seed=1))]
    options = {"steps": 2, "n": 1, "max_tokens": 2, "analyses": "lens", "progress": False}
    interp.sweep(model=models, out=tmp_path / "out", **options)
    # Each writes its own responses, and later reads the common text.
    assert len(weights) == 4


def test_a_finished_run_loads_no_weights(study, whole, monkeypatch):
    monkeypatch.setattr(Checkpoint, "load", None)
    assert len(interp.run(study, out=whole, progress=False).table("problems")) == 8


def test_another_study_is_refused_before_weights_load(study, whole, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "load", None)
    before = {path: path.read_bytes() for path in whole.rglob("*") if path.is_file()}
    retemplated = tiny.save_tiny(
        tmp_path / "b", tokenizer=tiny.tiny_tokenizer("!" + tiny.CHAT_TEMPLATE)
    )
    for change, message in [
        ({"seed": 1}, "seed = 0, not 1"),
        ({"dtype": "bfloat16"}, "dtype = float32, not bfloat16"),
        ({"data": write_given(tmp_path / "other.jsonl", n=3)}, "other problems"),
        ({"model": tiny.save_tiny(tmp_path / "a", tiny.tiny_model(seed=1))}, "weights differed"),
        ({"model": retemplated}, "chat template differed"),
    ]:
        with pytest.raises(interp.InterpError, match=message):
            interp.run(study, out=whole, **change)
    assert before == {path: path.read_bytes() for path in whole.rglob("*") if path.is_file()}


def test_a_folder_of_other_things_is_left_alone(study, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(interp.InterpError, match="something other than a run"):
        interp.run(study, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 4}')
    with pytest.raises(interp.InterpError, match="Upgrade"):
        _ = RunFolder(tmp_path).info


def test_two_ray_workers_on_loopback_of_which_one_is_killed(
    study, whole, tmp_path, tmp_path_factory
):
    import psutil

    file = tmp_path_factory.mktemp("code") / "mine.py"
    file.write_text(OWN_ANALYSIS)
    analyses = ",".join([*interp.Run(whole).info["study"]["analyses"], f"{file}:lengths"])
    command = [sys.executable, "-m", "interp", "run", study, "--out", tmp_path, "--workers", "2"]
    command += ["--analyses", analyses]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wait_for_a_part(process, tmp_path)
        family = psutil.Process(process.pid).children(recursive=True)
        titles = {child: " ".join(child.cmdline()) for child in family}
        replicas = [child for child, title in titles.items() if "ray::Replica" in title]
        peers = {c.raddr.ip for child in family for c in child.net_connections() if c.raddr}
        # A worker on another machine could not read the user's file either.
        file.unlink()
        replicas[0].kill()
        stored = len(list(tmp_path.glob("parts/*.json")))
        _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert len(replicas) == 2 and stored < 8
    assert peers <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    # Ray's API server would query cloud metadata addresses.
    assert not any("dashboard.py" in title for title in titles.values())
    # Workers have fewer threads each, which changes the last bits of a sum.
    assert_same_tables(tmp_path, whole, exact=False)
    own, problems = (interp.Run(tmp_path).table(name) for name in ("lengths", "problems"))
    assert own["length"].tolist() == problems["response"].str.len().tolist()
    assert process.pid not in set(own["process"])
