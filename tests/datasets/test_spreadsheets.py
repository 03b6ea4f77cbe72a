import re
from datetime import datetime
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from interp.datasets.sources import load_problems
from interp.errors import InterpError, InterpWarning


def answers(path):
    return [problem.answer for problem in load_problems(None, path)]


def table(folder, separator, *cells):
    path = folder / "a.csv"
    path.write_text(f"question{separator}answer\n" + "".join(f"q{separator}{c}\n" for c in cells))
    return path


def workbook(folder, *cells):
    """Each cell is a value and its number format. The table is on the second sheet."""
    book = Workbook()
    sheet = book.create_sheet("Sums")
    for row in (["Our questions"], [], [None, "Question", "Answer"]):
        sheet.append(row)
    for value, shown_as in cells:
        sheet.append([None, "One,\ntwo?", value])
        sheet.cell(sheet.max_row, 3).number_format = shown_as
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


@pytest.mark.parametrize(
    ("separator", "cell"),
    [
        *[(";", "1.250"), (";", "1.250.000"), ("\t", "1.250"), (",", "1.23457E+11")],
        *[(",", "4-Mar"), (",", "Mar-25"), (";", "03. Apr"), (",", "3/4/2026"), (",", "03:04:00")],
        (",", "#NAME?"),
    ],
)
def test_a_rewritten_answer_is_refused_and_quoted(tmp_path, separator, cell):
    with pytest.raises(InterpError) as refusal:
        answers(table(tmp_path, separator, r"3\sqrt{2}", cell))
    assert f"line 3: the answer {cell!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ["1.250", "1E+03", "6.02e23"], [1.25, 1000, 6.02e23]),
        (",", ["1.23456789012E+11"], [123456789012]),
        (";", ["1.250", "2.5"], [1.25, 2.5]),
        ("\t", ["3.142"], [3.142]),
        (",", ["3/4/2026", "12/25/1937"], ["3/4/2026", "12/25/1937"]),
        (",", ["March", "1969-07-20"], ["March", "1969-07-20"]),
    ],
)
def test_answers_that_only_resemble_those_are_read(tmp_path, separator, cells, values):
    assert answers(table(tmp_path, separator, *cells)) == values


def test_a_workbook_gives_the_values_that_were_typed(tmp_path):
    cells = [(123456789012, "0.00E+00"), (0.1 + 0.2, "General"), (0.07, "0%"), ("3/4", "@")]
    path = workbook(tmp_path, *cells)
    assert answers(path) == [123456789012, 0.3, 7, 0.75]
    assert load_problems(None, path)[0].question == "One,\ntwo?"


def test_a_workbooks_date_is_an_answer_unless_it_was_a_fraction(tmp_path):
    assert answers(workbook(tmp_path, (datetime(2026, 3, 4), "yyyy-mm-dd"))) == ["2026-03-04"]
    with pytest.raises(InterpError, match="row 4: the answer '04-Mar'"):
        answers(workbook(tmp_path, (datetime(2026, 3, 4), "d-mmm")))


def test_other_sheets_are_named_and_a_damaged_workbook_is_refused(tmp_path):
    book, path = Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Notes"])
    sheet = book.create_sheet("Sums")
    sheet.append(["question", "answer"])
    sheet.append(["q", 4])
    book.save(path)
    with pytest.warns(InterpWarning, match="'Sums' is read, and not 'Sheet'"):
        assert answers(path) == [4]
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InterpError, match="Cannot read the workbook"):
        answers(path)


@pytest.mark.parametrize(
    ("saved", "is_stale", "answer"), [("", 0, None), ("0", 1, None), ("0", 0, 0), ("4", 1, 4)]
)
def test_a_formula_is_read_only_if_it_was_computed(tmp_path, saved, is_stale, answer):
    path = tmp_path / "b.xlsx"
    with ZipFile(workbook(tmp_path, ("=2+2", "General"))) as old, ZipFile(path, "w") as new:
        for name in old.namelist():
            xml = re.sub(r"</f><v ?/?>(</v>)?", f"</f><v>{saved}</v>", old.read(name).decode())
            new.writestr(name, xml.replace('OnLoad="1"', f'OnLoad="{is_stale}"'))
    if answer is None:
        with pytest.raises(InterpError, match="cell C4 of the sheet 'Sums' has a formula"):
            answers(path)
    else:
        assert answers(path) == [answer]
