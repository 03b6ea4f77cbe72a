"""What a decoding pass of an 8B model asks of the host, measured with no GPU.

python -m experiments.benchmark.host

The tensors have no data. The time is the process's own, for placing the tokens and laying the pass
out. It leaves out drafting and the model's operator calls, which are counted instead.
"""

import statistics
import time
from collections import Counter
from unittest.mock import patch

import torch

from interp.model.engine import replay
from tests.model.engine.test_in_place import Operators, decoding_pass

LAYERS, ROWS, LENGTH, REPEATS = 32, 256, 200, 9


def unrecorded(forward, flat, padded, expected):
    """With no card there is nothing to record. Launching a graph is one call."""
    buffer = torch.from_numpy(flat).to(expected.device)
    return replay._Graph(buffer, lambda: None, (expected, expected[:, 0].isnan()))


@torch.no_grad()
def measure(in_place: bool, replayed: bool = False) -> dict[str, float]:
    packed, entries = decoding_pass(LAYERS, LENGTH, ROWS)
    packed.in_place = in_place
    if replayed:
        packed._replays = replay.Replays(packed.anatomy.device, packed.pool.capacity + 1)
        packed._replays._record = unrecorded
        packed.compute(entries)
        for entry in entries:
            entry.ids.append(5)
    with Operators() as seen:
        packed.compute(entries)
    counts: Counter[str] = seen.counts
    state = packed.states_at(entries[0].slots[:1]).expand(1, ROWS, -1)

    def lay_out(packed_pass, **_):
        packed_pass.stretches(0) or packed_pass.tiles
        packed_pass.broken = lambda: None
        return type("Output", (), {"last_hidden_state": state})

    times = []
    with patch.object(packed.anatomy.model.base_model, "forward", lay_out):
        for _ in range(REPEATS):
            for entry in entries:
                entry.ids.append(5)
            started = time.process_time()
            packed.compute(entries)
            times.append(time.process_time() - started)
    return {"milliseconds": round(1000 * statistics.median(times), 1), **counts}


if __name__ == "__main__":
    print("replayed", measure(True, replayed=True))
    print("in place", measure(True))
    print("tiles", measure(False))
