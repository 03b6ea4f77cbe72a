"""What does fine-tuning on short procedures teach, and does it carry over to longer ones?

Trains a LoRA adapter on 2 to 4 steps, and probes its checkpoints at 3, 6 and 9. The report's figure
`compare_heads` shows each stage's heads beside accuracy. Needs the `peft` extra. An argument sets
the problems per length.
"""

import random
import sys
from pathlib import Path

import peft
import torch
import transformers

import interp

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUT = Path("runs/lora")
CHECKPOINTS, BATCH = (0, 16, 40, 80), 2
TEMPLATE = "Run this procedure step by step.\n\n{algorithm}\n\nx = {x}, y = {y}"
PROMPTS = {"suite": "bounded", "look_back": 3, "examples": 0, "template": OUT / "template.txt"}
# Of `cycle`, only the rankings under the study's own prompt are read.
UNUSED_WORK = ["stage_attention", "barring", "pointing", "as_asked_stops"]
UNUSED_WORK += ["short_example_ranking", "short_example_stops"]
UNUSED_WORK += ["no_example_ranking", "no_example_stops"]


def solved() -> list[tuple[list[int], list[int]]]:
    """The tokens of prompts and of their solutions, from a seed that the probing does not use."""
    model, problems = interp.load(BASE), interp.problems(steps=[2, 3, 4], n=60, seed=100, **PROMPTS)
    random.Random(0).shuffle(problems)
    return [
        (model.trace(problem, "").ids, [*model.encode(problem.solution()), model.end_id])
        for problem in problems
    ]


def train() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    base = transformers.AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.bfloat16)
    config = peft.LoraConfig(
        r=8, lora_alpha=16, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"]
    )
    model = peft.get_peft_model(base, config).to(device)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
    pairs = iter(solved())
    for step in range(CHECKPOINTS[-1] + 1):
        if step in CHECKPOINTS:
            model.save_pretrained(OUT / "training" / f"checkpoint-{step}")
        for _ in range(BATCH):
            asked, target = next(pairs)
            ids = torch.tensor([asked + target[:-1]], device=device)
            logits = model(ids, logits_to_keep=len(target)).logits[0].float()
            (torch.nn.functional.cross_entropy(logits, ids.new_tensor(target)) / BATCH).backward()
        optimizer.step()
        optimizer.zero_grad()


OUT.mkdir(parents=True, exist_ok=True)
(OUT / "template.txt").write_text(TEMPLATE)
if not (OUT / "training" / f"checkpoint-{CHECKPOINTS[-1]}").exists():
    train()
comparison = interp.sweep(
    out=OUT / "probed",
    model=OUT / "training",
    **PROMPTS,
    steps=[3, 6, 9],
    n=int(sys.argv[1]) if sys.argv[1:] else 12,
    batch_size=18,
    max_tokens=280,
    analyses=["lens", "attention", "cycle"],
    limits=dict.fromkeys(UNUSED_WORK, 0),
    compare_on="solution",
)
measures = comparison.measures().round(3)
print(measures.to_string(index=False))
measures.to_csv("runs/lora_finetune.csv", index=False)
heads = comparison.figure_data("compare_heads")
print(heads.pivot(index=["measure", "line"], columns="run", values="estimate").round(2))
print("They part at layer", comparison.curve("lens.logprob", target="written").parts_at)
