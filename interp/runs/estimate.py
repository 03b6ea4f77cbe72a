"""What a study will need, from its prompts, the model's configuration and each work's own cost."""

from functools import cached_property
from os.path import commonprefix
from statistics import fmean
from typing import TYPE_CHECKING

from interp.analyses.framework.work import Cost, Size, Work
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
# Parameters times tokens in one shard: about 40 seconds' work on two cores, or on one large GPU.
_SHARD_WORK = {"cuda": 4e15, "cpu": 4e12}
_LARGEST_SHARD = {"cuda": 64, "cpu": 16}


class Forecast:
    """Assumes that the model writes every step once. A served model has no `checkpoint`."""

    def __init__(self, plan: Plan, checkpoint: "Checkpoint | None"):
        self.plan, self.checkpoint = plan, checkpoint
        self._config = checkpoint.config.get_text_config() if checkpoint else None
        self._costs: dict[str, Cost] = {}

    def cost(self, work: Work) -> Cost:
        """The mean for one response."""
        if work.name not in self._costs:
            costs = [work.cost(size) for size in self._sizes]
            self._costs[work.name] = Cost(*map(fmean, zip(*costs, strict=True)))
        return self._costs[work.name]

    def batch_size(self, device: str | None) -> int:
        """As many problems as a kill may lose. It does not depend on the clock, so runs repeat."""
        kind = "cuda" if device == "cuda" else "cpu"
        if self._config is None:
            return _LARGEST_SHARD[kind]
        layers, d_model = self._config.num_hidden_layers, self._config.hidden_size
        first = (work for work in self.plan.works if not work.follow_up and self._count(work))
        work = 12 * layers * d_model**2 * sum(self.cost(work).tokens for work in first)
        return max(1, min(_LARGEST_SHARD[kind], round(_SHARD_WORK[kind] / work)))

    def __str__(self) -> str:
        plan, checkpoint = self.plan, self.checkpoint
        totals = [[self._count(work) * amount for amount in self.cost(work)] for work in plan.works]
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

    def _count(self, work: Work) -> int:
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
