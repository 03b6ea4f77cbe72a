"""A piece of work: the part of an analysis that needs the model, which a run stores and resumes."""

import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.errors import InterpError
from interp.stats.tables import Row, Tables

#: A list of rows, or a mapping from column names to arrays.
Rows = Sequence[Row] | Mapping[str, Any]
#: Rows with their table's name, or the bytes of a file with its path inside the run folder.
Output = Iterator[tuple[str, Rows | bytes]]
#: For `FollowUp.together`: every problem in one call.
ALL = sys.maxsize


@dataclass(frozen=True)
class Settings:
    """The options of a study that measurements use, and the `folder` that it is stored in."""

    seed: int = 0
    tested_steps: int | None = None
    resamples: int = 8
    temperature: float = 0.7
    tolerance: float = 1e-3
    relative_tolerance: float = 0.0
    #: An earlier run whose files, such as fitted weights, are copied and not made again.
    reuse_from: Path | None = None
    folder: Path = Path()
    #: With `--guide`, what gives the hooks that are on throughout the run.
    guide: Any = None

    def rng(self, *purpose: object) -> random.Random:
        """A generator of its own for each purpose, so no draw depends on the order of the work."""
        return random.Random("/".join(map(str, (self.seed, *purpose))))

    @property
    def tolerances(self) -> dict[str, Any]:
        return {"tolerance": self.tolerance, "relative": self.relative_tolerance}


@dataclass(frozen=True)
class Size:
    """How large one trace and the model are, for work to say what it will cost.

    `prompt` counts only the tokens that no other problem shares.
    """

    prompt: int
    response: int
    steps: int
    layers: int
    heads: int
    d_model: int
    settings: Settings

    @property
    def step(self) -> float:
        """The tokens of one step."""
        return self.response / max(self.steps, 1)

    @property
    def whole(self) -> int:
        return self.prompt + self.response

    @property
    def pairs(self) -> float:
        return self.steps * (self.steps - 1) / 2

    @property
    def tested(self) -> int:
        return min(self.steps, self.settings.tested_steps or self.steps)


class Cost(NamedTuple):
    """The tokens to compute and the bytes to store, for one trace."""

    tokens: float
    bytes: float


@dataclass(frozen=True)
class FollowUp:
    """Makes work wait until every response is stored, so that it can use what `dev` showed.

    The work covers the greedy responses of `split` (None: both). `choose` makes its choice from the
    run's tables, and the work's `measure` gets that as a fourth argument. If a run grows and the
    choice changes, the work is done again.
    """

    split: str | None
    choose: Callable[[Tables], Any] = lambda tables: None
    #: How many problems it covers unless `--limit` says otherwise. None is all.
    limit: int | None = None
    #: Reorders the rows of `problems` before the limit applies.
    order: Callable[[pd.DataFrame], pd.DataFrame] = lambda problems: problems
    #: How many problems must be measured in one call, where a row depends on the others in it.
    together: int | None = None

    def __post_init__(self) -> None:
        if self.split not in ("dev", "test", None) or not callable(self.choose):
            raise InterpError('A FollowUp takes "dev", "test" or None, and then a function.')
        for count, least in ((self.limit, 0), (self.together, 1)):
            if count is not None and not (isinstance(count, int) and count >= least):
                raise InterpError(f"A FollowUp counts problems in whole numbers, not {count!r}.")


@dataclass(frozen=True, eq=False)
class Work:
    """`measure(model, traces, settings)` yields pairs of a table's name and rows for that table.

    `tables` lists their names, and by default there is one, named like the work. It may also map
    each to a schema, which keeps shards alike when one happens to hold only missing values.
    By default the work is taken to `cost` one reading of each response.
    """

    name: str
    measure: Callable[..., Output]
    tables: Mapping[str, pa.Schema | None] = None  # type: ignore[assignment]
    cost: Callable[[Size], Cost] = lambda size: Cost(size.response, 100 * size.steps)
    _: KW_ONLY
    #: The name that `--limit` knows it by, where several pieces of work share one.
    group: str | None = None
    #: Where other work writes to the same table: the values of a column that mark these rows.
    marks: Mapping[str, Collection[str]] = field(default_factory=dict)
    #: The columns of `steps` that it fills, by yielding rows for that table.
    fills: tuple[str, ...] = ()
    follow_up: FollowUp | None = None
    #: The kinds of attention site that it cannot do without, such as "hook_pattern".
    sites: tuple[str, ...] = ()
    #: Whether it mostly writes whole responses. A run stores those as they grow, so such work gets
    #: all of a shard's problems in one call. Other work gets as many as a kill may lose.
    writes: bool = False
    #: Rows that another version stored are measured again.
    version: str = ""
    #: Raises an InterpError, before weights load, for `(settings, the model's identity)`.
    check: Callable[[Settings, str], None] | None = None

    def __post_init__(self) -> None:
        if not callable(self.measure):
            raise InterpError(f"The measure of the work {self.name} must be a function.")
        tables: Any = self.name if self.tables is None else self.tables
        if not isinstance(tables, Mapping):
            names = tables if isinstance(tables, list | tuple) else [tables]
            object.__setattr__(self, "tables", dict.fromkeys(names))
        if not isinstance(self.follow_up, FollowUp | None):
            raise InterpError(f"The follow_up of the work {self.name} must be an interp.FollowUp.")

    @property
    def limit_name(self) -> str:
        return self.group or self.name

    def limit(self, limits: Mapping[str, int]) -> int | None:
        """How many problems it covers. A limit under its own name comes before its group's."""
        default = self.follow_up.limit if self.follow_up else None
        return limits.get(self.name, limits.get(self.limit_name, default))


def grid(axes: Mapping[str, Sequence[Any]], **columns: Any) -> dict[str, Any]:
    """Arrays with one dimension per axis, as the columns of a long table. Scalars are repeated.

    >>> grid({"step": [1, 2], "layer": [0]}, mass=np.array([[0.5], [0.25]]))["step"].tolist()
    [1, 2]
    """
    mesh = np.meshgrid(*(np.asarray(axis) for axis in axes.values()), indexing="ij")
    filled = {
        name: np.broadcast_to(
            np.asarray(value, object if isinstance(value, str) else None), mesh[0].shape
        )
        for name, value in columns.items()
    }
    return {
        name: array.ravel() for name, array in (dict(zip(axes, mesh, strict=True)) | filled).items()
    }
