"""What a study will need, worked out from its prompts and the model's configuration."""

from dataclasses import dataclass
from os.path import commonprefix
from typing import TYPE_CHECKING

from interp.analyses.necessity.prefills import SHUFFLES
from interp.families.prompts import raw_prompt, worked_solution
from interp.runs.plan import Job, Plan
from interp.runs.problems import token_budget

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

_SAMPLE = 200
# What a free-form response is taken to be like.
_FREE_STEPS, _FREE_TOKENS = 8, 200
_CUE_TOKENS = 8
_WORKING_BYTES = 10**9
_REPORT_BYTES = 6 * 10**6


@dataclass(frozen=True)
class Estimate:
    """Assumes that the model writes every step once. Memory is None for a served model."""

    responses: int
    tokens: int
    longest: int
    weight_bytes: int | None
    cache_bytes: int | None
    disk_bytes: int

    def __str__(self) -> str:
        lines = [
            f"Responses: {self.responses:,}",
            f"Tokens: about {self.tokens:,} to compute; at most {self.longest:,} in one sequence",
        ]
        if self.weight_bytes is not None and self.cache_bytes is not None:
            total = self.weight_bytes + self.cache_bytes + _WORKING_BYTES
            lines.append(
                f"Memory: at least {_size(total)} ({_size(self.weight_bytes)} of weights, "
                f"{_size(self.cache_bytes)} of cache for the longest sequence, 1 GB to work in)"
            )
        return "\n".join([*lines, f"Disk: about {_size(self.disk_bytes)}"])


@dataclass(frozen=True)
class _Shape:
    layers: int = 0
    heads: int = 0
    d_model: int = 0


def estimate(plan: Plan, checkpoint: "Checkpoint | None") -> Estimate:
    study, prompter = plan.study, plan.settings.prompter
    shape, thinks = _Shape(), bool(checkpoint and checkpoint.tokenizer.thinks)
    if checkpoint:
        config = checkpoint.config.get_text_config()
        shape = _Shape(
            config.num_hidden_layers, getattr(config, "num_attention_heads", 0), config.hidden_size
        )

    def count(text: str) -> int:
        return len(checkpoint.tokenizer.ids(text)) if checkpoint else len(text) // 2

    def render(job: Job) -> str:
        messages = prompter.messages(job.problem)
        return checkpoint.tokenizer.render(messages).text if checkpoint else raw_prompt(messages)

    sample = plan.settings.rng("estimate").sample(plan.jobs, min(_SAMPLE, len(plan.jobs)))
    prompts = [render(job) for job in sample]
    shared = count(commonprefix(prompts)) if len(sample) > 1 else 0
    tokens = disk = longest = 0.0
    for job, text in zip(sample, prompts, strict=True):
        call, given = job.problem.call, job.problem.response
        written = given or (call and worked_solution(call, study.trace))
        prompt, response = count(text), count(written) if written else _FREE_TOKENS
        steps = (len(call.procedure) if call else _FREE_STEPS) * study.trace
        costs = _costs(plan, shape, prompt - shared, response, steps).items()
        done = [
            cost
            for name, cost in costs
            if name in study.work and job.rank < study.limits.get(name, job.rank + 1)
        ]
        tokens += prompt - shared + response + sum(cost[0] for cost in done)
        disk += 2 * response + 40 * steps + sum(cost[1] for cost in done)
        longest = max(
            longest, prompt + (response if given else token_budget(study, job.problem, thinks))
        )

    weights = cache = None
    if checkpoint:
        from interp.model.engine.footprint import parameter_count, token_bytes
        from interp.model.engine.hardware import placement

        dtype = placement(checkpoint, "auto" if study.workers else study.device, study.dtype)[1]
        weights = parameter_count(checkpoint.config, study.trust_remote_code) * dtype.itemsize
        cache = int(longest) * token_bytes(config, dtype)
    scale = len(plan.jobs) / len(sample)
    totals = shared + round(tokens * scale), int(longest), weights, cache
    return Estimate(len(plan.jobs), *totals, _REPORT_BYTES + round(disk * scale))


def _costs(
    plan: Plan, shape: _Shape, prompt: int, response: int, steps: int
) -> dict[str, tuple[float, float]]:
    """The tokens and stored bytes of each piece of work, for one response. Follow-ups see half."""
    study = plan.study
    tested, step = min(steps, study.tested_steps or steps), response / max(steps, 1)
    rest, pairs, again = (response - step) / 2, steps * (steps - 1) / 2, prompt + response
    # For each kind: how many prefills, and how many tokens of each are new.
    kinds = {
        "delete": (tested, rest),
        "only": (tested, step),
        "shuffle": (SHUFFLES, response),
        "edit": (tested, 2 * rest),
        "truncate": (tested, 0),
        "filler": (tested, step),
        "trailing": (1, 16),
        "resample": (tested * study.resamples, rest + step),
    }
    prefills = [kinds[kind] for kind in study.prefills if kind in kinds]
    heads, layers = shape.layers * shape.heads, shape.layers
    lens, vectors = (12 * steps, 100 * steps * layers), 9 * 2 * shape.d_model
    return {
        "prefills": (
            sum(n * (new + _CUE_TOKENS) for n, new in prefills),
            sum(n * 80 for n, _ in prefills),
        ),
        "direct": (prompt + _CUE_TOKENS, 100),
        "lens": lens,
        "attention": (
            response * (1 if "shuffle" in study.prefills else 2),
            60 * steps * heads + 5 * pairs * layers,
        ),
        "edges": (response, 12 * pairs * heads),
        "activations": (3 * steps, 3 * steps * vectors),
        "answer_only": (prompt, vectors),
        "untrained": (again + prompt, (3 * steps + 1) * vectors),
        "patching": (60 * step, 400),
        "knockout": ((again + (pairs + steps + 11) * step) / 2, 10 * pairs),
        "silencing": ((again + response) / 2, response),
        "repair": (again, 2 * response),
        **dict.fromkeys(("tuned_lens", "jacobian_lens"), ((again + lens[0]) / 2, lens[1] / 2)),
    }


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
