"""Linear probes of the residual stream, each beside its controls."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "probes",
    requires=("internals", "truth"),
    work=(),
)
