"""A study on two Ray nodes, of which one is killed, held against the tables of one process.

sudo python experiments/two_nodes.py

It needs Linux, root and iproute2. Each node is a network namespace, joined to the other by a veth
pair and to nothing else, and both are removed afterwards. A node has room for one worker, so the
dead one's cannot be replaced: the other has to take over its part.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd

# These addresses are reserved for examples, so no machine has them.
HEAD, OTHER = "192.0.2.1", "192.0.2.2"
NAMESPACES = {address: f"interp-{os.getpid()}-{address[-1]}" for address in (HEAD, OTHER)}
STUDY = (
    "--model faithful --family variables --steps 4 --n 24 --examples 0 --batch-size 2 "
    "--device cpu --dtype float32 --analyses necessity,lens,attention,attribution"
)
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without this, a process that has no address yet finds its own by a route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_raylet_start_wait_time_s": "180",
    "HF_HUB_OFFLINE": "1",
    # The number of threads changes the last bits of a sum.
    "OMP_NUM_THREADS": "1",
}


def ip(arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments.split()], text=True)


def kill_node(address: str) -> None:
    """End every process in a namespace of ours at once, as a power cut would."""
    for pid in ip(f"netns pids {NAMESPACES[address]}").split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


@contextmanager
def network() -> Iterator[None]:
    with ExitStack() as stack:
        for address, name in NAMESPACES.items():
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            stack.callback(kill_node, address)
        head, other = NAMESPACES.values()
        ip(f"-n {head} link add wire type veth peer name wire netns {other}")
        for address, name in NAMESPACES.items():
            ip(f"-n {name} address add {address}/30 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield


def python_on(address: str, *arguments: object) -> subprocess.Popen[bytes]:
    command = ["ip", "netns", "exec", NAMESPACES[address], sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | ENVIRONMENT, stdout=subprocess.DEVNULL)


def start_node(address: str, scratch: str) -> None:
    """`ray start`, without the API server, which asks cloud metadata addresses where it runs."""
    from ray._private import node, ray_constants, services
    from ray.scripts.scripts import start

    head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={scratch}/ray"]
    options = [f"--node-ip-address={address}", "--num-cpus=1", "--disable-usage-stats"]
    options += ["--object-store-memory=80000000"]
    with (
        patch.object(node.Node, "start_api_server"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", True),
        patch.object(services, "node_ip_address_from_perspective", return_value=address),
    ):
        start([*options, *(head if address == HEAD else [f"--address={HEAD}:6379"])])


def finish(process: subprocess.Popen[bytes]) -> None:
    if process.wait(timeout=900):
        raise SystemExit(f"This failed: {process.args}")


def wait_until(condition: Callable[[], bool], study: subprocess.Popen[bytes]) -> None:
    while not condition():
        if study.poll() is not None:
            raise SystemExit("The study ended before a node could be killed.")
        time.sleep(0.05)


def is_working(address: str) -> bool:
    """Ray puts the method that an actor is running in its process's title."""
    for pid in ip(f"netns pids {NAMESPACES[address]}").split():
        with suppress(OSError):
            if b"ray::Replica.do" in Path(f"/proc/{pid}/cmdline").read_bytes():
                return True
    return False


def compare(actual: Path, expected: Path) -> None:
    names = sorted(path.name for path in expected.glob("*.parquet"))
    assert names and names == sorted(path.name for path in actual.glob("*.parquet"))
    rows = 0
    for name in names:
        ours, theirs = (pd.read_parquet(folder / name) for folder in (actual, expected))
        # What a worker finds in its cache can change the last bits of a sum.
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=1e-4, obj=name)
        rows += len(ours)
    print(f"All {len(names)} tables, with {rows:,} rows, equal one process's.")


def main() -> None:
    with TemporaryDirectory() as scratch, network():
        spread, alone = Path(scratch, "spread"), Path(scratch, "alone")
        for address in NAMESPACES:
            finish(python_on(address, __file__, address, scratch))
        run = "-m", "interp", "run", *STUDY.split(), "--out"
        study = python_on(HEAD, *run, spread, "--workers", 2, "--ray-address", f"{HEAD}:6379")

        def parts() -> int:
            return len(list(spread.glob("parts/*.json")))

        wait_until(lambda: parts() >= 4 and is_working(OTHER), study)
        kill_node(OTHER)
        before = parts()
        print(f"Killed a node at work, with {before} parts stored.", flush=True)
        finish(study)
        print(f"The other node stored {parts() - before} more.", flush=True)
        kill_node(HEAD)
        finish(python_on(HEAD, *run, alone))
        compare(spread, alone)


if __name__ == "__main__":
    # Ctrl-C and SIGTERM both leave through the `with` that removes the namespaces.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.argv[1:]:
        start_node(*sys.argv[1:])
    else:
        main()
