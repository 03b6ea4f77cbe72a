import re
import sys

import pandas as pd
import pytest

from interp.charts.paper import COLUMN, PAGE, for_paper, usual_width
from interp.errors import InterpError
from interp.report.export import export_figures, save
from interp.report.figures import figure, figure_names, figure_numbers
from interp.stats.tables import Tables
from tests.report.runs import free_form, standard

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("standard")]


@pytest.fixture
def one_figure():
    return Tables({"problems": free_form().read("problems")}, {})


def test_csv_holds_each_figures_numbers_and_needs_no_kaleido(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    paths = export_figures(tables := free_form(), tmp_path / "new", ["csv"])
    assert [path.stem for path in paths] == figure_names(tables)
    stored = pd.read_csv(tmp_path / "new" / "necessity_by_position.csv")
    numbers = figure_numbers(tables, "necessity_by_position")
    pd.testing.assert_frame_equal(stored, numbers, check_dtype=False)


def test_text_cannot_become_a_formula(tmp_path, one_figure):
    export_figures(dict.fromkeys(["=1+1", "@a", "-b", "plain"], one_figure), tmp_path, ["csv"])
    names = pd.read_csv(tmp_path / "compare_measures.csv")["run"]
    assert names.tolist() == ["'=1+1", "'@a", "'-b", "plain"]


def test_images_in_every_format(tmp_path, one_figure, chromium):
    paths = export_figures(one_figure, tmp_path, ["png", "pdf", "svg"])
    files = {path.suffix: path.read_bytes() for path in paths}
    assert set(files) == {".csv", ".png", ".pdf", ".svg"}
    assert files[".png"].startswith(b"\x89PNG") and files[".pdf"].startswith(b"%PDF")
    assert b"first answer right" in files[".svg"]


def test_a_saved_figure_is_a_column_wide_and_replaces_no_other_file(tmp_path, chromium):
    panels = figure(standard(), "execution_by_length")
    assert panels.layout.title.text == "Execution by length and look-back"
    page = save(panels, tmp_path / "a.pdf").read_bytes()
    assert float(re.search(rb"MediaBox \[0 0 (\S+)", page)[1]) / 72 == pytest.approx(3.3, abs=0.02)
    grids = [for_paper(panels, inches).layout.grid for inches in (COLUMN, PAGE)]
    assert [(grid.rows, grid.columns) for grid in grids] == [(3, 1), (1, 3)]
    assert usual_width(figure(standard(), "necessity_associations")) == PAGE

    (mine := tmp_path / "mine.svg").write_text("<svg/>")
    for path, width, cause in [
        (mine, 3, "left as it is"),
        ("a.gif", 3, ".pdf"),
        (mine, 600, "inch"),
    ]:
        with pytest.raises(InterpError, match=cause):
            save(panels, path, width)


def test_refusals_name_their_cause(tmp_path, one_figure, monkeypatch):
    with pytest.raises(InterpError, match="no format 'gif'"):
        export_figures(one_figure, tmp_path, ["gif"])
    (tmp_path / "file").touch()
    with pytest.raises(InterpError, match="Cannot write"):
        export_figures(one_figure, tmp_path / "file", ["csv"])
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "absent"))
    with pytest.raises(InterpError, match="needs Chrome or Chromium"):
        export_figures(one_figure, tmp_path, ["png"])
    monkeypatch.setitem(sys.modules, "kaleido", None)
    with pytest.raises(InterpError, match=r"\[export\]"):
        export_figures(one_figure, tmp_path, ["png"])
