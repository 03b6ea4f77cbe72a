"""What the built-in analyses can declare beyond what users' analyses do."""

from dataclasses import dataclass
from typing import Any

from interp.analyses.analysis import Analysis


@dataclass(frozen=True, kw_only=True)
class Builtin(Analysis):
    """An analysis with several tables, follow-up work, or a part in the joined tables."""

    #: Measurements and follow-ups, in the order in which they run.
    work: tuple[Any, ...] = ()
    #: The kinds of prefill that it asks for.
    prefills: tuple[str, ...] = ()
