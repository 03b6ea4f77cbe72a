import re
from pathlib import Path

import pandas as pd
import pytest

from interp.analyses import registry
from interp.analyses.framework import catalog
from interp.stats.tables import Tables
from tests.analyses.planted import PLANTED, derived, only, planted, results_of
from tests.scripted import SCHEMAS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("planted"),
    pytest.mark.usefixtures("few_trees"),
]
MEASURES = ["graph_auroc", "necessity_spearman", "warning_auroc", "repaired_share"]
SIGNALS = ["lens", "edge_attention", "knockout", "patching", "edit_effects", "step_attention"]


FIGURES = [chart for name in PLANTED for chart in registry.load(name).charts]


def sentences(tables):
    results = [
        result
        for result in catalog.declared("results")
        if result.sentences and result.name in tables
    ]
    return [text for result in results for text in result.sentences(tables.read(result.name))]


def stored(results, folder, measured):
    for name, table in results.items():
        table.to_parquet(folder / f"{name}.parquet")
    return Tables(folder, measured.info).including(measured.source)


def drawn(tables):
    numbers = {chart: chart.numbers(tables) for chart in FIGURES}
    return {chart.name: chart.draw(frame) for chart, frame in numbers.items() if len(frame)}


def test_findings_are_the_headline_rows():
    results = derived()
    assert list(results["findings"]["measure"]) == MEASURES
    assert not set(results) & set(SCHEMAS)
    finding = only(results["findings"], measure="warning_auroc")
    row = only(results["warning_scores"], horizon="2 ahead", chosen=True)
    for column in ("estimate", "low", "high", "baseline", "n"):
        assert getattr(finding, column) == getattr(row, column)
    assert results["findings"]["reason"].isna().all()


def test_only_the_named_analyses_run_and_they_repeat_exactly():
    assert results_of(planted(), ["lens"]) == {}
    again = results_of(planted(), ["patching", "lens"])
    assert list(again) == ["patching_effects"]
    assert again["patching_effects"].equals(derived()["patching_effects"])


def test_sentences_and_figures_come_from_the_stored_results(tmp_path):
    tables = stored(derived(), tmp_path, planted())
    texts = sentences(tables)
    assert all("n = " in text and ("95% CI" in text or "no spread" in text) for text in texts)
    row = only(derived()["repair_effects"], headline=True)
    assert any(text.startswith(f"Steering brings {row.estimate:.0%}") for text in texts)
    figures = drawn(tables)
    assert list(figures) == [chart.name for chart in FIGURES]
    assert any(row.estimate in trace.y for trace in figures["repair"].data)


def test_a_null_result_is_said_to_be_one():
    texts = sentences(Tables(derived(0), {}))
    (text,) = [text for text in texts if text.startswith("2 steps before")]
    assert "no clear difference" in text
    least = only(derived(0)["findings"], measure="warning_auroc").detectable
    assert f"could have shown a difference of {least:.2f} or more" in text
    assert all(t.count("no clear") == t.count("could have shown") for t in texts)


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
    return planted(0, 24, without=[*SIGNALS, "reruns"], changed=changed)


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
    monkeypatch.setattr("interp.analyses.signals.probes.summary._FLAG_SHUFFLES", 2)
    measured = tables()
    results = results_of(measured)
    for name, table in results.items():
        assert table.dtypes.equals(derived()[name].dtypes)
        assert (table["estimate"].isna() == table["reason"].notna()).all()
    assert list(results["findings"]["measure"]) == MEASURES
    assert results["findings"].iloc[:3]["estimate"].isna().all()
    run = stored(results, tmp_path, measured)
    text = " ".join(sentences(run))
    assert "Early warning two steps before the stop is not estimable: " in text
    assert not re.search(r"\bnan\b|<NA>|None", text)
    assert "early_warning" not in drawn(run)


def test_a_model_that_never_stops_early_has_no_warning_and_nothing_to_repair():
    findings = results_of(planted(0, 24, under_rate=0), ["warning", "repair"])["findings"]
    assert findings["estimate"].isna().all()
    assert all(reason.startswith("0 under-executed") for reason in findings["reason"])


def test_the_manual_names_every_table_and_column():
    page = (Path(__file__).parents[2] / "docs" / "mechanism.md").read_text()
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    columns = pd.concat(derived().values()).columns
    assert {*derived(), *columns} <= named
