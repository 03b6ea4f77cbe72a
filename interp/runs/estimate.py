"""What a study will need, from its prompts, the model's configuration and each work's own cost."""

import math
from collections.abc import Mapping
from functools import cached_property
from os.path import commonprefix
from statistics import fmean
from typing import TYPE_CHECKING, Any

from interp.analyses.framework.work import ALL, Cost, Size, Work
from interp.families.prompts import raw_prompt
from interp.model.generation import token_cap
from interp.model.given import prompt_for
from interp.runs.plan import Job, Plan

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

_SAMPLE = 200
# What a free-form response is taken to be like.
_FREE_STEPS, _FREE_TOKENS = 8, 200
_WORKING_BYTES = 10**9
_REPORT_BYTES = 6 * 10**6
# Parameters times tokens in one call: about 25 seconds' work on two cores, or on one large GPU.
_CALL_WORK = {"cuda": 2e15, "cpu": 1.5e12}
_LARGEST_SHARD = {"cuda": 128, "cpu": 64}
_SERVED_SHARD = 16
# The share of the cache that a shard's responses may fill, if other work is to find them there.
_RESPONSES_SHARE = 0.75


class Forecast:
    """Assumes that the model writes every step once. A served model has no `checkpoint`.

    `model` is the record of the model, once it has loaded. No size depends on the clock, so a run
    can be repeated.
    """

    def __init__(self, plan: Plan, checkpoint: "Checkpoint | None", model: Mapping[str, Any] = {}):
        self.plan, self.checkpoint, self._model = plan, checkpoint, model
        self._device = "cuda" if model.get("device") == "cuda" else "cpu"
        self._config = checkpoint.config.get_text_config() if checkpoint else None
        self._costs: dict[str, Cost] = {}

    def cost(self, work: Work) -> Cost:
        """The mean for one response."""
        if work.name not in self._costs:
            costs = [work.cost(size) for size in self._sizes]
            self._costs[work.name] = Cost(*map(fmean, zip(*costs, strict=True)))
        return self._costs[work.name]

    def batch_size(self) -> int:
        """Enough problems to keep passes full, in equal shards, of which each worker gets one."""
        if self._config is None:
            return _SERVED_SHARD
        responses, *others = self.plan.works
        most, count = _LARGEST_SHARD[self._device], len(self.plan.jobs)
        if any(map(self.count, others)):
            fitting = _RESPONSES_SHARE * self._cache_tokens() // self.cost(responses).tokens
            most = max(1, min(most, int(fitting)))
        shards = max(math.ceil(count / most), self.plan.study.workers)
        return math.ceil(count / shards) if shards > 1 else most

    def pace(self, work: Work, batch_size: int) -> tuple[float, int]:
        """The tokens to compute for one response, and how many responses a kill may lose."""
        responses, rule, count = self.plan.works[0], work.follow_up, len(self.plan.jobs)
        tokens = self.cost(work).tokens + self._shared / count * (work is responses)
        if rule and count <= batch_size and tokens > self.cost(responses).tokens:
            tokens -= self.cost(responses).tokens  # They are still in the cache.
        if self._config is None or work.writes or (rule and rule.together):
            return tokens, ALL
        parameters = 12 * self._config.num_hidden_layers * self._config.hidden_size**2
        return tokens, max(1, round(_CALL_WORK[self._device] / parameters / max(1, tokens)))

    def _cache_tokens(self) -> int:
        import torch

        from interp.model.engine.footprint import token_bytes
        from interp.model.engine.hardware import measure_budget

        if recorded := self._model.get("pass_size"):
            return recorded["pool_tokens"]
        size = token_bytes(self._config, getattr(torch, self._model["dtype"]))
        return measure_budget(set(), size, heads=1).pool_tokens

    def __str__(self) -> str:
        plan, checkpoint = self.plan, self.checkpoint
        totals = [[self.count(work) * amount for amount in self.cost(work)] for work in plan.works]
        tokens, disk = map(sum, zip(*totals, strict=True))
        thinks = bool(checkpoint and checkpoint.tokenizer.thinks)
        longest = self._shared + max(
            size.whole
            if job.problem.response is not None
            else size.prompt + (plan.study.max_tokens or token_cap(job.problem, thinks))
            for job, size in zip(self._sample, self._sizes, strict=True)
        )
        lines = [
            f"Responses: {len(plan.jobs):,}",
            f"Tokens: about {self._shared + round(tokens):,} to compute; at most {longest:,} in "
            "one sequence",
        ]
        if checkpoint:
            lines.append(self._memory(checkpoint, longest))
        return "\n".join([*lines, f"Disk: about {_size(_REPORT_BYTES + disk)}"])

    def _memory(self, checkpoint: "Checkpoint", longest: int) -> str:
        from interp.model.engine.footprint import parameter_count, token_bytes
        from interp.model.engine.hardware import placement

        study = self.plan.study
        dtype = placement(checkpoint, "auto" if study.workers else study.device, study.dtype)[1]
        weights = parameter_count(checkpoint.config, study.trust_remote_code) * dtype.itemsize
        cache = longest * token_bytes(self._config, dtype)
        return (
            f"Memory: at least {_size(weights + cache + _WORKING_BYTES)} ({_size(weights)} of "
            f"weights, {_size(cache)} of cache for the longest sequence, 1 GB to work in)"
        )

    def count(self, work: Work) -> int:
        """How many responses the work covers."""
        jobs, rule = self.plan.jobs, work.follow_up
        if rule is None:
            return sum(self.plan.covers(work, job) for job in jobs)
        eligible = [job for job in jobs if not job.sample and rule.split in (None, job.split)]
        return len(eligible[: self.plan.limit(work)])

    def _tokens(self, text: str) -> int:
        return len(self.checkpoint.tokenizer.ids(text)) if self.checkpoint else len(text) // 2

    @cached_property
    def _sample(self) -> list[Job]:
        jobs = self.plan.jobs
        return self.plan.settings.rng("estimate").sample(jobs, min(_SAMPLE, len(jobs)))

    @cached_property
    def _prompts(self) -> list[str]:
        def render(job: Job) -> str:
            if self.checkpoint:
                return prompt_for(self.checkpoint.tokenizer, job.problem)
            return raw_prompt(job.problem.messages)

        return list(map(render, self._sample))

    @cached_property
    def _shared(self) -> int:
        return self._tokens(commonprefix(self._prompts)) if len(self._prompts) > 1 else 0

    @cached_property
    def _sizes(self) -> list[Size]:
        names = ("num_hidden_layers", "num_attention_heads", "hidden_size")
        layers, heads, d_model = (getattr(self._config, name, 0) for name in names)
        sizes = []
        for job, prompt in zip(self._sample, self._prompts, strict=True):
            problem = job.problem
            written = problem.response or (problem.example_steps is not None and problem.solution())
            response = self._tokens(written) if written else _FREE_TOKENS
            steps = (len(problem.steps) or _FREE_STEPS) * problem.prompter.trace
            unshared = self._tokens(prompt) - self._shared
            sizes.append(
                Size(unshared, response, steps, layers, heads, d_model, self.plan.settings)
            )
        return sizes


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
