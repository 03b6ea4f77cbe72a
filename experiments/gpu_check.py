"""The timings of `make gpu-check`: generation, hooks and attribution, on random weights.

python -m experiments.gpu_check [--device cpu] [--out runs/gpu-check.csv]

On a card the model has the blocks of Llama 3 8B, in bfloat16. Its vocabulary is that of the tests'
tokenizer, so nothing is downloaded and the output head is small. It writes no steps, so drafts do
not help. On a CPU the model is tiny: that rehearses the script, and its times mean nothing.

Each case runs twice from an empty cache. The first time includes recording CUDA graphs.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
import transformers

import interp
from tests.tiny import tiny_engine, tiny_tokenizer


class Size(NamedTuple):
    d_model: int
    d_mlp: int
    layers: int
    heads: int
    problems: int
    new_tokens: int


SIZES = {"cuda": Size(4096, 14336, 32, 32, 32, 64), "cpu": Size(32, 48, 2, 4, 1, 3)}


def random_model(size: Size, device: str) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=len(tiny_tokenizer()),
        hidden_size=size.d_model,
        intermediate_size=size.d_mlp,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
        num_key_value_heads=size.heads // 4,
        max_position_embeddings=8192,
        eos_token_id=1,
    )
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def seconds(work: Callable[[], object], device: str) -> float:
    """A card works on after a call has returned, so the clock waits for it."""
    wait = getattr(torch, device).synchronize
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def matrix_rate(size: Size, device: str) -> float:
    """Operations a second in a large bfloat16 product."""
    matrix = torch.randn(2 * size.d_model, 2 * size.d_model, device=device, dtype=torch.bfloat16)
    times = [seconds(lambda: matrix @ matrix, device) for _ in range(20)]
    return 2 * len(matrix) ** 3 / min(times)


def plain_generation(weights: Any, problems: list[interp.Problem], size: Size) -> None:
    """transformers' own batched `generate`, on the same prompts."""
    tokenizer = tiny_tokenizer()
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    chats = [list(problem.prompter.messages(problem)) for problem in problems]
    options = {"add_generation_prompt": True, "padding": True, "return_dict": True}
    batch = tokenizer.apply_chat_template(chats, return_tensors="pt", **options).to(weights.device)
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
    weights.generate(**inputs, max_new_tokens=size.new_tokens, do_sample=False, pad_token_id=1)


def cases(
    model: interp.Model, problems: list[interp.Problem], size: Size, device: str
) -> dict[str, Callable[[], object]]:
    few, response, values = (
        problems[: size.problems],
        interp.at(part="response"),
        interp.at(part="value"),
    )
    solved = [model.trace(problem, problem.solution()) for problem in few]
    middle = f"blocks.{model.layers // 2}.hook_resid_post"
    patterns = [f"blocks.{layer}.attn.hook_pattern" for layer in model.attention_layers]

    def generate(problems: list[interp.Problem], *sites: str | list[str]) -> object:
        hooks = [interp.Hook(site, lambda x: x, response) for site in sites]
        return model.generate(problems, hooks, max_tokens=size.new_tokens)

    def gradient() -> None:
        vector = torch.zeros(model.d_model, device=device, requires_grad=True)
        steer = interp.Hook(middle, lambda x: x + vector, interp.at(step=2))
        for trace in solved:
            model.score(trace, values, [steer], grad=True).sum().backward()

    return {
        "generation": lambda: generate(few),
        "generation, 8 times the problems": lambda: generate(problems),
        "attribution": lambda: model.attribute(solved, values, interp.at()),
        "gradient of a steering vector": gradient,
        "attention of every head": lambda: model.attention(solved, interp.at(), interp.at()),
        "generation, a hook on the residual stream": lambda: generate(few, middle),
        "generation, a hook on every pattern": lambda: generate(few, patterns),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="cuda")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.csv"))
    options = parser.parse_args()
    device, size, rows = options.device, SIZES[options.device], []
    options.out.parent.mkdir(parents=True, exist_ok=True)

    def report(**row: object) -> None:
        """Each row is stored at once, as a time limit may end the script."""
        rows.append(row)
        pd.DataFrame(rows).to_csv(options.out, index=False, float_format="%.4g")
        print(row, flush=True)

    weights, rate = random_model(size, device), matrix_rate(size, device)
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}: {rate / 1e12:.3g} TFLOP/s in bfloat16", flush=True)
    problems = interp.problems(steps=5, n=8 * size.problems, examples=int(device == "cuda"))
    # This goes first, while the engine's cache does not yet take half of the free memory.
    first, second = (
        seconds(lambda: plain_generation(weights, problems[: size.problems], size), device)
        for _ in range(2)
    )
    report(case="generation by transformers", first_s=first, second_s=second)

    engine = tiny_engine(weights)
    print("Attention:", engine.plain_reason or engine.tiles_reason or "in place", flush=True)
    per_token = 2 * sum(weight.numel() for weight in weights.model.layers.parameters())
    # Otherwise every call would check whether the weights have been edited.
    with engine.held():
        for case, work in cases(interp.Model(engine), problems, size, device).items():
            times = {}
            for column in ("first_s", "second_s"):
                engine.forget()
                engine.take_usage()
                times[column] = seconds(work, device)
            usage = engine.take_usage()
            tokens = usage["computed_tokens"] + usage.get("hooked_tokens", 0)
            share = tokens * per_token / times["second_s"] / rate
            report(case=case, **times, passes=usage["forwards"], tokens=tokens, share_of_rate=share)


if __name__ == "__main__":
    main()
