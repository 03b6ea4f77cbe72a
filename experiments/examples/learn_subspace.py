"""Which directions hold the name that a step wants? DAS, arXiv 2303.02536. Argument: PROBLEMS."""

import random
import sys

import torch

import interp

model = interp.load("faithful")
count = int(sys.argv[1]) if len(sys.argv) > 1 else 400
SITE, RANK, BATCH = "blocks.2.hook_resid_pre", 16, 32
where = interp.at(step=5, part="before_value")
torch.manual_seed(0)
random.seed(0)


def pairs(count, seed):
    """A trace, the stream of a donor whose last step copies another variable, and its value."""
    for problem in interp.problems("variables", steps=5, n=count, seed=seed):
        trace, (*earlier, last) = model.trace(problem, problem.solution()), problem.steps
        others = [step for step in earlier if step.value != last.value]
        if last.reads and others:
            other, head = random.choice(others), problem.solution().rpartition(last.instruction)[0]
            donor = model.trace(problem, f"{head}{last.name} = {other.name} = {other.value}")
            position = interp.at(positions=-2)
            yield trace, model.read(donor, SITE, position), donor.ids[-1]


def interchange(basis, batch):
    """The logits, and the due tokens, with the donors' part of the stream in that subspace."""
    traces, donated, due = zip(*batch, strict=True)
    basis = basis.to(donated[0])
    hook = interp.Hook(SITE, lambda x, info: x + (donated[info.index] - x) @ basis @ basis.T, where)
    return torch.cat(model.logits(traces, where, hook, grad=True)).cpu(), torch.tensor(due)


train, held_out = list(pairs(count, seed=0)), list(pairs(count // 2, seed=1))
directions = torch.randn(model.d_model, RANK, requires_grad=True)
chance = torch.linalg.qr(directions.detach()).Q
optimizer = torch.optim.Adam([directions], lr=0.05)
for _ in range(3 * count // 8):
    logits, due = interchange(torch.linalg.qr(directions).Q, random.sample(train, BATCH))
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(logits, due).backward()
    optimizer.step()

for title, basis in (("Learned", torch.linalg.qr(directions).Q), ("Random", chance)):
    logits, due = interchange(basis, held_out)
    followed = int((logits.argmax(-1) == due).sum())
    print(f"{title} subspace: {followed} of {len(due)} held-out pairs follow the donor")
