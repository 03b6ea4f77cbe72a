"""Find GPT-2's circuit for indirect objects (Wang et al., arXiv 2211.00593). Argument: MODEL."""

import sys
from itertools import product

import torch

import interp

name = sys.argv[1] if len(sys.argv) > 1 else "openai-community/gpt2"
model = interp.load(name, dtype="float32")
TEMPLATES = [
    "When{} and{} went to the store,{} gave a drink to",
    "After{} and{} went to the park,{} gave a ball to",
    "Then,{} and{} had a long argument, and afterwards{} said to",
]
NAMES = [(" Mary", " John"), (" Tom", " James"), (" Dan", " Sid"), (" Martin", " Amy")]
NAMES += [(" Sarah", " David"), (" Laura", " Mark"), (" Emily", " Peter"), (" Lisa", " Kevin")]
NAMES += [(" Rachel", " Brian"), (" Alice", " Robert"), (" Susan", " Eric"), (" Helen", " Adam")]
traces, donors, contrasts = [], [], []
for template, names, order in product(TEMPLATES, NAMES, (1, -1)):
    # Each name has each role, so that a liking for one name cancels.
    taker, giver = names[::order]
    traces.append(model.trace(template.format(*names, giver), taker))
    # With three other names, nothing tells who is the indirect object.
    donors.append(model.trace(template.format(" Paul", " Anna", " Kate"), taker))
    contrasts.append((model.encode(taker)[-1], model.encode(giver)[-1]))
last = interp.at(positions=-2)  # It predicts the name.
heads = list(product(range(model.layers), range(model.heads)))


def margins(hooks, repeats):
    """For each repeat of the prompts, how far the right name's logit leads on average."""
    logits = zip(model.logits(traces * repeats, last, hooks), contrasts * repeats, strict=True)
    return torch.stack([row[a] - row[b] for (row,), (a, b) in logits]).view(repeats, -1).mean(1)


def top(title, effects, count, sign):
    ranked = (sign * effects).topk(count).indices.tolist()
    print(f"{title}:", ", ".join("{}.{} ({:+.2f})".format(*heads[n], effects[n]) for n in ranked))
    return [heads[n] for n in ranked]


print(f"The right name's logit leads by {(clean := margins([], 1)[0]):.2f}")
splits = model.split_logit(traces, last, contrast=contrasts)
direct = torch.stack([split.margin.heads.flatten() for split in splits]).mean(0)
movers = top("Name movers", direct, 4, +1)[:3]
top("Negative name movers", direct, 2, -1)

paths, count = [], model.heads
for layer in range(max(movers)[0]):
    senders = [(layer, head) for head in range(count) for _ in traces]
    hooks = model.patch_path(traces * count, donors * count, senders, movers, "q", last)
    paths.append(margins(hooks, count) - clean)
top("Paths into the first three's queries", torch.cat(paths), 4, -1)
