"""From a stored run to the hooks that guide its model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from interp.analyses.circuits.guidance.hooks import Guide, tuned_guide
from interp.errors import InterpError
from interp.model.hooks import Hook
from interp.runs.results import Run


def guide(run: Run | str | Path, stages: str | Iterable[str] | None = None) -> list[Hook]:
    """Hooks that keep the heads which a run's `cycle` found on the right tokens.

    They work on any problems of that family, of any length, and go by the prompt and the text so
    far. They know the family's format, and no true value. `stages` keeps only some of
    "instruction", "fetch" and "stop".

        run = interp.run(steps=8, analyses=["cycle"], out="runs/heads")
        model.generate(interp.problems(steps=20, seed=1), hooks=interp.guide(run))
    """
    chosen = stored_guide(run)
    if stages is not None:
        chosen = chosen.only(*([stages] if isinstance(stages, str) else stages))
    return chosen.hooks()


def stored_guide(run: Run | str | Path) -> Guide:
    run = run if isinstance(run, Run) else Run(run)
    if "stage_effects" not in run._stored:
        raise InterpError(f"{run.path} has no heads to guide. Run it again with --analyses cycle.")
    if (chosen := tuned_guide(run._stored)) is None:
        raise InterpError(f"In {run.path}, no head has an effect on any stage of the cycle.")
    return replace(chosen, weights=run.info["model"]["identity"])
