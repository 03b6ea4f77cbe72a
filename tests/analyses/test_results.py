import re
from pathlib import Path

import pandas as pd
import pytest

from interp.analyses import registry
from interp.stats.tables import Tables
from tests.analyses.planted import PLANTED, claims_of, derived, only, planted, results_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("planted"),
]
FIGURES = [chart for name in PLANTED for chart in registry.load(name).figures.values()]


def stored(results, folder, measured):
    for name, table in results.items():
        table.to_parquet(folder / f"{name}.parquet")
    return Tables(folder, measured.info).including(measured.source)


def drawn(tables):
    numbers = {chart: chart.numbers(tables) for chart in FIGURES}
    return {chart.name: chart.draw(frame) for chart, frame in numbers.items() if len(frame)}


def test_planted_signals_are_claimed_and_noise_is_not():
    names = [
        "probe_wrong_auroc",
        "probe_steps_remaining_r2",
        "warning_auroc",
        "warning_fetch",
    ]
    signal, noise = claims_of(derived()), claims_of(derived(0))
    assert [signal[name].verdict for name in names] == ["yes"] * len(names)
    assert "yes" not in [noise[name].verdict for name in names]
    row = only(derived()["warning_scores"], horizon="2 ahead", signal="activations")
    assert signal["warning_auroc"].estimate.estimate == row.estimate


def test_figures_come_from_the_stored_results(tmp_path):
    figures = drawn(stored(derived(), tmp_path, planted()))
    assert list(figures) == [chart.name for chart in FIGURES]
    row = only(derived()["warning_scores"], signal="attention")
    assert any(row.estimate in trace.x for trace in figures["early_warning"].data)


def _wrote_nothing():
    def problems(rows):
        return rows.assign(execution="under", under_cause="no_trace", steps_executed=0)

    def steps(rows):
        return rows.assign(
            **{name: rows[name].mask(rows["step"] > 0) for name in ("start", "written")}
        )

    def at_prompt(rows):
        return rows[rows["step"].fillna(0) == 0]

    changed = dict.fromkeys(["activations", "confidence", "boundary_attention"], at_prompt)
    changed |= {"problems": problems, "steps": steps}
    return planted(0, 24, without=["lens", "decision_tokens", "stop_forecasts"], changed=changed)


def _free_form():
    def problems(rows):
        columns = ["algorithm", "x", "y", "num_steps", "look_back", "execution", "under_cause"]
        return rows.assign(**{name: rows[name].mask(rows["sample"] == 0) for name in columns})

    changed = {"problems": problems, "steps": lambda rows: rows.assign(operands=None)}
    return planted(0, 4, changed=changed)


@pytest.mark.parametrize(
    "tables",
    [
        lambda: Tables({}, {}),
        lambda: planted(1, 1),
        lambda: planted(1, 4),
        lambda: planted(1, 4, failed=3),
        lambda: planted(0, 24, changed={"problems": lambda rows: rows.assign(split="test")}),
        lambda: planted(0, 24, changed={"problems": lambda rows: rows.assign(split="dev")}),
        lambda: planted(0, 24, changed={"problems": lambda rows: rows.assign(error="Refused.")}),
        _wrote_nothing,
        _free_form,
    ],
)
def test_too_little_data_gives_reasons_and_the_same_columns(tables, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.stats.probing._SHUFFLES", 2)
    measured = tables()
    results = results_of(measured)
    for name, table in results.items():
        assert table.dtypes.equals(derived()[name].dtypes)
        assert (table["estimate"].isna() == table["reason"].notna()).all()
    run = stored(results, tmp_path, measured)
    text = " ".join(map(str, claims_of(results).values()))
    assert "It could not be tested whether attention foretells a wrong instruction" in text
    assert not re.search(r"\bnan\b|<NA>|None", text)
    assert ("early_warning" in drawn(run)) == results["warning_scores"]["estimate"].notna().any()


def test_a_model_that_never_stops_early_has_no_warning():
    claims = claims_of(results_of(planted(0, 24, under_rate=0), ["warning"]))
    assert claims["warning_auroc"].reason.startswith("0 test problems have such a fault")


def test_the_manual_names_every_table_and_column():
    page = (Path(__file__).parents[2] / "docs" / "mechanism.md").read_text()
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    columns = pd.concat(derived().values()).columns
    assert {*derived(), *columns} <= named
