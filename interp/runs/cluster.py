"""The same shards on Ray: one model replica per worker, and the run folder on shared storage."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from interp.analyses.framework.work import Settings
from interp.errors import InterpError, import_extra
from interp.fingerprint import is_users
from interp.runs.executor import Executor
from interp.runs.folder import RunFolder
from interp.runs.models import find_checkpoint, open_engine
from interp.runs.plan import Plan
from interp.runs.shards import Shard
from interp.runs.study import Study
from interp.runs.worker import Worker

# How often a dead worker is replaced, and a shard is given to it again.
_TRIES = 3


class Replica:
    """A Ray actor. The model loads on first use, so that a failure reaches the caller as it is."""

    def __init__(self, study: Study, settings: Settings, out: Path):
        self._study, self._settings, self._out = study, settings, out
        self._worker: Worker | None = None

    def describe(self) -> dict[str, Any]:
        if not self._out.is_dir():
            raise InterpError(f"A worker cannot see {self._out}. Use shared storage.")
        return self._load().describe()

    def do(self, shard: Shard) -> int:
        """Returns the tokens that it took."""
        worker = self._load()
        before = worker.engine.tokens_done
        worker.do(shard)
        return worker.engine.tokens_done - before

    def _load(self) -> Worker:
        if self._worker is None:
            engine = open_engine(self._study, find_checkpoint(self._study))
            self._worker = Worker(engine, self._study, self._settings, RunFolder(self._out))
        return self._worker


@contextmanager
def ray_executor(plan: Plan, folder: RunFolder) -> Iterator[Executor]:
    study = plan.study
    if not study.ray_address:
        # Ray reads this as it is imported. It makes a cluster of one machine use loopback.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = import_extra("ray", "ray")
    ours = not ray.is_initialized()
    replicas: list[Any] = []
    try:
        if ours:
            _connect(ray, study.ray_address)
        actor = ray.remote(Replica).options(
            **_resources(study, ray.cluster_resources()),
            max_restarts=_TRIES,
            max_task_retries=_TRIES,
        )
        arguments = _with_absolute_paths(study), plan.settings, folder.path.resolve()
        replicas += [actor.remote(*arguments) for _ in range(study.workers)]
        model, *others = ray.get([replica.describe.remote() for replica in replicas])
        # Cards differ in free memory. Every worker takes the pass size that the run records.
        if any(other | {"pass_size": None} != model | {"pass_size": None} for other in others):
            raise InterpError(
                "The workers differ in weights, device or dtype. Set --device and --dtype."
            )
        tokens: list[int] = []
        with _users_code_by_value(ray, plan):
            yield Executor(
                model, partial(_distribute, ray, replicas, tokens), lambda: ("", sum(tokens))
            )
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, InterpError | OSError) else error from None
    except ray.exceptions.RayActorError as error:
        raise InterpError(
            "A worker kept dying. Finished parts are stored; run again to go on."
        ) from error
    except ConnectionError as error:
        raise InterpError(
            f"Cannot reach the Ray cluster at {study.ray_address}: {error}"
        ) from error
    finally:
        for replica in replicas:
            ray.kill(replica)
        if ours:
            ray.shutdown()


@contextmanager
def _users_code_by_value(ray: Any, plan: Plan) -> Iterator[None]:
    """Send users' analyses with their code, since a worker may not be able to import them."""
    functions: list[Any] = []
    for measure in (analysis.measure for analysis in plan.selection.custom):
        functions += [measure] if callable(measure) else [work.measure for work in measure or ()]
    names = {getattr(getattr(f, "func", f), "__module__", "") for f in functions}
    modules = [sys.modules[name] for name in names if name in sys.modules and is_users(name)]
    with ExitStack() as stack:
        for module in modules:
            ray.cloudpickle.register_pickle_by_value(module)
            stack.callback(ray.cloudpickle.unregister_pickle_by_value, module)
        yield


def _connect(ray: Any, address: str | None) -> None:
    """Join a cluster, or start a local one that contacts no other machine.

    Even with the dashboard and usage statistics off, Ray starts an API server that asks cloud
    metadata addresses where it is running. No option prevents that, and we need no API server.
    """
    with patch.object(ray._private.node.Node, "start_api_server"):
        ray.init(
            address or "local",
            include_dashboard=False,
            logging_level="ERROR",
            log_to_driver=False,
        )


def _resources(study: Study, cluster: dict[str, float]) -> dict[str, int]:
    """An equal share of the GPUs if the model is spread over several, else one; or CPUs alone."""
    cpus, gpus = int(cluster.get("CPU", 0)), int(cluster.get("GPU", 0))
    if not study.server and (study.device.startswith("cuda") or (study.device == "auto" and gpus)):
        if gpus < study.workers:
            raise InterpError(f"{study.workers} workers need as many GPUs; the cluster has {gpus}.")
        return {"num_gpus": gpus // study.workers if study.device_map else 1, "num_cpus": 1}
    # A share has to fit on one node, and Ray cannot be asked for "the rest of a node".
    nodes = max(1, sum(name.startswith("node:") and "__" not in name for name in cluster))
    return {"num_cpus": cpus // nodes // -(-study.workers // nodes)}


def _with_absolute_paths(study: Study) -> Study:
    """A worker's working directory is not ours."""
    places = {name: getattr(study, name) for name in ("model", "tokenizer")}
    local = {n: p for n, p in places.items() if isinstance(p, str | Path) and Path(p).exists()}
    return study.model_copy(update={name: str(Path(p).resolve()) for name, p in local.items()})


def _distribute(
    ray: Any, replicas: Sequence[Any], tokens: list[int], shards: Sequence[Shard]
) -> Iterator[Shard]:
    """Give each idle replica the next shard, and note the `tokens` of each that is done."""
    waiting, idle = list(reversed(shards)), list(replicas)
    running: dict[Any, tuple[Any, Shard]] = {}
    while waiting or running:
        while waiting and idle:
            replica, shard = idle.pop(), waiting.pop()
            running[replica.do.remote(shard)] = replica, shard
        (finished,), _ = ray.wait(list(running))
        tokens.append(ray.get(finished))
        replica, shard = running.pop(finished)
        idle.append(replica)
        yield shard
