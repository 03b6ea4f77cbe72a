"""Lenses that are fitted on `dev` responses, or taken from another run, and read on `test`."""

import filecmp
import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.work import ALL, Cost, FollowUp, Output, Settings, Size, Work
from interp.analyses.signals.lens import measure as lens
from interp.errors import InterpError
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.tables import Tables


def _file(name: str) -> str:
    return f"lenses/{name}.safetensors"


def _fit(
    name: str, model: Model, traces: Sequence[Trace], settings: Settings, choice: None
) -> Output:
    from interp.analyses.signals.fitted_lenses.fitting import fit_jacobian, fit_tuned

    if settings.reuse_from:
        yield _file(name), (settings.reuse_from / _file(name)).read_bytes()
    elif maps := {"tuned": fit_tuned, "jacobian": fit_jacobian}[name](model, traces, settings):
        yield _file(name), maps.to_bytes(model.identity)


def _check_source(name: str, settings: Settings, identity: str) -> None:
    """A borrowed lens belongs to these weights, and is the one that the run has used so far."""
    from interp.analyses.signals.fitted_lenses.fitting import load_maps

    if settings.reuse_from is None:
        return
    source, stored = (folder / _file(name) for folder in (settings.reuse_from, settings.folder))
    load_maps(source, identity)
    if stored.is_file() and not filecmp.cmp(source, stored, shallow=False):
        raise InterpError(
            f"{settings.folder} holds a different study, whose {name} lens is not the one in "
            f"lenses_from = {settings.reuse_from}. Choose another --out."
        )


def _digest(name: str, tables: Tables) -> str | None:
    assert isinstance(tables.source, Path)
    path = tables.source / _file(name)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _read(
    name: str, model: Model, traces: Sequence[Trace], settings: Settings, digest: str | None
) -> Output:
    from interp.analyses.signals.fitted_lenses.fitting import load_maps

    if digest:
        maps = load_maps(settings.folder / _file(name), model.identity)
        yield from lens.measure(
            model, traces, settings, lens.Lens(name, maps.layers, maps.translate)
        )


def _analysis(name: str, problems: int, tokens: Callable[[Size], float]) -> Analysis:
    """`tokens` is what fitting costs for each of its `problems`."""
    fit = Work(
        f"{name}_fit",
        partial(_fit, name),
        {},
        lambda size: Cost(tokens(size), 4 * size.layers * size.d_model**2 / problems),
        follow_up=FollowUp("dev", limit=problems, together=ALL),
        check=partial(_check_source, name),
    )
    read = Work(
        f"{name}_lens",
        partial(_read, name),
        lens.TABLES,
        lambda size: Cost(size.whole + lens.cost(size).tokens, lens.cost(size).bytes),
        marks={"lens": [name]},
        follow_up=FollowUp("test", partial(_digest, name)),
    )
    return Analysis(f"{name}_lens", [fit, read], needs=["lens"], requires=["internals"])


TUNED = _analysis("tuned", 48, lambda size: size.whole + size.response)
JACOBIAN = _analysis("jacobian", 4, lambda size: 40 * size.d_model)
