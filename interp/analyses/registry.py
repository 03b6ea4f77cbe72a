"""The built-in analyses by name. To add one, write its file and give it a line here."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.analyses.framework.analysis import Analysis

# An analysis comes after those that it needs. Each is imported on first use, so that listing the
# names, as `--help` does, loads no library.
_DECLARATIONS = {
    "execution": "behavior.execution:ANALYSIS",
    "necessity": "behavior.necessity:ANALYSIS",
    "shortcuts": "behavior.shortcuts:ANALYSIS",
    "resampling": "behavior.resampling:ANALYSIS",
    "graded": "behavior.graded:ANALYSIS",
    "direct": "behavior.direct:ANALYSIS",
    "lens": "signals.lens:ANALYSIS",
    # Its ranking of heads serves those below, so it is made before they choose theirs.
    "cycle": "circuits.cycle:ANALYSIS",
    "attention": "signals.attention:ANALYSIS",
    "attribution": "circuits.attribution:ANALYSIS",
    "tuned_lens": "signals.fitted_lenses:TUNED",
    "jacobian_lens": "signals.fitted_lenses:JACOBIAN",
    "probes": "signals.probes:ANALYSIS",
    "knockout": "circuits.knockout:ANALYSIS",
    "patching": "circuits.patching:ANALYSIS",
    "graph": "circuits.graph:ANALYSIS",
    "prediction": "circuits.prediction:ANALYSIS",
    "warning": "signals.warning:ANALYSIS",
    "repair": "circuits.guidance:ANALYSIS",
}
NAMES = tuple(_DECLARATIONS)
#: What a study runs unless it says otherwise. A served model cannot be looked into.
DEFAULT = ("execution", "necessity", "lens", "attention")
DEFAULT_IF_SERVED = ("execution", "necessity")


def load(name: str) -> "Analysis":
    if name not in _DECLARATIONS:
        raise InterpError(f"There is no analysis {name!r}. Choose from {', '.join(NAMES)}.")
    return resolve_name(f"interp.analyses.{_DECLARATIONS[name]}")


def with_dependencies(names: Iterable[str]) -> tuple[str, ...]:
    """The analyses, those that they need, and the first, which every run has, in listed order.

    >>> with_dependencies(["repair"])
    ('execution', 'cycle', 'repair')
    """
    wanted = {NAMES[0], *(load(name).name for name in names)}
    for name in reversed(NAMES):
        if name in wanted:
            wanted.update(load(name).needs)
    return tuple(name for name in NAMES if name in wanted)
