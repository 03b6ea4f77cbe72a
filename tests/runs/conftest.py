from functools import cache

import pytest

import interp
from interp.analyses.registry import NAMES
from interp.runs import reporting
from interp.runs.worker import Worker
from tests.runs.small import RELEASED


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    """Today's run of a study of the first release. `procedures` gets every analysis there is."""

    @cache
    def run(study):
        more = {"analyses": list(NAMES)} if study == "procedures" else {}
        out = tmp_path_factory.mktemp(study)
        return interp.run(RELEASED / f"{study}.toml", out=out, progress=False, **more)

    return run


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
