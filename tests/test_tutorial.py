"""The tutorial's code runs from top to bottom, on a known model and a smaller study."""

import re
import shutil
from pathlib import Path

import pytest

import interp
from interp.model.known import find_model
from interp.runs import runner

ROOT = Path(__file__).parents[1]
# From the page's model of 32 layers, which does arithmetic, to `quitter`, which has four.
SMALLER = {
    r"HuggingFaceTB/[\w-]+": Path(find_model("quitter")).as_posix(),
    r"steps=7, n=28.*tested_steps=3": "steps=10, n=8, examples=0, tested_steps=2",
    r"\bsteps=(?=\d)": "family='variables', steps=",
    r"layer=24, head=10": "layer=2, head=0",
    r"range\(2\d, 32\)": "range(2, 4)",
    r"n=5": "n=2",
    r"step % 2": "step % 4",
}


@pytest.mark.slow
def test_the_tutorial_makes_all_its_pictures(tmp_path, monkeypatch):
    pytest.importorskip("peft")
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    for pattern, replacement in SMALLER.items():
        code = re.sub(pattern, replacement, code)
    shutil.copytree(ROOT / "data/samples", tmp_path / "data/samples")
    monkeypatch.chdir(tmp_path)
    # With no pages or stored summaries, a run is analyzed only when the tutorial reads it.
    monkeypatch.setattr(runner, "write_results", lambda *_: None)
    monkeypatch.setattr(interp.Comparison, "report", lambda *_: None)
    # Writing images has its own test, and takes a browser.
    saved = {}
    monkeypatch.setattr(interp, "save", lambda result, name, **_: saved.update({name: result}))
    exec(code, names := {})

    assert list(saved) == re.findall(r"\(figures/tutorial/(\w+\.png)\)", page) and len(saved) == 8
    for result in saved.values():
        assert len(result.data) and result.figure().layout.title.text
    assert set(names["attention"].data["execution"]) == {"exact", "under"}
    assert set(names["curves"].parts_at.values()) == {2}
    assert saved["fetches.png"].figure().layout.yaxis.title.text == "Share where leads is true"
    colors = [
        {line.name: line.line.color for line in saved[name].figure().data if line.line.color}
        for name in ("checkpoints.png", "difference.png")
    ]
    assert colors[0] == colors[1]
