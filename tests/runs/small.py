"""Small runs of a model that writes right traces at once, and comparing two runs' tables."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import interp
from interp.runs import reporting, results

RELEASED = Path(__file__).parent / "released"
OPTIONS = {"model": "faithful", "family": "variables", "dtype": "float32", "examples": 0}


def small_run(out, **options):
    sized = {"steps": 3, "n": 2, "analyses": "execution", "progress": False}
    return interp.run(out=out, **OPTIONS | sized | options)


@contextmanager
def without_page():
    """Runs and sweeps leave an empty page."""
    with (
        patch.object(reporting, "render_report", return_value=""),
        patch.object(results, "render_comparison", return_value=""),
    ):
        yield


def assert_same_tables(actual, expected):
    """As plain pandas reads them, in the same order, up to rounding."""
    names = sorted(path.name for path in expected.glob("*.parquet"))
    assert sorted(path.name for path in actual.glob("*.parquet")) == names
    for name in names:
        ours, theirs = (
            pd.read_parquet(folder / name).drop(columns=["rank", "top_tokens"], errors="ignore")
            for folder in (actual, expected)
        )
        pd.testing.assert_frame_equal(ours, theirs, atol=2e-2, rtol=1e-2, obj=name)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
