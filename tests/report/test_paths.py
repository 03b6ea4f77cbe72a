"""A page names no folder of the user's."""

from pathlib import Path

import pytest

import interp
from interp.report.comparison import render_comparison
from interp.report.paths import Shortener
from interp.stats.tables import Tables
from tests.report.runs import finished, report, summarize
from tests.stats.simulated import simulated_run

HOMES = ["/home/ada o'neil/búho & co", r"C:\Users\ada o'neil\búho & co"]


def shortener(**study):
    return Shortener([Tables({}, {"study": study})])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/ada/mine.py:measure", "…/mine.py:measure"),
        ("It failed (/srv/ada/x.py, line 3).", "It failed (…/x.py, line 3)."),
        ("No such file: '/srv/ada king/x.csv'", "No such file: '…/x.csv'"),
        ("path=~/ada/x and file:///srv/ada/y", "path=…/x and …/y"),
        (r'["D:\\ada\\x.txt"]', '["…/x.txt"]'),
        ("/home/ada king/study/rows.csv", "…/rows.csv"),
        ("Beside /home/ada king/other/x.txt", "Beside …/x.txt"),
        ("In /home/ada king.", "In …/."),
    ],
)
def test_an_absolute_path_keeps_its_last_part(text, expected):
    assert shortener(data="/home/ada king/study/rows.csv").prose(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://127.0.0.1:8000/v1/completions",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "steps3/look_back2/0",
        "(a + b)/2/3 and 4 / 2 / 1",
        "<answer>1</answer>/<b>",
        r"\frac{1}{2}\cdot\pi",
    ],
)
def test_other_text_stays(text):
    assert shortener().prose(text) == text


def test_a_response_may_speak_of_paths():
    data = {"text": "Run /usr/bin/env on /home/ada/x.", "error": "No /usr/bin/env."}
    assert shortener(data="/home/ada/rows.csv").data(data) == {
        "text": "Run /usr/bin/env on …/x.",
        "error": "No …/env.",
    }


@pytest.mark.slow
@pytest.mark.parametrize("home", HOMES)
def test_neither_a_report_nor_a_comparison_names_a_folder(home):
    def run(name):
        frames, info = simulated_run(4, layers=2)
        problems = frames["problems"].assign(task=f"{home}/task.py:mine", family=None)
        problems["error"] = [f"Cannot open {home}/cache/x, nor /mnt/secret/y.", None, None, None]
        info |= {
            "model": info["model"] | {"name": f"{home}/{name}"},
            "study": {"template": f"{home}/{name}.txt", "analyses": [f"{home}/a.py:f", name]},
            "notices": [f"{home}/rows.csv has an empty row. See {interp.__file__}."],
        }
        return finished({"problems": problems}, info)

    runs = {name: run(name) for name in ("first", "second")}
    summaries = {name: summarize(tables) for name, tables in runs.items()}
    for page in (report(runs["first"]), render_comparison(runs, summaries)):
        assert "…/first.txt" in page and "Cannot open …/x, nor …/y." in page
        secrets = ("neil", "búho", r"b\u00faho", "mnt/secret", str(Path(interp.__file__).parent))
        assert [secret for secret in secrets if secret in page] == []
