"""Shares and shards, with no cluster. `test_resume.py` runs a real one."""

from types import SimpleNamespace

import pytest

from interp.errors import InterpError
from interp.runs.cluster import _distribute, _resources
from interp.runs.study import Study


@pytest.mark.parametrize(
    ("counts", "workers", "share"),
    [([8, 8], 1, 8), ([8, 8], 3, 4), ([8, 8], 4, 4), ([0, 8, 2], 2, 4), ([3, 3], 6, 1)],
)
def test_every_workers_share_fits_on_one_node(counts, workers, share):
    study = Study(workers=workers, device_map="auto")
    assert _resources(study, [{"GPU": count} for count in counts])["num_gpus"] == share
    assert _resources(study, [{"CPU": count} for count in counts]) == {"num_cpus": share}


def test_more_workers_than_gpus_are_refused():
    with pytest.raises(InterpError, match="the cluster has 2"):
        _resources(Study(workers=3), [{"GPU": 2}])


class Death(Exception):
    pass


def replica(placed=True, dies=False):
    """A function stands in for Ray's reference. It `ends` only if its replica is placed."""

    def method(fails):
        def remote(*_):
            def result():
                if fails:
                    raise Death
                return 0

            result.ends = placed
            return result

        return SimpleNamespace(remote=remote)

    return SimpleNamespace(ready=method(False), do=method(dies))


RAY = SimpleNamespace(
    wait=lambda calls: ([call for call in calls if call.ends][:1], None),
    get=lambda call: call(),
    kill=lambda _: None,
    exceptions=SimpleNamespace(RayActorError=Death, OutOfMemoryError=Death),
)


def test_no_shard_waits_for_a_replica_that_has_no_node():
    replicas = [replica(dies=True), replica()]
    for stage in ("abcd", "ef"):
        done = _distribute(RAY, lambda: replica(placed=False), replicas, [], stage)
        assert sorted(done) == list(stage)


def test_a_replica_that_keeps_dying_ends_the_run():
    with pytest.raises(Death):
        list(_distribute(RAY, lambda: replica(dies=True), [replica(dies=True)], [], "a"))
