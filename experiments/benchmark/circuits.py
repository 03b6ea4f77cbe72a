"""A sweep over heads and a step of DAS, beside TransformerLens on the same work.

python experiments/benchmark/circuits.py [--every 4] [--all-positions]

The sweep patches each head of GPT-2 from a donor, at the last position of 12 prompts. interp starts
from an empty cache. TransformerLens takes one batched pass per head and unembeds the last position
alone. Its passes all cost the same, so only every fourth is run and its time is scaled up.
DAS goes through the same batches on both sides. In interp their prefixes are cached by then, as in
every epoch but the first, which is timed by itself. The defaults take about a minute on two cores.
"""

import argparse
import time
from functools import partial
from itertools import product

import torch
from torch.testing import assert_close

import interp

TEMPLATES = [
    "When{} and{} went to the store,{} gave a drink to",
    "After{} and{} went to the park,{} gave a ball to",
    "While{} and{} were at the school,{} gave a book to",
]
NAMES = [(" Mary", " John"), (" Tom", " James")]
LAST = interp.at(positions=-2)


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def report(work, ours, theirs):
    print(f"{work},{ours:.3f},{theirs:.3f},{theirs / ours:.1f}")


@torch.no_grad()
def sweep(name, layers, every, all_positions):
    model = interp.load(name, dtype="float32")
    traces, donors, contrasts = [], [], []
    for template, names, order in product(TEMPLATES, NAMES, (1, -1)):
        taker, giver = names[::order]
        traces.append(model.trace(template.format(*names, giver), taker))
        donors.append(model.trace(template.format(" Paul", " Anna", " Kate"), taker))
        contrasts.append([model.encode(taker)[0], model.encode(giver)[0]])
    heads = list(product(range(model.layers)[-layers:], range(model.heads)))
    where = interp.at(part="prompt") if all_positions else LAST
    columns = slice(None) if all_positions else slice(-1, None)
    bridge, tokens = model.bridge, torch.tensor(contrasts)
    ids, donor_ids = (torch.tensor([t.ids[:-1] for t in each]) for each in (traces, donors))

    def ours():
        read = model.read(donors, "blocks.*.attn.hook_z", where)

        def patch(head, z, info):
            z[:, head] = read[info.index % len(read)][info.site][info.rows, head]

        hooks = [interp.Hook(f"blocks.{n}.attn.hook_z", partial(patch, h), where) for n, h in heads]
        each = [[hook] for hook in hooks for _ in traces]
        logits = model.logits(traces * len(heads), LAST, each)
        pairs = [row[pair] for (row,), pair in zip(logits, contrasts * len(heads), strict=True)]
        return torch.stack(pairs).view(len(heads), -1, 2).diff()

    def theirs(heads, cache):
        def patch(head, z, hook):
            z[:, columns, head] = cache[hook.name][:, columns, head]

        margins = []
        for layer, head in heads:
            hooks = [(f"blocks.{layer}.attn.hook_z", partial(patch, head))]
            logits = bridge.run_with_hooks(ids, fwd_hooks=hooks, logits_to_keep=1)
            margins.append(logits[:, -1].gather(1, tokens).diff())
        return torch.stack(margins)

    def read_donors():
        only_z = [f"blocks.{layer}.attn.hook_z" for layer in range(model.layers)]
        logits, cache = bridge.run_with_cache(donor_ids, names_filter=only_z, logits_to_keep=1)
        assert logits.shape[1] == 1
        return cache

    read_donors()
    cache, reading = timed(read_donors)
    expected, their_seconds = timed(lambda: theirs(heads[::every], cache))
    found, our_seconds = timed(ours)
    assert_close(found[::every], expected, atol=2e-3, rtol=0)
    their_seconds *= len(heads) / len(expected)
    report(f"sweep of {len(heads)} heads", our_seconds, reading + their_seconds)


def das(batches, size=32):
    model, site = interp.load("faithful"), "blocks.2.hook_resid_pre"
    bridge, where = model.bridge, interp.at(step=5, part="before_value")
    problems = interp.problems("variables", steps=5, n=batches * size, seed=0)
    traces = [model.trace(problem, problem.solution()) for problem in problems]
    ends = torch.tensor([trace.positions(where)[0] for trace in traces])
    texts = [torch.tensor(trace.ids[: end + 1]) for trace, end in zip(traces, ends, strict=True)]
    ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True)
    donated = torch.cat(model.read(traces, site, where)).roll(1, 0)
    due = torch.tensor([t.ids[end + 1] for t, end in zip(traces, ends, strict=True)]).roll(1, 0)
    start = torch.randn(model.d_model, 16, generator=torch.Generator().manual_seed(0))

    def ours(rows, basis):
        def swap(x, info):
            return x + (donated[rows.start + info.index] - x) @ basis @ basis.T

        return torch.cat(
            model.logits(traces[rows], where, interp.Hook(site, swap, where), grad=True)
        )

    def theirs(rows, basis):
        index = torch.arange(size), ends[rows]

        def swap(x, hook):
            return x.index_put(index, (donated[rows] - x[index]) @ basis @ basis.T, accumulate=True)

        return bridge.run_with_hooks(ids[rows], fwd_hooks=[(site, swap)])[index]

    def epoch(logits):
        gradients = []
        for rows in (slice(n * size, (n + 1) * size) for n in range(batches)):
            directions = start.clone().requires_grad_()
            basis = torch.linalg.qr(directions).Q
            torch.nn.functional.cross_entropy(logits(rows, basis), due[rows]).backward()
            gradients.append(directions.grad)
        return torch.stack(gradients)

    epoch(ours), epoch(theirs)
    expected, their_seconds = timed(lambda: epoch(theirs))
    model._engine.forget()
    for work in ("step of DAS in the first epoch", "step of DAS"):
        found, our_seconds = timed(lambda: epoch(ours))
        assert (found - expected).norm() < 1e-3 * expected.norm()
        report(work, our_seconds / batches, their_seconds / batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--layers", type=int, default=12, help="Sweep this many last layers.")
    parser.add_argument("--every", type=int, default=4)
    parser.add_argument("--all-positions", action="store_true")
    parser.add_argument("--batches", type=int, default=8)
    options = parser.parse_args()
    print("work,interp_seconds,transformer_lens_seconds,times_as_fast")
    sweep(options.model, options.layers, options.every, options.all_positions)
    das(options.batches)


if __name__ == "__main__":
    main()
