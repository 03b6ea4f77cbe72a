import pandas as pd
import pytest

from interp.analyses.signals.attention.summary import attention_drops, by_head
from interp.analyses.signals.lens.summary import formation_table
from interp.charts import sampling
from interp.stats import tables as tables_module
from interp.stats.layers import bands, by_layer
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run, simulated_tables


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        ([900, 5, 40, 9, 0, 0], [3, 2, 0]),
        ([0, 0, 0, 0, 0, 0], [-1, -1, -1]),
        ([900, 0, 0, 0, 0, 1], [None, 0, 0]),
        ([900, 3, 3, 3, 3, 10], [None, None, 0]),
        ([900, 90, 90, 90, 90, 10], [None, None, None]),
        ([None, 50, None, 0, None, 0], [2, 2, 2]),
    ],
)
@pytest.mark.slow
def test_formation_is_the_first_layer_from_which_the_rank_stays_low(ranks, expected):
    frames, info = simulated_run(1)
    lens = pd.DataFrame({"layer": range(-1, 5), "rank": pd.array(ranks)}).assign(
        problem_id=frames["problems"]["problem_id"][0], step=2, lens="logit", target="written"
    )
    table = formation_table(Tables({"problems": frames["problems"], "lens": lens}, info))
    found = table[["layer_top1", "layer_top10", "first_top10"]].iloc[0]
    assert [None if pd.isna(layer) else layer for layer in found] == expected


def test_the_answer_forms_once_per_problem_with_a_null_step():
    table = formation_table(simulated_tables(5, formation_layer=3))
    written = table[table["target"] == "written"]
    assert written["step"].isna().sum() == 5
    assert set(zip(written.layer_top1, written.layer_top10, strict=True)) == {(3, 2)}
    assert table.loc[table["target"] == "decoy", "layer_top1"].isna().all()


def test_bands_are_thirds_of_the_layers_that_exist():
    thirds = bands(range(-1, 32))
    assert [(band[0], band[-1]) for band in thirds.values()] == [(0, 9), (10, 21), (22, 31)]
    assert bands([3, 7, 11]) == {"early": [3], "middle": [7], "late": [11]}
    assert bands([0]) == {"late": [0]}


def test_the_attention_drop_is_the_relative_fall_of_the_mass_on_all_steps():
    rows = pd.DataFrame(
        {
            "problem_id": ["a"] * 6 + ["b"] * 3,
            "layer": [1, 3, 5] * 3,
            "mass": [0.3, 0.9, 0.05, 0.1, 0.0, 0.05, 0.0, 0.1, 0.1],
            "shuffled_mass": [0.1, 0.1, 0.2, 0.1, 0.1, 0.1, None, None, None],
        }
    )
    drops = attention_drops(Tables({"answer_attention": rows}, {}))
    assert drops.loc["a"].tolist() == pytest.approx([0.75, -0.5])
    assert drops.loc["b"].isna().all()


def test_reading_in_pieces_gives_the_same_means(tmp_path, monkeypatch):
    rows = simulated_run(6, 2, 1)[0]["step_attention"].sample(frac=1, random_state=0)
    (tmp_path / "step_attention.parquet").mkdir()
    for part in range(5):
        rows.iloc[part::5].to_parquet(tmp_path / f"step_attention.parquet/{part}.parquet")
    monkeypatch.setattr(tables_module, "_CHUNK_ROWS", 30)
    found = by_layer(Tables(tmp_path, {}), "step_attention", "mass", ["problem_id", "source"])
    expected = rows.pivot_table("mass", ["problem_id", "source"], "layer")
    assert found.index.tolist() == expected.index.tolist()
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-5)


def test_a_large_runs_heads_are_read_for_a_sample_of_whole_problems(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_STEPS", 18)
    mass = by_head(simulated_tables(12, 2, 3, lengths=(3,), under_rate=0), "instruction")
    assert mass.shape == (18, 6)
