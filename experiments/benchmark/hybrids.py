"""A necessity study on tiny random models of Qwen3.5's and gpt-oss's shapes, beside `generate`.

python -m experiments.benchmark.hybrids [--width 256] [--steps 5] [--n 4] [--model NAME]

A random model writes no steps, so the study is of the worked solutions. `interp` does all of it.
transformers only continues the same prefills, in batches of 16 of similar length, and for no more
tokens than the longest of a batch needs. Times are the process's CPU seconds on one thread.
"""

import argparse
import copy
import statistics
import time
from typing import Any
from unittest.mock import patch

import torch

import interp
from interp.analyses.behavior.necessity.measure import DELETE, EDIT, IDENTITY, ONLY, SHUFFLE
from interp.analyses.framework.work import Settings
from tests import tiny

BATCH = 16
# About the length of the steps that follow an edit.
MAX_TOKENS = 48


def shapes(width: int) -> dict[str, dict[str, Any]]:
    """Four layers in the published order, with heads and experts in proportion to the width."""
    head = width // 4
    both = {"num_hidden_layers": 4, "hidden_size": width, "head_dim": head}
    both["initializer_range"] = width**-0.5
    delta_net = {
        "layer_types": ["linear_attention"] * 3 + ["full_attention"],
        "intermediate_size": 3 * width,
        "linear_key_head_dim": head,
        "linear_value_head_dim": head,
    }
    sinks = {
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "intermediate_size": width,
        "sliding_window": 128,
        "num_experts_per_tok": 2,
    }
    return {
        "qwen3_5_text": tiny.DELTA_NET | both | delta_net,
        "gpt_oss": tiny.GPT_OSS | both | sinks,
    }


def study(plain: Any, problems: list[interp.Problem]) -> tuple[float, int, list[interp.Trace]]:
    """The seconds, the tokens computed, and every continuation that the study asked for."""
    model, written = interp.Model(tiny.tiny_engine(copy.deepcopy(plain))), []
    generate = model.generate

    def recorded(*given: Any, max_tokens: list[int | None], **options: Any) -> list[interp.Trace]:
        budgets = [budget or MAX_TOKENS for budget in max_tokens]
        written.extend(traces := generate(*given, max_tokens=budgets, **options))
        return traces

    started = time.process_time()
    traces = [model.trace(problem, problem.solution()) for problem in problems]
    with patch.object(model, "generate", recorded):
        for work in (IDENTITY, DELETE, ONLY, SHUFFLE, EDIT):
            list(work.measure(model, traces, Settings()))
    return time.process_time() - started, model._engine.tokens_done, written


def batched(plain: Any, traces: list[interp.Trace]) -> tuple[float, int, int]:
    """The seconds, the tokens computed, and how many continuations equal those of the traces."""
    rows = [(t.ids[: len(t.ids) - len(t.response_ids)], list(t.response_ids)) for t in traces]
    rows.sort(key=lambda row: (len(row[1]) > MAX_TOKENS // 2, len(row[0])))
    tokenizer, tokens, same, started = tiny.tiny_tokenizer(), 0, 0, time.process_time()
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    for first in range(0, len(rows), BATCH):
        starts, expected = zip(*rows[first : first + BATCH], strict=True)
        inputs = tokenizer.pad({"input_ids": list(map(list, starts))}, return_tensors="pt")
        output = plain.generate(**inputs, max_new_tokens=max(1, *map(len, expected)))
        new = output[:, inputs["input_ids"].shape[1] :].tolist()
        same += sum(ids[: len(ours)] == ours for ids, ours in zip(new, expected, strict=True))
        tokens += output[:, :-1].numel()
    return time.process_time() - started, tokens, same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"width": 256, "steps": 5, "n": 4, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--model", nargs="+", choices=shapes(1), default=list(shapes(1)))
    options = parser.parse_args()
    torch.set_num_threads(1)
    problems = interp.problems("arithmetic", steps=options.steps, n=options.n)
    print("model,seconds,generate_seconds,gain,tokens,generate_tokens,same_texts,texts")
    for family in options.model:
        plain = tiny.tiny_model(family, **shapes(options.width)[family])
        # transformers has only eager attention for sinks on a CPU.
        plain.set_attn_implementation("eager" if family == "gpt_oss" else "sdpa")
        ours, theirs = [], []
        for _ in range(options.repeats):
            seconds, tokens, written = study(plain, problems)
            their_seconds, their_tokens, same = batched(plain, written)
            ours.append(seconds)
            theirs.append(their_seconds)
        fast, slow = statistics.median(ours), statistics.median(theirs)
        counts = f"{tokens},{their_tokens},{same},{len(written)}"
        print(f"{family},{fast:.2f},{slow:.2f},{slow / fast:.1f},{counts}", flush=True)


if __name__ == "__main__":
    main()
