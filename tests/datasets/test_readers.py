import csv
import gzip
import json
import random
import tracemalloc

import pytest

from interp.datasets.readers import read_rows
from interp.errors import InterpError, InterpWarning

NAMES = ("question", "answer")
ROWS = [{"question": 'Say "é",\nthen; stop', "answer": "7"}, {"question": "Next", "answer": "8"}]
CELL = '"Say ""é"",\nthen; stop"'
CLEAN = f"question,answer\n{CELL},7\nNext,8\n"
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(path, NAMES, **options)

    return read


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.csv", CLEAN, [2, 4]),
        ("a.csv", "\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 4]),
        ("a.csv", CLEAN.replace("\n", "\r"), [2, 4]),
        ("a.csv", f"sep=;\nquestion;answer\n{CELL};7\nNext;8", [3, 5]),
        ("a.tsv", f"question\tanswer\n{CELL}\t7\nNext\t8", [2, 4]),
        ("a.txt", f"question|answer\n{CELL}|7\nNext|8", [2, 4]),
        ("a.csv", f"Question,,\nMay, June\n\nquestion,answer,\n{CELL},7,\n,,\nNext,8,,", [5, 8]),
        ("a.csv", f'"answer", "question"\n7, {CELL}\n8, Next', [2, 4]),
        ("a.csv", f"question,answer\n{CELL},7\nquestion,answer\nNext,8", [2, 5]),
        ("a.csv", CLEAN.encode("utf-16"), [2, 4]),
        ("a.csv.gz", gzip.compress(CLEAN.encode()), [2, 4]),
        ("a.jsonl", LINES, [1, 2]),
        ("a.json", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"), [2, 4]),
        ("a.json", json.dumps(ROWS, indent=1), [2, 6]),
        ("a", json.dumps(ROWS), [1, 1]),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(read, name, text, lines):
    rows = read(name, text)
    assert [row.fields for row in rows] == ROWS
    assert [int(row.where.split()[-1]) for row in rows] == lines


def test_whatever_the_csv_module_writes_reads_back(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "a.csv"
    for _ in range(200):
        rows = [
            {name: "".join(rng.choices(' ,;|\t"\n\u2028aé7', k=8)) + "z" for name in NAMES}
            for _ in range(3)
        ]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, NAMES, delimiter=rng.choice(",;\t|"))
            writer.writeheader()
            writer.writerows(rows)
        assert [row.fields for row in read_rows(path, NAMES)] == rows


def test_a_plain_tsv_keeps_its_quotation_marks(read):
    rows = read("a.tsv", 'question\tanswer\n"Fine" it is not\t0\n"Open\t1\n')
    assert [row.fields["question"] for row in rows] == ['"Fine" it is not', '"Open']


@pytest.mark.parametrize(
    "rows",
    [
        [["q1", '"Let me think'], ["q2", "2"], ["q3", '3 inches, or 3"'], ["q4", "4"]],
        [['"Open', "1"], ['Shut"', "2"]],
        [['"Open', 'shut"']],
    ],
)
def test_a_stray_quotation_mark_swallows_no_row_of_a_tsv(read, rows):
    text = "".join("\t".join(cells) + "\n" for cells in [NAMES, *rows])
    assert [list(row.fields.values()) for row in read("a.tsv", text)] == rows


def test_indented_code_in_a_quoted_tsv_cell_stays_one_cell(read):
    [row] = read("a.tsv", 'question\tanswer\nq\t"if a:\n\tb"\n')
    assert row.fields["answer"] == "if a:\n\tb"
    [row] = read("a.tsv", '"question"\t"answer"\n"q"\t"a\nb\tc"\n')
    assert row.fields["answer"] == "a\nb\tc"


def test_a_csv_cell_that_may_have_swallowed_rows_is_reported(read):
    with pytest.warns(InterpWarning, match="line 2: a quoted cell has several lines"):
        read("a.csv", 'question,answer\nq1,"Hm\nq2,2\nq3,3"\n')


def test_a_file_from_windows_is_read_with_a_notice(read):
    with pytest.warns(InterpWarning, match="read as windows-1252"):
        assert [row.fields for row in read("a.csv", CLEAN.encode("cp1252"))] == ROWS


@pytest.mark.parametrize(("name", "text"), [("a.csv", CLEAN), ("a.jsonl", LINES)])
@pytest.mark.parametrize("sound", ["−7", "2 × 3", "café", "答案是八", "“−7”"])
def test_a_cut_character_is_refused_with_its_line(read, name, text, sound):
    content = text.replace("7", sound).encode().replace(b"Next", "−".encode()[:2])
    with pytest.raises(InterpError, match=f"line {text.count(chr(10))}: a character is cut"):
        read(name, content)


def test_windows_text_that_is_in_part_valid_utf8_is_still_read(read):
    with pytest.warns(InterpWarning, match="read as windows-1252"):
        [row] = read("a.csv", "question,answer\n„Fuß“,7".encode("cp1252"))
    assert row.fields["question"] == "„Fuß“"


def test_a_table_is_read_in_a_few_times_its_size(read):
    cell = '"' + "a line, of a thought\n" * 200 + '"'
    content = ("question,answer\n" + f"{cell},7\n" * 200 + ",\n" * 20_000).encode()
    tracemalloc.start()
    rows = read("a.csv", content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rows) == 200
    assert peak < 5 * len(content)


def test_no_cell_is_lost(read):
    [row] = read("a.csv", f",question,answer,note,note\n0,{'q' * 200_000},7,a,b")
    assert row.fields == {
        "column_1": "0",
        "question": "q" * 200_000,
        "answer": "7",
        "note": "a",
        "note.2": "b",
    }


def test_a_table_with_no_header_takes_the_default(read):
    rows = read("a.csv", f"{CELL},7\nNext,8\n", default_header=NAMES)
    assert [row.fields for row in rows] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", f"{CLEAN}One, two,9", "a.csv, line 5: 3 cells under a header of 2"),
        ("a.csv", f'{CLEAN}"Open,9\nMore,1', "line 5: a quoted cell is not closed"),
        ("a.csv", "question,answer,answer\nq,1,2", "two columns are named 'answer'"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "unfinished gzip"),
        ("a.parquet", b"PAR1 and no more", "unfinished Parquet"),
        ("a.eval", b"PK\3\4 and no more", "unfinished archive"),
        ("a.csv", "question,answer\nq,1".encode("utf-16-le"), "not UTF-8"),
        ("a.csv", "question,answer\n", "has no rows"),
        ("a.csv", "", "has no rows"),
        ("a.json", "[]", "has no rows"),
        ("a.jsonl", f'{LINES}{{"question": \n{LINES}', "line 3: the row is not valid JSON"),
        ("a.jsonl", f"{LINES}[1]", "line 3: a row must be a JSON object"),
        ("a.jsonl", '{"answer": 1, "answer": 2}', "'answer' appears twice"),
        pytest.param("a.jsonl", '{"a":' * 100_000, "line 1: the row is not valid", id="deep"),
        pytest.param("a.jsonl", f'{{"a": {"9" * 5000}}}', "line 1: the row is not", id="digits"),
        ("a.json", json.dumps(ROWS)[:-1], "expected the JSON array's"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(InterpError, match=cause):
        read(name, content)


def test_a_missing_or_oversized_file_is_refused(read, tmp_path):
    with pytest.raises(InterpError, match="No such file"):
        read_rows(tmp_path / "none.csv", NAMES)
    with pytest.raises(InterpError, match="over the limit"):
        read("a.csv", CLEAN, limit=10)
    with pytest.raises(InterpError, match="over the limit"):
        read("a.csv.gz", gzip.compress(CLEAN.encode() * 100), limit=1000)
