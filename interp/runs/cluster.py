"""The same shards on Ray: one model replica per worker, and the run folder on shared storage."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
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

# How often a dead worker is replaced in one stage of a run.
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

    def ready(self) -> int:
        """Answers once the replica has a place on a node. That takes no tokens."""
        return 0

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
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        actor = ray.remote(Replica).options(**_resources(study, nodes))
        arguments = _with_absolute_paths(study), plan.settings, folder.path.resolve()
        start = partial(actor.remote, *arguments)
        replicas += [start() for _ in range(study.workers)]
        model, *others = ray.get([replica.describe.remote() for replica in replicas])
        # Cards differ in free memory. Every worker takes the pass size that the run records.
        if any(other | {"pass_size": None} != model | {"pass_size": None} for other in others):
            raise InterpError(
                "The workers differ in weights, device or dtype. Set --device and --dtype."
            )
        tokens: list[int] = []
        with _users_code_by_value(ray, plan):
            distribute = partial(_distribute, ray, start, replicas, tokens)
            yield Executor(model, distribute, lambda: ("", sum(tokens)))
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, InterpError | OSError) else error from None
    except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
        raise InterpError(
            "A worker died while loading, or kept dying. Finished parts are stored; run again to "
            "go on."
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


def _resources(study: Study, nodes: Sequence[dict[str, float]]) -> dict[str, int]:
    """An equal share of the GPUs if the model is spread over several, else one; or CPUs alone."""

    def share(resource: str) -> int:
        """The most that every worker can have, each within one node."""
        counts = [int(node.get(resource, 0)) for node in nodes]
        sizes = range(1, max(counts) + 1)
        return max((n for n in sizes if sum(c // n for c in counts) >= study.workers), default=0)

    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if not study.server and (study.device.startswith("cuda") or (study.device == "auto" and gpus)):
        if gpus < study.workers:
            raise InterpError(f"{study.workers} workers need as many GPUs; the cluster has {gpus}.")
        # It claims no CPU, of which a node may offer fewer than it has GPUs.
        return {"num_gpus": share("GPU") if study.device_map else 1, "num_cpus": 0}
    return {"num_cpus": share("CPU")}


def _with_absolute_paths(study: Study) -> Study:
    """A worker's working directory is not ours."""
    places = {name: getattr(study, name) for name in ("model", "tokenizer")}
    local = {n: p for n, p in places.items() if isinstance(p, str | Path) and Path(p).exists()}
    return study.model_copy(update={name: str(Path(p).resolve()) for name, p in local.items()})


def _distribute(
    ray: Any,
    start: Callable[[], Any],
    replicas: list[Any],
    tokens: list[int],
    shards: Sequence[Shard],
) -> Iterator[Shard]:
    """Give each idle replica the next shard, and note the `tokens` of each that is done.

    A replica counts as idle only once it has answered. After a node's death there may be no room
    for its replacement, and a shard that waited for that one would wait for ever.
    """
    waiting, left, deaths = list(reversed(shards)), len(shards), [0] * len(replicas)
    idle: list[int] = []
    running: dict[Any, tuple[int, Shard | None]]
    running = {replica.ready.remote(): (n, None) for n, replica in enumerate(replicas)}
    while left:
        while waiting and idle:
            number, shard = idle.pop(), waiting.pop()
            running[replicas[number].do.remote(shard)] = number, shard
        (finished,), _ = ray.wait(list(running))
        number, done = running.pop(finished)
        try:
            tokens.append(ray.get(finished))
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            deaths[number] += 1
            if deaths[number] > _TRIES:
                raise
            ray.kill(replicas[number])
            replicas[number] = start()
            running[replicas[number].ready.remote()] = number, None
            waiting += [done] if done else []
            continue
        idle.append(number)
        if done:
            left -= 1
            yield done
