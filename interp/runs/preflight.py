"""What is refused before any work is done, and where possible before any weights load."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.analyses.framework.selection import works_of
from interp.errors import InterpError
from interp.model.given import prompt_for, response_for
from interp.runs.plan import Plan

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint


def check_model(plan: Plan, checkpoint: "Checkpoint") -> None:
    """The device is there, and every prompt has known tokens and leaves room to answer."""
    from interp.model.engine.hardware import choose_device

    study, context, tokenizer = plan.study, checkpoint.context, checkpoint.tokenizer
    if not study.workers:
        choose_device(study.device)
    if plan.settings.guide and plan.settings.guide.weights != checkpoint.identity:
        raise InterpError(
            f"The run given to --guide has the heads of another model than {checkpoint.name}. Find "
            "this model's with --analyses cycle."
        )
    embeddings = checkpoint.config.get_text_config().vocab_size
    unusable = {i: text for text, i in tokenizer.hf.get_added_vocab().items() if i >= embeddings}
    for problem in (job.problem for job in plan.jobs if not job.sample):
        prompt = prompt_for(tokenizer, problem)
        response = response_for(tokenizer, problem, prompt)
        text = prompt + (response or "")
        # No token is shorter than a byte, so most prompts need no counting.
        long = context and len(text.encode()) >= context
        if not long and not any(token in text for token in unusable.values()):
            continue
        ids = tokenizer.encode(prompt, response or "").ids
        if token := next((unusable[i] for i in ids if i in unusable), None):
            raise InterpError(
                f"Problem {problem.id} needs the token {token!r}, for which {checkpoint.name} has "
                "no embedding. Is this the model's own tokenizer?"
            )
        if context and len(ids) >= context:
            what = "prompt" if response is None else "prompt and response"
            raise InterpError(
                f"The {what} of problem {problem.id}: {len(ids):,} tokens, but the context of "
                f"{checkpoint.name} holds {context:,}. Use shorter problems or fewer examples."
            )


def check_needed_sites(plan: Plan, model: dict[str, Any]) -> None:
    """Refuse an analysis that needs a site which the loaded model, by its record, does not have."""
    for analysis in plan.selection.analyses:
        if not (kinds := tuple(kind for work in works_of(analysis) for kind in work.sites)):
            continue
        lacks = [
            f"{site}, which cannot be read or hooked in this model: {reason}"
            for site, reason in model.get("lost_sites", {}).items()
            if site.endswith(kinds)
        ]
        if model.get("attention_layers") == []:
            lacks = ["attention, which this model does not have"]
        if lacks:
            raise InterpError(
                f"The analysis {analysis.name} needs {lacks[0]}. Leave it out, and any analysis "
                "that builds on it."
            )


def check_works(plan: Plan, checkpoint: "Checkpoint | None", out: Path) -> None:
    """Let each piece of work check the files that it is going to read."""
    for work in plan.works:
        if work.check and checkpoint:
            work.check(replace(plan.settings, folder=out), checkpoint.identity)
