"""Work that waits for the first pass, because it uses what the development split showed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from interp.analyses.edges import top_heads
from interp.analyses.measurement import Attempt, Measurement, Output, Settings
from interp.analyses.repair import choices
from interp.runs.atomic import write_atomically
from interp.runs.folder import RunFolder

_TOP_HEADS = 8


@dataclass(frozen=True)
class FollowUp:
    """`prepare(folder, engine)` gives the measurement for the greedy responses of `split`."""

    split: str | None
    prepare: Callable[[RunFolder, Any], Measurement]
    #: How many problems it covers unless the study's `limits` say otherwise. None is all.
    limit: int | None = None
    #: All of its problems are one part.
    whole: bool = False
    #: Alternate under-executed and other problems, as the former are rare.
    balanced: bool = False

    def select(self, problems: pd.DataFrame, limit: int | None) -> list[str]:
        rows = problems[problems["error"].isna() & (problems["sample"] == 0)]
        if self.split:
            rows = rows[rows["split"] == self.split]
        if self.balanced:
            turn = rows.groupby(rows["execution"].isin(["under"])).cumcount()
            rows = rows.loc[turn.sort_values(kind="stable").index]
        return rows["problem_id"].tolist()[: self.limit if limit is None else limit]


def lens_path(folder: Path, name: str) -> Path:
    return folder / "lenses" / f"{name}.safetensors"


def _fit_lens(name: str, folder: RunFolder, engine: Any) -> Measurement:
    def fit(engine: Any, attempts: Sequence[Attempt], settings: Settings) -> Output:
        earlier = folder.tables.info["study"]["lenses_from"]
        fitter = resolve_name(f"interp.analyses.fitted_lenses.measure:fit_{name}")
        if earlier:
            write_atomically(
                lens_path(folder.path, name), lens_path(Path(earlier), name).read_bytes()
            )
        elif lens := fitter(engine, attempts, settings):
            write_atomically(
                lens_path(folder.path, name), lens.to_bytes(engine.checkpoint.identity)
            )
        yield from ()

    return fit


def _read_lens(name: str, folder: RunFolder, engine: Any) -> Measurement:
    from interp.analyses.lens.measure import measure
    from interp.model.engine.lenses import load_lens

    if not (path := lens_path(folder.path, name)).exists():
        return lambda *_: iter(())
    return partial(measure, lens=load_lens(path, engine.checkpoint.identity, engine.anatomy.device))


def _untrained(folder: RunFolder, engine: Any) -> Measurement:
    measure = resolve_name("interp.analyses.probes.measure:measure_untrained")
    return partial(measure, untrained=engine.untrained(folder.tables.seed))


def _with_top_heads(measure: str, folder: RunFolder, engine: Any) -> Measurement:
    # Leave most heads, so that there are others to compare with.
    count = min(
        _TOP_HEADS, max(1, engine.anatomy.heads * len(engine.anatomy.attention_layers) // 4)
    )
    return partial(resolve_name(measure), top=top_heads(folder.tables, count))


def _repair_tuning(folder: RunFolder, engine: Any) -> Measurement:
    tune = resolve_name("interp.analyses.repair.measure:tune")
    return partial(tune, directions=choices.stop_directions(folder.tables))


def _repair(folder: RunFolder, engine: Any) -> Measurement:
    return partial(
        resolve_name("interp.analyses.repair.measure:measure"),
        directions=choices.stop_directions(folder.tables),
        setting=choices.best_setting(folder.tables),
    )


FOLLOW_UPS = {
    "tuned_fit": FollowUp("dev", partial(_fit_lens, "tuned"), limit=48, whole=True),
    "tuned_lens": FollowUp("test", partial(_read_lens, "tuned")),
    "jacobian_fit": FollowUp("dev", partial(_fit_lens, "jacobian"), limit=4, whole=True),
    "jacobian_lens": FollowUp("test", partial(_read_lens, "jacobian")),
    "untrained": FollowUp(None, _untrained),
    "knockout": FollowUp(
        "test", partial(_with_top_heads, "interp.analyses.knockout.measure:measure")
    ),
    "silencing": FollowUp(
        "test", partial(_with_top_heads, "interp.analyses.graph.measure:measure")
    ),
    "repair_tuning": FollowUp("dev", _repair_tuning, limit=32, balanced=True),
    "repair": FollowUp("test", _repair),
}
