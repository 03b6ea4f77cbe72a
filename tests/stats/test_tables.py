import pandas as pd

from interp.stats.responses import responses
from interp.stats.tables import Tables


def test_what_is_remembered_follows_the_files_and_cannot_be_spoiled(tmp_path):
    def store(part, *names):
        rows = pd.DataFrame({"problem_id": names, "source_id": names}, dtype="string")
        rows.to_parquet(tmp_path / f"problems.parquet/{part}.parquet")

    (tmp_path / "problems.parquet").mkdir()
    tables = Tables(tmp_path, {})
    store(0)
    assert "problems" not in tables
    store(0, "a")
    for _ in range(3):
        rows = responses(tables)
        assert rows["source_id"].tolist() == ["a"]
        rows.loc["a", "source_id"] = "spoiled"
    store(1, "b")
    assert responses(tables).index.tolist() == ["a", "b"]
    store(0, "c", "d")
    assert responses(tables).index.tolist() == ["c", "d", "b"]


def test_a_column_with_no_value_matches_none_and_nothing_else():
    tables = Tables({"problems": pd.DataFrame({"problem_id": ["a"], "error": [None]})}, {})
    for column in ("error", "absent"):
        assert len(tables.read("problems", ["problem_id"], **{column: [None]})) == 1
        assert tables.read("problems", ["problem_id"], **{column: ["timeout"]}).empty
