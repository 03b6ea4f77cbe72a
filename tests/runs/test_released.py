"""The first release's runs of every analysis, on a tiny model: today's code gives their tables."""

import pandas as pd
import pytest

import interp
from tests.runs.small import RELEASED

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("today")]

STUDIES = ["procedures", "questions", "generated"]
TABLES = [
    (study, path.stem) for study in STUDIES for path in sorted(RELEASED.glob(f"{study}/*.parquet"))
]
MEASURED = [
    (study, name) for study, name in TABLES if (RELEASED / study / f"{name}.parquet").is_dir()
]


def in_order(frame):
    keys = [name for name in frame if frame[name].dtype.kind != "f" and frame[name].dtype != object]
    return frame.sort_values(keys, kind="stable", ignore_index=True)


@pytest.mark.parametrize(("study", "name"), MEASURED)
def test_measured_tables(today, study, name):
    before = interp.Run(RELEASED / study).table(name)
    now = today(study).table(name)[before.columns]
    if name == "reruns":
        now = now[now["analysis"] != "attribution"]
    # Activations are stored in float16.
    tolerance = 2e-2 if name == "activations" else 2e-3
    now, before = in_order(now), in_order(before)
    if "rank" in before:
        # Rounding can swap two tokens that are all but equally likely.
        assert (now.pop("rank") - before.pop("rank")).abs().max() <= 1
    pd.testing.assert_frame_equal(now, before, atol=tolerance, rtol=1e-3)


@pytest.mark.parametrize("study", STUDIES)
def test_derived_tables_and_figures_keep_their_names(today, study):
    before, now = interp.Run(RELEASED / study), today(study)
    for name in before.tables:
        assert set(before.table(name)) <= set(now.table(name)), name
    assert set((RELEASED / f"{study}.figures.txt").read_text().split()) <= set(now.figures)
    assert set(before.summary) <= set(now.summary)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("rates", "measure by level subset"),
        ("associations", "signal outcome"),
        ("head_ranking", "query rank"),
        ("knockout_effects", "span band head_set"),
        ("patching_effects", "kind span layer"),
        ("probe_scores", "prompt role target probe layer metric"),
        ("stop_hazard", "step one_left example_length"),
    ],
)
def test_estimates(today, name, keys):
    before = interp.Run(RELEASED / "procedures").table(name).dropna(subset="estimate")
    if name == "rates":
        # These were corrected: how the head is chosen, and which prefills can show a copy.
        before = before[~before["measure"].isin(["operand_attention", "prefill_copied"])]
    both = before.merge(today("procedures").table(name), on=keys.split(), how="left")
    assert len(both)
    pd.testing.assert_series_equal(
        both["estimate_y"], both["estimate_x"], check_names=False, atol=2e-3
    )
