import pytest

from interp.runs import reporting
from interp.runs.worker import Worker


@pytest.fixture
def unsummarized(monkeypatch):
    """Skip the statistics and the page, which take longer than measuring a small model."""
    monkeypatch.setattr(reporting, "analyze", lambda *_: ({}, {}))
    monkeypatch.setattr(reporting, "render_report", lambda *_: "")


@pytest.fixture
def computed(monkeypatch):
    """The `(work, problem)` pairs that runs compute from now on."""
    pairs, do = [], Worker.do

    def counting(self, part):
        missing = part.missing(self.folder.receipt(part.name))
        pairs.extend((asked.work.name, name) for asked, due in missing for name in due)
        do(self, part)

    monkeypatch.setattr(Worker, "do", counting)
    return pairs
