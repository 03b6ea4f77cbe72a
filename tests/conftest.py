import gc
import os
import shutil
import sys

import pytest

# The models are too small to gain from threads, and each core has a pytest worker of its own.
for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")

from tests import shapes  # noqa: E402

shapes.install()

QUICK_FOLDERS = ("datasets", "families", "reading", "stats")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file goes whole to one worker, so that its fixtures are built once.

    Files that share a costly fixture name the same `xdist_group`. Quick files go last, so that
    the workers end together.
    """
    items.sort(key=lambda item: item.path.parent.name in QUICK_FOLDERS)
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


def pytest_addoption(parser):
    parser.addoption("--pretend-cards", action="store_true", help="Rehearse the tests for CUDA.")


@pytest.fixture(autouse=True, scope="module")
def frozen_imports():
    """Every run ends with a collection, which need not visit the libraries imported so far."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    shapes.calls.clear()
    if item.get_closest_marker("cuda") and not item.config.getoption("--pretend-cards"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. Returns the exit code, the output and the errors."""
    from interp.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["interp", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def unreported():
    """Runs leave an empty page, since drawing it takes longer than measuring a small model."""
    from tests.runs.small import without_page

    with without_page():
        yield


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A tiny Llama with its tokenizer, on disk."""
    from tests.tiny import save_tiny

    return save_tiny(tmp_path_factory.mktemp("models") / "tiny")


def pytest_make_parametrize_id(val, argname):
    """Name bytes by their argument: compressed ones hold the time, and ids must not vary."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    return path
