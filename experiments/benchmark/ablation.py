"""What each part of the packed engine earns on a CPU: the same generation with it and without it.

python experiments/benchmark/ablation.py [--repeats 3] [--without tails ...]

The variants take turns in one process, each from an empty cache, and must write the same texts.
Passes and tokens do not depend on the machine's load, but seconds do. The defaults take about two
minutes on two cores. Tails gain with length: try `--steps 40 --max-tokens 700 --without tails`.
`host.py` measures attention in place and replayed passes, which are for a card.
"""

import argparse
import statistics
import time
from contextlib import nullcontext
from unittest.mock import patch

import interp
from interp.families.drafts import imitation
from interp.model.engine import attention, tails
from interp.model.engine.acceptance import AcceptanceRates


def never(*_):
    return None


#: For each variant, the patches that switch its part off.
WITHOUT = {
    "nothing": nullcontext,
    # Every draft is computed whole.
    "acceptance": lambda: patch.object(
        AcceptanceRates, "worthwhile", lambda self, row, draft, overhead: len(draft)
    ),
    # The simplest rival: every draft is cut after a few tokens.
    "acceptance (drafts of 4)": lambda: patch.object(
        AcceptanceRates, "worthwhile", lambda self, row, draft, overhead: min(len(draft), 4)
    ),
    # Drafts keep to the procedure, even where the model has left it for a pattern of its own.
    "habits": lambda: patch.object(imitation, "best_habits", lambda *_: {}),
    # The kernel of tails.py stays, but each sequence's own keys are gathered into a tile.
    "tails in place": lambda: patch.object(tails, "_tail_start", lambda found: len(found.slots)),
    # The start that all sequences share goes through the tiles, with a mask.
    "shared start": lambda: patch.object(tails, "_shared_slots", lambda found: found[0].slots[:0]),
    # All of tails.py is left out, so attention goes through the tiles' fused kernel.
    "tails": lambda: patch.object(attention.Pass, "tails", never),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--family", default="arithmetic")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--n", type=int, default=4)
    parser.add_argument("--max-tokens", type=int, default=160)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--without", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    options = parser.parse_args()
    problems = interp.problems(options.family, steps=options.steps, n=options.n)
    model = interp.load(options.model, dtype=options.dtype)
    engine = model._engine
    # The first pass compiles kernels, which no variant should pay for.
    model.generate(problems[:1], max_tokens=4)

    variants = list(dict.fromkeys(["nothing", *options.without]))
    seconds, usage, texts = {name: [] for name in variants}, {}, {}
    for repeat in range(options.repeats):
        # The order alternates, so that a machine that warms up or slows down favours no variant.
        for name in variants[:: -1 if repeat % 2 else 1]:
            engine.forget()
            engine.take_usage()
            with WITHOUT[name]():
                started = time.perf_counter()
                traces = model.generate(problems, max_tokens=options.max_tokens)
                seconds[name].append(time.perf_counter() - started)
            usage[name], texts[name] = engine.take_usage(), [trace.text for trace in traces]

    print("without,passes,computed_tokens,wasted_tokens,seconds,ratio,same_texts")
    for name in variants:
        counts = (usage[name][key] for key in ("forwards", "computed_tokens", "wasted_tokens"))
        median = statistics.median(seconds[name])
        ratio = median / statistics.median(seconds["nothing"])
        print(name, *counts, f"{median:.2f},{ratio:.2f}", texts[name] == texts["nothing"], sep=",")
    if any(written != texts["nothing"] for written in texts.values()):
        raise SystemExit("The variants wrote different texts, so their times cannot be compared.")


if __name__ == "__main__":
    main()
