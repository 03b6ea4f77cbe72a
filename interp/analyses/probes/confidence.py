"""What the model's output alone says: the baselines that probes and warnings have to beat."""

from collections.abc import Sequence

import torch

from interp.analyses.layout import chunks, layouts
from interp.analyses.measurement import Attempt, Output, Settings
from interp.model.engine.hooked import HookedEngine

_WAYS_TO_STOP = ("<answer>", "Final")


@torch.no_grad()
def measure(engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings) -> Output:
    tokenizer = engine.tokenizer
    openings = [tokenizer.following(tokenizer.ids("1\n"), text)[0] for text in _WAYS_TO_STOP]
    stops = sorted({*openings, *tokenizer.end_ids})
    for layout in layouts(engine, attempts):
        for steps in chunks([None, *layout.attempt.steps]):
            valued = [step for step in steps if step and layout.value(step)]
            positions = [*map(layout.boundary, steps), *(layout.value(s).start - 1 for s in valued)]
            states = engine.final_states([layout.tokens.ids], [positions])
            logprobs = engine.anatomy.logits(states).log_softmax(-1)
            stopping = logprobs[: len(steps), stops].logsumexp(-1).tolist()
            spread = torch.special.entr(logprobs[len(steps) :].exp()).sum(-1).tolist()
            entropy = dict(zip(valued, spread, strict=True))
            yield (
                "confidence",
                [
                    {
                        "problem_id": layout.attempt.id,
                        "step": step.number if step else 0,
                        "value_entropy": entropy.get(step) if step else None,
                        "stop_logprob": logprob,
                    }
                    for step, logprob in zip(steps, stopping, strict=True)
                ],
            )
