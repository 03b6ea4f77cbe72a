"""The baseline: what a competent user would write with transformers and TransformerLens.

python script.py RUN MODEL DTYPE DEVICE WORK

It repeats the work of an interp run on that run's own texts, and prints how many of its texts
equal the run's. It computes no graded score, decoy, statistic or report, which all counts in its
favour.
"""

import json
import sys
from pathlib import Path

import pandas as pd
import torch
import transformers

BATCH = 16
folder, name, dtype, device, work = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map=device)
problems = pd.read_parquet(Path(folder) / "problems.parquet")
budget = max(map(len, problems["response_ids"])) + 1


def generate(texts: list[str], tokens: int, **options: object) -> list[str]:
    """Greedy continuations, in batches of similar length."""
    order, written = sorted(range(len(texts)), key=lambda i: len(texts[i])), {}
    for first in range(0, len(order), BATCH):
        batch = order[first : first + BATCH]
        inputs = tokenizer(
            [texts[i] for i in batch], add_special_tokens=False, padding=True, return_tensors="pt"
        ).to(device)
        output = model.generate(**inputs, do_sample=False, max_new_tokens=tokens, **options)
        new = tokenizer.batch_decode(
            output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
        written |= dict(zip(batch, new, strict=True))
    return [written[i] for i in range(len(texts))]


def agree(ours: list[str], theirs: pd.Series) -> list[bool]:
    """Up to the shorter text, since the budgets are not the same to the token."""
    return [a.startswith(b) or b.startswith(a) for a, b in zip(ours, theirs, strict=True)]


def generation() -> list[bool]:
    return agree(generate(problems["prompt"].tolist(), budget), problems["response"])


def necessity() -> list[bool]:
    if not (path := Path(folder) / "interventions.parquet").exists():
        return []
    rows = pd.read_parquet(path).merge(problems[["problem_id", "prompt"]])
    same = []
    for edit, group in rows.groupby(rows["kind"] == "edit"):
        texts = (group["prompt"] + group["prefill"]).tolist()
        written = generate(
            texts, budget if edit else 16, stop_strings="</answer>", tokenizer=tokenizer
        )
        same += agree(written, group["continuation"])
    return same


def signals() -> list[bool]:
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(name, hf_model=model, tokenizer=tokenizer)
    wanted = [
        f"blocks.{i}.{hook}"
        for i in range(bridge.cfg.n_layers)
        for hook in ("hook_out", "attn.hook_pattern")
    ]
    steps = pd.read_parquet(Path(folder) / "steps.parquet").dropna(subset="start")
    for row in problems.itertuples():
        encoded = tokenizer(
            row.prompt + row.response, add_special_tokens=False, return_tensors="pt"
        )
        _, cache = bridge.run_with_cache(
            encoded["input_ids"].to(device), names_filter=wanted, logits_to_keep=1
        )
        for step in steps[steps["problem_id"] == row.problem_id].itertuples():
            places = (step.start, step.value_start, step.end - 1)
            start, value, last = (encoded.char_to_token(len(row.prompt) + int(i)) for i in places)
            states = torch.stack([cache[hook][0, value - 1 : last] for hook in wanted[::2]])
            bridge.unembed(bridge.ln_final(states)).log_softmax(-1).cpu()
            torch.stack(
                [cache[hook][0, :, last:, start : last + 1].sum(-1) for hook in wanted[1::2]]
            ).cpu()
    return []


with torch.no_grad():
    same = generation() + {"generation": list, "necessity": necessity, "signals": signals}[work]()
print(json.dumps({"same": sum(same), "texts": len(same)}))
