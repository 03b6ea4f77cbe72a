import pytest

from interp.runs import reporting
from interp.runs.worker import Worker


@pytest.fixture
def unsummarized(monkeypatch, unreported):
    """Skip the statistics and the page, which take longer than measuring a small model."""
    monkeypatch.setattr(reporting, "analyze", lambda *_: ({}, {}))


@pytest.fixture
def computed(monkeypatch):
    """The `(work, problem)` pairs that runs compute from now on."""
    pairs, do = [], Worker.do

    def counting(self, shard):
        missing = shard.missing(self.folder.manifest(shard.name))
        pairs.extend((asked.work.name, name) for asked, due in missing for name in due)
        return do(self, shard)

    monkeypatch.setattr(Worker, "do", counting)
    return pairs
