"""From a stored run to the hooks that guide its model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from interp.analyses.circuits.guidance.hooks import Guide, tuned_guide
from interp.errors import InterpError
from interp.model.hooks import Hook
from interp.runs.damage import check_whole
from interp.runs.folder import RunFolder


def guide(run: Any, stages: str | Iterable[str] | None = None) -> list[Hook]:
    """Hooks that keep the heads which a run's `cycle` found on the right tokens.

    `run` is a `Run` or its folder. The hooks work on any problems of that family, of any
    length, and go by the prompt and the text so far. They know the family's format, and no true
    value. `stages` keeps only some of "instruction", "fetch" and "stop".

        run = interp.run(steps=8, analyses=["cycle"], out="runs/heads")
        model.generate(interp.problems(steps=20, seed=1), hooks=interp.guide(run))
    """
    chosen = stored_guide(run)
    if stages is not None:
        chosen = chosen.only(*([stages] if isinstance(stages, str) else stages))
    return chosen.hooks()


def stored_guide(run: Any) -> Guide:
    if not isinstance(path := getattr(run, "path", run), str | Path):
        raise InterpError(f"Guidance comes from a Run or a run's folder, not {run!r:.60}.")
    check_whole(folder := RunFolder(Path(path)))
    if (chosen := tuned_guide(folder.tables)) is None:
        why = "Its table cycle_heads says why." if "cycle_heads" in folder.tables else ""
        raise InterpError(
            f"{path} has no heads to guide. {why or 'It takes a run with --analyses cycle.'}"
        )
    return replace(chosen, weights=folder.tables.model["identity"])
