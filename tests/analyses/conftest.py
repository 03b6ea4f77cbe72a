import pytest

from interp.stats import learners


@pytest.fixture
def few_trees(monkeypatch):
    """Most of a fit's time is overhead per tree, and planted signals need few."""
    monkeypatch.setattr(learners, "TREES", 5)
