"""The least time that a run's work could take on this machine.

python experiments/benchmark/limit.py RUN

Distinct tokens x FLOPs per token / the best measured rate of a matrix product. Rejected drafts,
second passes through hooks, attention and the unembedding are all left out of the limit.
"""

import sys
import time

import torch
import transformers

import interp


def product_rate(model: str, precision: str, device: str) -> float:
    """FLOPs per second: the best of several batch sizes and kernels, for half a second each."""
    config, dtype = transformers.AutoConfig.from_pretrained(model), getattr(torch, precision)
    shape = config.intermediate_size, config.hidden_size
    weight = torch.randn(shape, dtype=dtype, device=device)
    kernels = [lambda x: x @ weight.T]
    if device == "cpu" and torch.backends.mkldnn.is_available():
        kernels.append(
            lambda x: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
        )
    rates = []
    for rows in (256, 1024) if device == "cpu" else (8192,):
        inputs = torch.randn(rows, shape[1], dtype=dtype, device=device)
        for kernel in kernels:
            kernel(inputs)[0, 0].item()
            started, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < 0.5:
                kernel(inputs)[0, 0].item()
                count += 1
            rates.append(2 * rows * weight.numel() * count / elapsed)
    return max(rates)


def limit(run: interp.Run) -> dict[str, float]:
    config = transformers.AutoConfig.from_pretrained(run.info["model"]["name"])
    with torch.device("meta"):
        blocks = transformers.AutoModel.from_config(config).num_parameters(exclude_embeddings=True)
    usage = run.summary["usage"]
    tokens = usage["computed_tokens"] - usage.get("wasted_tokens", 0)
    rate = product_rate(run.info["model"]["name"], run.info["dtype"], run.info["device"])
    return {"distinct_tokens": tokens, "gflops": rate / 1e9, "limit_s": tokens * 2 * blocks / rate}


if __name__ == "__main__":
    finished = interp.Run(sys.argv[1])
    print(limit(finished), finished.summary["usage"])
