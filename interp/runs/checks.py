"""What is refused before any weights load."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.runs.folder import RunFolder
from interp.runs.plan import Plan

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

#: Options that change only how fast the work is done.
PACE = ("batch_size", "workers", "ray_address", "concurrency", "timeout", "retries")
# The others say where things are. What is found there is compared
# through `inputs` and the model's own record.
_FREE_TO_CHANGE = {
    *("model", "revision", "tokenizer", "device", "dtype", "device_map", "trust_remote_code"),
    *("family", "data", "template", "lenses_from", "server", "prefill", *PACE),
}


def check_model(plan: Plan, checkpoint: "Checkpoint") -> None:
    """The device is there, any lenses are this model's, and every prompt leaves room to answer."""
    from interp.model.engine.hardware import choose_device
    from interp.model.engine.lenses import load_lens
    from interp.runs.followups import lens_path

    study, context = plan.study, checkpoint.context
    if not study.workers:
        choose_device(study.device)
    for name in ("tuned", "jacobian"):
        if study.lenses_from and f"{name}_lens" in study.analyses:
            load_lens(lens_path(study.lenses_from, name), checkpoint.identity)

    tokenizer = checkpoint.tokenizer
    embeddings = checkpoint.config.get_text_config().vocab_size
    unusable = {text: i for text, i in tokenizer.hf.get_added_vocab().items() if i >= embeddings}
    for job in plan.jobs:
        text = tokenizer.render(plan.settings.prompter.messages(job.problem)).text
        text += job.problem.response or ""
        # A question may spell such a token, and it then stays text.
        spelled = (token for token in unusable if token in text)
        if token := next((t for t in spelled if unusable[t] in tokenizer.ids(text)), None):
            raise InterpError(
                f"Problem {job.id} needs the token {token!r}, for which {checkpoint.name} has no "
                "embedding. Is this the model's own tokenizer?"
            )
        # No token is shorter than a byte, so most prompts need no counting.
        if context and len(text.encode()) >= context <= (count := len(tokenizer.ids(text))):
            what = "prompt" if job.problem.response is None else "prompt and response"
            raise InterpError(
                f"The {what} of problem {job.id}: {count:,} tokens, but the context of "
                f"{checkpoint.name} holds {context:,}. Use shorter problems or fewer examples."
            )


def check_same_study(folder: RunFolder, study: Mapping[str, Any], inputs: str) -> None:
    stored = folder.info
    for name, before in stored["study"].items():
        if name not in _FREE_TO_CHANGE and study.get(name, before) != before:
            raise _other(folder, f"with {name} = {before}, not {study[name]}")
    if stored["inputs"] != inputs:
        raise _other(folder, "on other problems or prompts")


def check_same_model(folder: RunFolder, model: Mapping[str, Any]) -> None:
    """Compare whichever of these facts are known yet."""
    stored = folder.info["model"]
    for name in ("identity", "tokenizer_identity"):
        if name in model and model[name] != stored.get(name):
            what = "weights" if name == "identity" else "tokenizer or chat template"
            raise _other(folder, f"of {stored['name']}, whose {what} differed from this model's")
    for name in ("dtype", "device"):
        if name in model and model[name] != stored.get(name):
            raise _other(folder, f"with {name} = {stored.get(name)}, not {model[name]}")


def _other(folder: RunFolder, difference: str) -> InterpError:
    return InterpError(
        f"{folder.path} holds a different study, {difference}. Choose another --out."
    )
